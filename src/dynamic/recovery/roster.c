#include "dynamic/recovery/roster.h"

#include "base/memory.h"
#include "boot/deaths.h"
#include "comm/lookup.h"

// Rosters of freed communicators that are kept. A member would have to be this far behind to need an older
// one.
enum { SPARE_ROSTERS = 4096 };

struct list rosters = EMPTY_LIST(rosters);
static struct map by_context;

struct roster *roster_find(uint64_t context)
{
    return map_get(&by_context, context);
}

process_id roster_process(const struct roster *roster, int member)
{
    int first_size = roster->sides[0]->size;
    return member < first_size ? group_process(roster->sides[0], member)
                               : group_process(roster->sides[1], member - first_size);
}

int roster_member(const struct roster *roster, process_id process)
{
    if (process_rank(process) == JOB_FINISHES)
        return MPI_UNDEFINED;
    int rank = group_rank_of(roster->sides[0], process);
    if (rank != MPI_UNDEFINED || !roster->sides[1])
        return rank;
    rank = group_rank_of(roster->sides[1], process);
    return rank == MPI_UNDEFINED ? rank : roster->sides[0]->size + rank;
}

void roster_send(const struct roster *roster, struct recovery_header header, const void *data, size_t bytes)
{
    header.context = roster->context;
    header.from = roster->consensus.self;
    peer_send_copy(peer_of(roster_process(roster, header.to)), PACKET_RECOVERY, &header, sizeof header, data,
                   bytes);
}

static bool is_dead(const struct consensus *consensus, int member)
{
    return process_is_dead(roster_process(container_of(consensus, struct roster, consensus), member));
}

static void send_vote(struct consensus *consensus, int to, uint64_t number, bool is_decision,
                      const struct vote *vote)
{
    struct recovery_header header = {
        .number = number, .to = to, .kind = is_decision ? RECOVERY_DECISION : RECOVERY_VOTE};
    roster_send(container_of(consensus, struct roster, consensus), header, vote, vote_bytes(vote));
}

struct roster *roster_with_context(uint64_t context)
{
    struct roster *roster = roster_find(context);
    if (roster)
        return roster;
    roster = allocate_zeroed(1, sizeof *roster);
    roster->context = context;
    consensus_init(&roster->consensus);
    roster->consensus.is_dead = is_dead;
    roster->consensus.send = send_vote;
    list_init(&roster->agreements);
    list_append(&rosters, &roster->link);
    map_put(&by_context, context, roster);
    return roster;
}

static void roster_free(struct roster *roster)
{
    map_remove(&by_context, roster->context);
    list_remove(&roster->link);
    for (int side = 0; side < 2 && roster->sides[side]; side++)
        object_release(&roster->sides[side]->object);
    consensus_clear(&roster->consensus);
    map_clear(&roster->told);
    map_clear(&roster->absent);
    free(roster);
}

static void drop_old_rosters(void)
{
    static size_t kept;
    if (by_context.count < kept + 2 * (size_t)SPARE_ROSTERS)
        return;
    size_t old = by_context.count - SPARE_ROSTERS;
    kept = 0;
    list_each_safely(link, &rosters) {
        struct roster *roster = container_of(link, struct roster, link);
        if (old-- == 0)
            break;
        if (comm_with_context(roster->context))
            kept++;
        else
            roster_free(roster);
    }
}

struct roster *roster_of(const struct comm *comm)
{
    drop_old_rosters();
    struct roster *roster = roster_with_context(comm->context);
    if (roster->sides[0])
        return roster;
    bool comes_second = group_process(comm->group, 0) > group_process(comm->remote, 0);
    roster->sides[comes_second] = comm->group;
    if (comm_is_inter(comm))
        roster->sides[!comes_second] = comm->remote;
    for (int side = 0; side < 2 && roster->sides[side]; side++) {
        object_retain(&roster->sides[side]->object);
        roster->consensus.size += roster->sides[side]->size;
    }
    roster->consensus.self = comm->rank + (comes_second ? comm->peer_count : 0);
    return roster;
}
