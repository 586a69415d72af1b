// The layout of the fixed part of the host's shared file.
#include "transport/shm/segment.h"

#include "boot/boot.h"
#include "engine/engine.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/heap.h"

struct segment {
    _Alignas(2 * CACHE_LINE) atomic_uint doorbells_armed;
    _Alignas(2 * CACHE_LINE) struct crowd crowd;
    struct doorbell doorbells[];
    // The mailboxes follow.
};

struct mailbox *mailboxes;

status segment_start(void)
{
    if (job.local_size > LOCAL_RANKS_MAX)
        return fail(MPI_ERR_OTHER, "%d ranks on one host is more than the limit of %d", job.local_size,
                    LOCAL_RANKS_MAX);
    size_t ranks = (size_t)job.local_size;
    size_t front = (size_t)round_up((int64_t)(sizeof(struct segment) + ranks * sizeof(struct doorbell)),
                                    _Alignof(struct mailbox));
    void *memory = NULL;
    TRY(heap_start(front + ranks * sizeof *mailboxes, &memory));
    struct segment *segment = memory;
    doorbells = segment->doorbells;
    doorbells_armed = &segment->doorbells_armed;
    mailboxes = (void *)((char *)segment + front);
    if (job.crowded) {
        engine_crowd = &segment->crowd;
        engine_is_away = &doorbells[job.local_rank].is_away;
    }
    return OK;
}
