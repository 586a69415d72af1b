#include "dynamic/recovery/consensus.h"

#include "base/memory.h"

#include <string.h>

enum { NOBODY = -1 };

struct ballot {
    struct list link;
    int from;
    uint64_t number;
    struct vote *vote;
};

// ---- Votes

void vote_add_death(struct vote **vote, int member, bool is_acknowledged)
{
    uint32_t count = (*vote)->count, at = count;
    while (at > 0 && (*vote)->dead[at - 1] / 2 > (uint32_t)member)
        at--;
    if (at > 0 && (*vote)->dead[at - 1] / 2 == (uint32_t)member)
        return;
    struct vote *longer = *vote = reallocate(*vote, 1, vote_bytes(*vote) + sizeof *longer->dead);
    memmove(&longer->dead[at + 1], &longer->dead[at], (count - at) * sizeof *longer->dead);
    longer->dead[at] = 2 * (uint32_t)member | !is_acknowledged;
    longer->count++;
}

// Frees `a`. A death that appears in only one of the two votes counts as not acknowledged by all.
static struct vote *merge(struct vote *a, const struct vote *b)
{
    struct vote *sum = allocate(vote_bytes(a) + vote_bytes(b));
    *sum = (struct vote){{a->flags[0] & b->flags[0], a->flags[1] & b->flags[1]}, 0};
    for (uint32_t i = 0, j = 0; i < a->count || j < b->count;) {
        uint32_t left = i < a->count ? a->dead[i] : UINT32_MAX,
                 right = j < b->count ? b->dead[j] : UINT32_MAX;
        sum->dead[sum->count++] =
            left / 2 == right / 2 ? left | right : (left < right ? left : right) | UNACKNOWLEDGED;
        i += left / 2 <= right / 2;
        j += right / 2 <= left / 2;
    }
    free(a);
    return sum;
}

// ---- The tree

static int parent_of_self(const struct consensus *consensus)
{
    for (int member = consensus->self; member > 0;) {
        member = (member - 1) / CONSENSUS_RADIX;
        if (!consensus->is_dead(consensus, member))
            return member;
    }
    for (int member = 0; member < consensus->self; member++)
        if (!consensus->is_dead(consensus, member))
            return member;
    return NOBODY;
}

static struct ballot *ballot_at(const struct list *link)
{
    return container_of(link, struct ballot, link);
}

static bool has_voted(const struct consensus *consensus, int member)
{
    list_each(link, &consensus->ballots)
        if (ballot_at(link)->from == member && ballot_at(link)->number == consensus->decided)
            return true;
    return false;
}

// Whether the votes so far cover all living members of this subtree. Dead members that it meets are added to
// this member's vote. NOLINTNEXTLINE(misc-no-recursion): the tree's depth is logarithmic
static bool subtree_has_voted(struct consensus *consensus, int member)
{
    if (member != consensus->self) {
        if (!consensus->is_dead(consensus, member))
            return has_voted(consensus, member);
        vote_add_death(&consensus->own, member, false);
    }
    int64_t first = (int64_t)member * CONSENSUS_RADIX + 1;
    for (int64_t child = first; child < smaller(first + CONSENSUS_RADIX, consensus->size); child++)
        if (!subtree_has_voted(consensus, (int)child))
            return false;
    return true;
}

// ---- Deciding

static void drop_ballot(struct ballot *ballot)
{
    list_remove(&ballot->link);
    free(ballot->vote);
    free(ballot);
}

static void decide(struct consensus *consensus, struct vote *decision, int from)
{
    uint64_t number = consensus->decided++;
    free(consensus->decision);
    free(consensus->own);
    consensus->decision = decision;
    consensus->own = NULL;
    consensus->has_decision = from;
    list_each_safely(link, &consensus->ballots) {
        struct ballot *ballot = ballot_at(link);
        if (ballot->number != number)
            continue;
        if (ballot->from != from && !consensus->is_dead(consensus, ballot->from))
            consensus->send(consensus, ballot->from, number, true, decision);
        drop_ballot(ballot);
    }
}

void consensus_review(struct consensus *consensus)
{
    if (!consensus->own && !consensus->decision)
        return;
    int parent = parent_of_self(consensus);
    if (consensus->decision && parent != NOBODY && parent != consensus->has_decision)
        consensus->send(consensus, parent, consensus->decided - 1, true, consensus->decision);
    consensus->has_decision = parent;
    if (!consensus->own || (parent != NOBODY && parent == consensus->has_vote) ||
        !subtree_has_voted(consensus, parent == NOBODY ? 0 : consensus->self))
        return;
    struct vote *sum = duplicate(consensus->own, vote_bytes(consensus->own));
    list_each(link, &consensus->ballots)
        if (ballot_at(link)->number == consensus->decided)
            sum = merge(sum, ballot_at(link)->vote);
    if (parent == NOBODY) {
        decide(consensus, sum, NOBODY);
        return;
    }
    consensus->has_vote = parent;
    consensus->send(consensus, parent, consensus->decided, false, sum);
    free(sum);
}

void consensus_begin(struct consensus *consensus, struct vote *vote)
{
    consensus->own = vote;
    consensus->has_vote = NOBODY;
    consensus_review(consensus);
}

// A decision from a member that is known to be dead is ignored: this one may since have voted elsewhere.
void consensus_take(struct consensus *consensus, int from, uint64_t number, bool is_decision,
                    struct vote *vote)
{
    if (!is_decision && number >= consensus->decided) {
        struct ballot *ballot = duplicate(&(struct ballot){{0}, from, number, vote}, sizeof *ballot);
        list_append(&consensus->ballots, &ballot->link);
    } else if (is_decision && number == consensus->decided && consensus->own &&
               !consensus->is_dead(consensus, from)) {
        decide(consensus, vote, from);
    } else {
        if (!is_decision && number + 1 == consensus->decided)
            consensus->send(consensus, from, number, true, consensus->decision);
        free(vote);
    }
    consensus_review(consensus);
}

void consensus_init(struct consensus *consensus)
{
    *consensus = (struct consensus){0};
    list_init(&consensus->ballots);
}

void consensus_clear(struct consensus *consensus)
{
    list_each_safely(link, &consensus->ballots)
        drop_ballot(ballot_at(link));
    free(consensus->decision);
    free(consensus->own);
}
