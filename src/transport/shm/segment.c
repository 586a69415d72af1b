// The layout of the fixed part of the host's shared file:
//
//   | struct host_segment | doorbells | local processes | the main workers' mailboxes |
#include "transport/shm/segment.h"

#include "boot/boot.h"
#include "engine/engine.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/heap.h"

// In place of an offset in the heap.
enum { NOT_MADE, CANNOT_BE_MADE };

struct host_segment {
    _Alignas(2 * CACHE_LINE) atomic_uint doorbells_armed;
    _Alignas(2 * CACHE_LINE) struct core_sharing core_sharing;
    _Alignas(2 * CACHE_LINE) _Atomic int64_t waited_at;
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t mailbox_offsets[WORKERS_MAX];
    struct doorbell doorbells[];
};

struct local_process *local_processes;
static struct host_segment *segment;

static size_t bytes_before_mailboxes(void)
{
    size_t each = sizeof(struct doorbell) + sizeof(struct local_process);
    return (size_t)round_up((int64_t)(sizeof *segment + (size_t)job.local_size * each),
                            _Alignof(struct mailbox));
}

static size_t bytes_of_mailboxes(void)
{
    return (size_t)job.local_size * sizeof(struct mailbox);
}

status segment_start(void)
{
    if (job.local_size > LOCAL_RANKS_MAX)
        return fail(MPI_ERR_OTHER, "%d ranks on one host is more than the limit of %d", job.local_size,
                    LOCAL_RANKS_MAX);
    void *memory = NULL;
    TRY(heap_start(bytes_before_mailboxes() + bytes_of_mailboxes(), &memory));
    segment = memory;
    doorbells = segment->doorbells;
    doorbells_armed = &segment->doorbells_armed;
    local_processes = (void *)(doorbells + job.local_size);
    engine_waited_at = &segment->waited_at;
    if (job.oversubscribed) {
        engine_core_sharing = &segment->core_sharing;
        engine_is_away = &doorbells[job.local_rank].is_away;
    }
    return OK;
}

struct mailbox *segment_mailboxes(int worker_number)
{
    if (worker_number == 0)
        return (void *)((char *)segment + bytes_before_mailboxes());
    _Atomic uint64_t *published = &segment->mailbox_offsets[worker_number];
    struct shared_block block = {0};
    uint64_t offset = *published;
    if (offset == NOT_MADE) {
        bool is_made = shared_allocate(bytes_of_mailboxes(), &block) == OK;
        if (atomic_compare_exchange_strong(published, &offset, is_made ? block.offset : CANNOT_BE_MADE))
            return is_made ? block.memory : NULL;
        if (is_made)
            shared_free(&block);
    }
    if (offset == CANNOT_BE_MADE)
        return NULL;
    die_on_error(shared_map(offset, bytes_of_mailboxes(), &block));
    return block.memory;
}
