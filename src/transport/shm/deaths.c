// A dead rank's rings are simply no longer read. But in an inbox, it may have reserved a slot that it will
// never publish, and behind which the other writers' records wait.
//
//   | read | full | reserved by the dead rank | full | reserved | empty |
//          ^ the reader                                         ^ suspect_end
//
// So after a death, the reader checks each slot up to `suspect_end`, the last that was then reserved. Each
// writer first stores the slot that it is about to reserve in its `intent`. A slot that is reserved, not
// full, and no living rank's intent is skipped. How much of the data area went with it is unknown, so the
// reader takes its place there from the trailer of the next record with data.
#include "transport/shm/deaths.h"

#include "transport/deaths.h"
#include "transport/shm/link.h"

// A writer changes its intent only after it has published the slot, so the slot is checked again last.
static bool is_abandoned(const struct shm_endpoint *shm)
{
    uint64_t slot = intent_of(job.local_rank, shm->inbox.position);
    for (int writer = 0; writer < job.local_size; writer++)
        if (atomic_load(&shm->mailboxes[writer].intent) == slot && !local_rank_is_dead(writer))
            return false;
    return !ring_peek(&shm->inbox);
}

static bool take_suspect_record(struct shm_endpoint *shm)
{
    struct position *at = &shm->inbox.position;
    const struct ring_slot *slot = ring_peek(&shm->inbox);
    if (!slot && !is_abandoned(shm))
        return false;
    if (!slot || local_rank_is_dead(slot->sender)) {
        at->slot++;
        return true;
    }
    if (!fits_in_slot(slot->kind, slot->header_bytes, slot->bytes))
        at->data += ((uint32_t)trailer_of(slot).place * CACHE_LINE - at->data) % RING_DATA_BYTES;
    shm_receive_from_inbox(shm, slot);
    return true;
}

static bool poll_with_care(struct source *source)
{
    struct shm_endpoint *shm = container_of(source, struct shm_endpoint, source);
    if (shm->inbox.position.slot != shm->suspect_end.slot) {
        bool moved = take_suspect_record(shm);
        return shm_poll_rings(shm) || moved;
    }
    shm->inbox.position = shm->suspect_end;
    atomic_store(&shm->inbox.ring->released, shm->suspect_end);
    shm_wake_writers(shm->inbox.ring);
    source->poll = shm_poll;
    return true;
}

void shm_repair_inbox(struct shm_endpoint *shm)
{
    shm->suspect_end = atomic_load(&shm->inbox.ring->reserved);
    shm->source.poll = poll_with_care;
}

void shm_handle_death(struct endpoint *endpoint, process_id process)
{
    struct shm_endpoint *shm = endpoint->shm;
    int rank = process_rank(process);
    if (!shm || rank == JOB_FINISHES || !fabric_shares_memory(process))
        return;
    if (shm->links[job.local_rank_of[rank]])
        link_abandon(shm->links[job.local_rank_of[rank]]);
    shm_repair_inbox(shm);
}
