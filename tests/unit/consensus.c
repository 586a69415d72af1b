// Plays agreements in a simulator. Members die between any two messages that they send, what the dead have
// sent may be lost or come late, and each survivor learns of each death at a time of its own.
#include "dynamic/recovery/consensus.h"
#include "base/memory.h"
#include "base/status.h"
#include "random.h"

#include <stdio.h>
#include <string.h>

enum { MEMBERS_MAX = 4096, FAULTY_MEMBERS_MAX = 32, AGREEMENTS = 3, NEVER = -1 };

#define EXPECT(condition) ((condition) ? (void)0 : die("line %d, run %u: %s", __LINE__, run, #condition))

static unsigned run;
static int size;

static struct member {
    struct consensus consensus;
    bool is_dead;
    int sends_left; // until it dies
    uint32_t known_dead;
    int hops; // of the longest chain of messages that has reached it
    uint64_t begun, noted;
    struct vote *decisions[AGREEMENTS];
} members[MEMBERS_MAX];

static struct event {
    enum { BEGIN, MESSAGE, NOTICE } kind;
    int to, from, hops;
    uint64_t number;
    bool is_decision;
    struct vote *vote;
} events[1 << 16];
static size_t event_count;

static void add_event(struct event event)
{
    EXPECT(event_count < LENGTH(events));
    events[event_count++] = event;
}

static bool is_known_dead(const struct consensus *consensus, int member)
{
    return member < FAULTY_MEMBERS_MAX && members[consensus->self].known_dead >> member & 1;
}

static void kill_member(int victim)
{
    members[victim].is_dead = true;
    for (int member = 0; member < size; member++)
        add_event((struct event){.kind = NOTICE, .to = member, .from = victim});
}

static void send_vote(struct consensus *consensus, int to, uint64_t number, bool is_decision,
                      const struct vote *vote)
{
    struct member *sender = &members[consensus->self];
    if (!sender->is_dead && sender->sends_left-- == 0)
        kill_member(consensus->self);
    if (!sender->is_dead)
        add_event((struct event){MESSAGE, to, consensus->self, sender->hops + 1, number, is_decision,
                                 duplicate(vote, vote_bytes(vote))});
}

// Each member clears a bit of its own, and says which agreement it is in.
static void begin(struct member *member)
{
    struct vote own = {{~(1U << member->consensus.self % 32), (uint32_t)member->begun++}, 0};
    consensus_begin(&member->consensus, duplicate(&own, sizeof own));
}

static void play(struct event event, uint64_t agreements)
{
    struct member *member = &members[event.to];
    if (member->is_dead || (event.kind == MESSAGE && members[event.from].is_dead && below(2))) {
        free(event.vote);
        return;
    }
    member->hops = (int)larger(member->hops, event.hops);
    if (event.kind == BEGIN) {
        begin(member);
    } else if (event.kind == MESSAGE) {
        consensus_take(&member->consensus, event.from, event.number, event.is_decision, event.vote);
    } else {
        member->known_dead |= 1U << event.from;
        consensus_review(&member->consensus);
    }
    if (member->noted == member->consensus.decided)
        return;
    const struct vote *decision = member->consensus.decision;
    member->decisions[member->noted++] = duplicate(decision, vote_bytes(decision));
    if (member->noted < agreements)
        add_event((struct event){.kind = BEGIN, .to = event.to});
}

static void play_all(uint64_t agreements)
{
    for (int self = 0; self < size; self++) {
        consensus_init(&members[self].consensus);
        members[self].consensus.size = size;
        members[self].consensus.self = self;
        members[self].consensus.is_dead = is_known_dead;
        members[self].consensus.send = send_vote;
        add_event((struct event){.kind = BEGIN, .to = self});
    }
    while (event_count > 0) {
        size_t chosen = below(event_count);
        struct event event = events[chosen];
        events[chosen] = events[--event_count];
        play(event, agreements);
    }
}

// A member's vote is missing only if the decision lists it, and it lists only the dead.
static void check_decision(const struct vote *decision, uint64_t number)
{
    uint32_t listed = 0;
    EXPECT(decision->flags[1] == number);
    for (uint32_t i = 0; i < decision->count; i++) {
        EXPECT(members[decision->dead[i] / 2].is_dead);
        listed |= 1U << decision->dead[i] / 2;
    }
    for (int member = 0; member < size; member++)
        EXPECT(!(decision->flags[0] >> member % 32 & 1) || listed >> member % 32 & 1);
}

static void check_survivors_agree(uint64_t agreements)
{
    const struct member *first = NULL;
    for (const struct member *member = members; member < members + size; member++) {
        if (member->is_dead)
            continue;
        EXPECT(member->noted == agreements);
        first = first ? first : member;
        for (uint64_t number = 0; number < agreements; number++) {
            const struct vote *decision = member->decisions[number], *other = first->decisions[number];
            EXPECT(decision->count == other->count && memcmp(decision, other, vote_bytes(decision)) == 0);
            if (member == first)
                check_decision(decision, number);
        }
    }
}

static void start_run(int member_count)
{
    for (struct member *member = members; member < members + size; member++) {
        consensus_clear(&member->consensus);
        for (int number = 0; number < AGREEMENTS; number++)
            free(member->decisions[number]);
    }
    seed = ++run;
    size = member_count;
    for (int member = 0; member < size; member++)
        members[member] = (struct member){.sends_left = NEVER};
}

static void every_member_dies_at_every_step(void)
{
    enum { SIZE = 22, MOST_SENDS = (CONSENSUS_RADIX + 1) * AGREEMENTS };
    for (int victim = 0; victim < SIZE; victim++) {
        for (int step = 0; step < MOST_SENDS; step++) {
            start_run(SIZE);
            members[victim].sends_left = step;
            play_all(AGREEMENTS);
            check_survivors_agree(AGREEMENTS);
        }
    }
}

// The low members are the roots and inner nodes, so they die most.
static void many_die_at_random_steps(void)
{
    for (int trial = 0; trial < 20000; trial++) {
        start_run(1 + trial % FAULTY_MEMBERS_MAX);
        for (size_t victims = below((size_t)size); victims > 0; victims--)
            members[below(below((size_t)size) + 1)].sends_left = (int)below(12);
        play_all(AGREEMENTS);
        check_survivors_agree(AGREEMENTS);
    }
}

static void steps_are_logarithmic(void)
{
    start_run(MEMBERS_MAX);
    play_all(1);
    check_survivors_agree(1);
    for (int member = 0; member < size; member++)
        EXPECT(members[member].hops <= 2 * 6); // 4096 is 4 to the 6th
}

static void a_death_counts_as_acknowledged_only_if_every_voter_says_so(void)
{
    for (int second_says = 0; second_says < 3; second_says++) {
        start_run(3);
        struct vote *votes[2];
        for (int voter = 0; voter < 2; voter++)
            votes[voter] = allocate_zeroed(1, sizeof(struct vote));
        vote_add_death(&votes[0], 2, true);
        if (second_says > 0)
            vote_add_death(&votes[1], 2, second_says == 2);
        for (int member = 0; member < size; member++)
            consensus_init(&members[member].consensus);
        struct consensus *root = &members[0].consensus;
        root->size = size;
        root->is_dead = is_known_dead;
        root->send = send_vote;
        members[0].known_dead = 1U << 2;
        consensus_take(root, 1, 0, false, votes[1]);
        consensus_begin(root, votes[0]);
        EXPECT(root->decision->count == 1 && root->decision->dead[0] == (2 * 2U | (second_says < 2)));
        free(events[--event_count].vote);
    }
}

int main(void)
{
    every_member_dies_at_every_step();
    many_die_at_random_steps();
    steps_are_logarithmic();
    a_death_counts_as_acknowledged_only_if_every_voter_says_so();
    start_run(0);
    return 0;
}
