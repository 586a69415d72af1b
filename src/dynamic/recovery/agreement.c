// Agreements as requests. Those on one communicator run one after another.
#include "base/memory.h"
#include "boot/deaths.h"
#include "comm/create.h"
#include "comm/failure.h"
#include "dynamic/recovery/recovery.h"
#include "dynamic/recovery/roster.h"
#include "p2p/p2p.h"

struct agreement_request {
    struct request request;
    struct list link; // in its roster
    struct roster *roster;
    uint64_t number;
    struct agreement_plan plan;
    struct vote *vote;     // until the consensus has it
    struct vote *decision; // from when that is known until it has been reported
};

static struct comm *comm_of(const struct agreement_request *agreement)
{
    return (struct comm *)agreement->request.owner;
}

static int own_side(const struct agreement_request *agreement)
{
    return agreement->roster->consensus.self >= agreement->roster->sides[0]->size;
}

// ---- Running

// An agreement ends only once this process knows of the deaths in its decision, since the program will ask
// who has failed. Other jobs' deaths are left out, because their launcher may never report them here.
static bool knows_all_deaths(const struct roster *roster, const struct vote *decision)
{
    for (uint32_t i = 0; i < decision->count; i++) {
        process_id process = roster_process(roster, (int)(decision->dead[i] / 2));
        if (process_job(process) == job.id && !process_is_dead(process))
            return false;
    }
    return true;
}

static void advance(struct roster *roster)
{
    struct consensus *consensus = &roster->consensus;
    while (!list_is_empty(&roster->agreements)) {
        struct agreement_request *first =
            container_of(roster->agreements.next, struct agreement_request, link);
        struct vote *vote = first->vote;
        first->vote = NULL;
        if (vote)
            consensus_begin(consensus, vote);
        if (consensus->own || !knows_all_deaths(roster, consensus->decision))
            return;
        first->decision = duplicate(consensus->decision, vote_bytes(consensus->decision));
        list_remove(&first->link);
        request_complete(&first->request, OK);
    }
}

void agreement_review(struct roster *roster)
{
    consensus_review(&roster->consensus);
    advance(roster);
}

struct arriving_vote {
    struct recovery_header header;
    struct vote *vote;
};

static void on_vote(void *subject, status result)
{
    SCOPED struct arriving_vote *arriving = subject;
    const struct recovery_header *header = &arriving->header;
    if (result) {
        free(arriving->vote);
        return;
    }
    struct roster *roster = roster_with_context(header->context);
    consensus_take(&roster->consensus, header->from, header->number, header->kind == RECOVERY_DECISION,
                   arriving->vote);
    advance(roster);
}

void agreement_take_packet(struct peer *from, const struct packet *packet)
{
    struct arriving_vote *arriving = allocate(sizeof *arriving);
    *arriving = (struct arriving_vote){*(const struct recovery_header *)packet->header,
                                       allocate((size_t)packet->bytes)};
    struct buffer room = buffer_of_bytes(arriving->vote, packet->bytes);
    peer_receive_into(from, packet, &room, on_vote, arriving);
}

// ---- The outcome

static struct group *survivors_on(const struct roster *roster, int side, const struct vote *decision)
{
    int first = side ? roster->sides[0]->size : 0, size = roster->sides[side]->size, count = 0;
    SCOPED process_id *members = group_list(roster->sides[side]);
    const uint32_t *dead = decision->dead, *end = dead + decision->count;
    for (int rank = 0; rank < size; rank++) {
        while (dead < end && (int)(*dead / 2) < first + rank)
            dead++;
        if (dead == end || (int)(*dead / 2) != first + rank)
            members[count++] = members[rank];
    }
    return group_new(members, count);
}

// After a failure, members differ in their counts of constructors, so the seed uses that of agreements.
static uint64_t seed_of(const struct agreement_request *agreement)
{
    return seed_mix(agreement->roster->context, ~agreement->number);
}

static void conclude(struct request *request)
{
    struct agreement_request *agreement = (struct agreement_request *)request;
    SCOPED struct vote *decision = agreement->decision;
    agreement->decision = NULL;
    if (!decision)
        return;
    const struct roster *roster = agreement->roster;
    bool is_inter = roster->sides[1], wants_survivors = agreement->plan.wants_survivors;
    int side = own_side(agreement);
    struct outcome outcome = {.flag = (int)decision->flags[side ^ is_inter],
                              .group = wants_survivors ? survivors_on(roster, side, decision) : NULL,
                              .remote =
                                  wants_survivors && is_inter ? survivors_on(roster, !side, decision) : NULL,
                              .seed = seed_of(agreement)};
    for (uint32_t i = 0; i < decision->count && !outcome.error; i++)
        if (decision->dead[i] & UNACKNOWLEDGED)
            outcome.error = death_error(roster_process(roster, (int)(decision->dead[i] / 2)));
    request->error = agreement->plan.conclude(comm_of(agreement), &outcome, agreement->plan.subject);
    if (outcome.group)
        object_drop_handle(&outcome.group->object);
    if (outcome.remote)
        object_drop_handle(&outcome.remote->object);
}

// ---- Starting

static void describe(const struct request *request, FILE *out)
{
    char label[COMM_LABEL_BYTES];
    fprintf(out, "for the other survivors of %s", comm_label((const struct comm *)request->owner, label));
}

static status destroy(struct request *request)
{
    conclude(request);
    return OK;
}

static struct vote *own_vote(const struct agreement_request *agreement)
{
    struct comm *comm = comm_of(agreement);
    struct vote *vote = duplicate(&(struct vote){{UINT32_MAX, UINT32_MAX}, 0}, sizeof *vote);
    vote->flags[own_side(agreement)] = (uint32_t)agreement->plan.flag;
    for (int i = 0, count = deaths_count(), dead = 0; i < count; i++) {
        int member = roster_member(agreement->roster, deaths_at(i));
        if (member != MPI_UNDEFINED)
            vote_add_death(&vote, member, dead++ < comm->acknowledged);
    }
    return vote;
}

struct request *recovery_start_agreement(struct comm *comm, struct agreement_plan plan)
{
    static const struct request_type type = {
        .describe = describe, .query = conclude, .destroy = destroy, .collective = true};
    struct agreement_request *agreement = request_new_on(EVERY_WORKER, &type, &comm->object);
    struct roster *roster = agreement->roster = roster_of(comm);
    agreement->number = roster->agreements_begun++;
    agreement->plan = plan;
    agreement->vote = own_vote(agreement);
    agreement->decision = NULL;
    list_append(&roster->agreements, &agreement->link);
    advance(roster);
    return &agreement->request;
}

status recovery_agree(struct comm *comm, struct agreement_plan plan)
{
    struct request *request = recovery_start_agreement(comm, plan);
    // A sender that flow control holds back could not join the agreement.
    worker_set own = engine_hold(comm->object.workers | MAIN_WORKER);
    p2p_expect_everyone(true);
    request_wait(request);
    p2p_expect_everyone(false);
    engine_hold(own);
    return request_finish(&request, NULL);
}
