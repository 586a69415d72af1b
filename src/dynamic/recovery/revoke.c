// A revocation floods: each member passes it on once, to the members 1, 2, 4, ... ahead. If such a member is
// dead, or replies that it lacks the communicator, the next one gets it instead. So it always gets round the
// ring, usually in a logarithmic number of steps.
#include "base/memory.h"
#include "boot/deaths.h"
#include "coll/check/check.h"
#include "comm/failure.h"
#include "comm/lookup.h"
#include "dynamic/recovery/recovery.h"
#include "dynamic/recovery/roster.h"

struct arrival {
    struct list link;
    struct peer *from;
    struct recovery_header header;
};

static struct list arrivals = EMPTY_LIST(arrivals);

void revoke_spread(struct roster *roster)
{
    int64_t size = roster->is_revoked ? roster->consensus.size : 0;
    for (int64_t distance = 1; distance < size; distance *= 2) {
        for (int64_t ahead = distance; ahead < smaller(2 * distance, size); ahead++) {
            int member = (int)((roster->consensus.self + ahead) % size);
            if (map_get(&roster->absent, (uint64_t)member) || process_is_dead(roster_process(roster, member)))
                continue;
            if (!map_put(&roster->told, (uint64_t)member, roster))
                roster_send(roster, (struct recovery_header){.to = member, .kind = RECOVERY_REVOKE}, NULL, 0);
            break;
        }
    }
}

void recovery_revoke(struct comm *comm)
{
    char label[COMM_LABEL_BYTES];
    if (status_code(comm->refusal) == MPIX_ERR_REVOKED)
        return;
    struct roster *roster = roster_of(comm);
    roster->is_revoked = true;
    revoke_spread(roster);
    check_note_for_finalize(OK, true);
    comm_refuse(comm, fail(MPIX_ERR_REVOKED, "%s has been revoked", comm_label(comm, label)));
    comm_interrupt(comm);
    engine_notify();
}

void recovery_admit(struct comm *comm)
{
    const struct roster *roster = roster_find(comm->context);
    if (roster && roster->is_revoked)
        recovery_revoke(comm);
}

static void take_arrivals(UNUSED struct task *task)
{
    worker_set own = engine_hold(EVERY_WORKER);
    while (!list_is_empty(&arrivals)) {
        SCOPED struct arrival *arrival = container_of(arrivals.next, struct arrival, link);
        struct recovery_header header = arrival->header;
        list_remove(&arrival->link);
        struct comm *comm = comm_with_context(header.context);
        roster_with_context(header.context)->is_revoked = true;
        if (comm && comm->is_for_program)
            recovery_revoke(comm);
        check_note_for_finalize(OK, true);
        struct roster *roster = roster_with_context(header.context);
        revoke_spread(roster);
        header.kind = RECOVERY_ABSENT;
        if (!roster->sides[0])
            peer_send_copy(arrival->from, PACKET_RECOVERY, &header, sizeof header, NULL, 0);
    }
    engine_hold(own);
}

void revoke_take_packet(struct peer *from, const struct packet *packet)
{
    static struct task task = {.run = take_arrivals, .on_any_thread = true};
    const struct recovery_header *header = packet->header;
    struct roster *roster = roster_with_context(header->context);
    if (header->kind == RECOVERY_ABSENT) {
        map_put(&roster->absent, (uint64_t)header->to, roster);
        revoke_spread(roster);
    } else if (!roster->is_revoked || !roster->sides[0]) {
        struct arrival *arrival = duplicate(&(struct arrival){{0}, from, *header}, sizeof *arrival);
        list_append(&arrivals, &arrival->link);
        engine_queue(&task);
    }
}
