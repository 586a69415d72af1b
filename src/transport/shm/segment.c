// The layout of the host's shared file, and the heap at its end.
#include "transport/shm/segment.h"

#include "engine/engine.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

struct segment {
    _Alignas(2 * CACHE_LINE) _Atomic uint64_t heap_used; // offsets are never reused: 64 bits do not run out
    _Alignas(2 * CACHE_LINE) atomic_uint doorbells_armed;
    _Alignas(2 * CACHE_LINE) struct crowd crowd;
    struct doorbell doorbells[];
    // The mailboxes follow.
};

struct mailbox *mailboxes;
static struct segment *segment;
static uint64_t heap_start;

static size_t whole_pages(size_t bytes)
{
    return (size_t)round_up(larger((int64_t)bytes, 1), sysconf(_SC_PAGESIZE));
}

// Unlike ftruncate, this never shrinks the file, so ranks may do it at the same time.
static status grow_file(uint64_t end)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur)
        return fail(MPI_ERR_NO_MEM, "shared memory needs a file of %ju bytes, which ulimit -f forbids",
                    (uintmax_t)end);
    while (fallocate(job.shared_file, 0, (off_t)end - 1, 1) != 0)
        if (errno != EINTR)
            return fail(MPI_ERR_NO_MEM, "cannot grow shared memory to %ju bytes: %s", (uintmax_t)end,
                        strerror(errno));
    return OK;
}

status shared_map(uint64_t offset, size_t bytes, struct shared_block *block)
{
    void *memory =
        mmap(NULL, whole_pages(bytes), PROT_READ | PROT_WRITE, MAP_SHARED, job.shared_file, (off_t)offset);
    if (memory == MAP_FAILED)
        return fail(MPI_ERR_NO_MEM, "cannot map %zu bytes of shared memory: %s", bytes, strerror(errno));
    *block = (struct shared_block){memory, offset, bytes};
    return OK;
}

status segment_start(void)
{
    if (job.local_size > LOCAL_RANKS_MAX)
        return fail(MPI_ERR_OTHER, "%d ranks on one host is more than the limit of %d", job.local_size,
                    LOCAL_RANKS_MAX);
    size_t ranks = (size_t)job.local_size;
    size_t front = whole_pages(sizeof *segment + ranks * sizeof(struct doorbell));
    heap_start = whole_pages(front + ranks * sizeof *mailboxes);
    struct shared_block block = {0};
    TRY(grow_file(heap_start));
    TRY(shared_map(0, heap_start, &block));
    madvise(block.memory, block.bytes, MADV_DONTDUMP);
    segment = block.memory;
    doorbells = segment->doorbells;
    doorbells_armed = &segment->doorbells_armed;
    mailboxes = (void *)((char *)segment + front);
    if (job.crowded) {
        engine_crowd = &segment->crowd;
        engine_is_away = &doorbells[job.local_rank].is_away;
    }
    return OK;
}

status shared_allocate(size_t bytes, struct shared_block *block)
{
    // The kernel would grant any size, and kill a process once the pages were touched.
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    if (bytes > memory)
        return fail(MPI_ERR_NO_MEM, "%zu bytes is more than the %zu that this host has", bytes, memory);
    uint64_t offset = heap_start + atomic_fetch_add(&segment->heap_used, whole_pages(bytes));
    TRY(grow_file(offset + whole_pages(bytes)));
    return shared_map(offset, bytes, block);
}

void shared_unmap(struct shared_block *block)
{
    munmap(block->memory, whole_pages(block->bytes));
    block->memory = NULL;
}

void shared_free(struct shared_block *block)
{
    shared_unmap(block);
    fallocate(job.shared_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)block->offset,
              (off_t)whole_pages(block->bytes));
}
