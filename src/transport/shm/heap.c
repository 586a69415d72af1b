#include "transport/shm/heap.h"

#include "boot/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// If the list is full, a freed range is never reused, which wastes offsets but no memory.
enum { GAPS_MAX = 16383 };

// Shared by the host's ranks. The gaps are in no order, and none touches another or the end of the heap.
struct free_list {
    _Atomic uint64_t used, gap_count;
    struct gap {
        uint64_t offset, bytes;
    } gaps[GAPS_MAX];
};

// Mapping a block, touching it and giving it back take a dozen system calls, which is most of what a small
// window costs. So a rank keeps the last few small blocks that it freed or unmapped.
enum { KEPT_MAX = 8, KEPT_BYTES_MAX = 64 << 10 };

struct kept_block {
    struct shared_block block;
    bool is_owned; // it was freed here, and is not in the free list; otherwise only the mapping is kept
};

static struct {
    pthread_mutex_t mutex;
    struct free_list *list;
    uint64_t start;
    struct kept_block kept[KEPT_MAX]; // newest first
    int kept_count;
} heap = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static size_t whole_pages(size_t bytes)
{
    return (size_t)round_up(larger((int64_t)bytes, 1), sysconf(_SC_PAGESIZE));
}

// A record lock keeps other ranks out, because the kernel releases it if its holder dies. It belongs to the
// whole process, so threads need the mutex too.
static void set_lock(short type)
{
    if (type != F_UNLCK)
        pthread_mutex_lock(&heap.mutex);
    while (fcntl(job.shared_file, F_SETLKW, &(struct flock){.l_type = type, .l_len = 1}) != 0)
        if (errno != EINTR)
            die("cannot lock the host's shared memory: %s", strerror(errno));
    if (type == F_UNLCK)
        pthread_mutex_unlock(&heap.mutex);
}

static struct gap remove_gap(struct gap *gap)
{
    struct gap removed = *gap;
    *gap = heap.list->gaps[--heap.list->gap_count];
    return removed;
}

// Merges the range with its neighbours.
static void add_gap(struct gap freed)
{
    struct free_list *list = heap.list;
    for (uint64_t i = list->gap_count; i-- > 0;) {
        struct gap *gap = &list->gaps[i];
        if (gap->offset + gap->bytes == freed.offset)
            freed.offset = gap->offset;
        else if (gap->offset != freed.offset + freed.bytes)
            continue;
        freed.bytes += remove_gap(gap).bytes;
    }
    if (freed.offset + freed.bytes == heap.start + list->used) {
        list->used -= freed.bytes;
    } else if (list->gap_count < GAPS_MAX) {
        list->gaps[list->gap_count] = freed;
        list->gap_count++;
    }
}

// Takes the smallest gap that fits, or else extends the heap.
static uint64_t take_range(uint64_t bytes)
{
    set_lock(F_WRLCK);
    struct gap *best = NULL;
    for (struct gap *gap = heap.list->gaps, *end = gap + heap.list->gap_count; gap < end; gap++)
        if (gap->bytes >= bytes && (!best || gap->bytes < best->bytes))
            best = gap;
    struct gap taken =
        best ? remove_gap(best) : (struct gap){heap.start + atomic_fetch_add(&heap.list->used, bytes), bytes};
    if (taken.bytes > bytes)
        add_gap((struct gap){taken.offset + bytes, taken.bytes - bytes});
    set_lock(F_UNLCK);
    return taken.offset;
}

// Punching a hole both frees the pages and zeroes the range for its next owner.
static void release_range(uint64_t offset, uint64_t bytes)
{
    if (fallocate(job.shared_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)bytes))
        return;
    set_lock(F_WRLCK);
    add_gap((struct gap){offset, bytes});
    set_lock(F_UNLCK);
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

static void discard(struct kept_block kept)
{
    munmap(kept.block.memory, whole_pages(kept.block.bytes));
    if (kept.is_owned && kept.block.offset)
        release_range(kept.block.offset, whole_pages(kept.block.bytes));
}

static void keep(struct shared_block *block, bool is_owned)
{
    struct kept_block unwanted = {*block, is_owned};
    if (block->bytes <= KEPT_BYTES_MAX && (is_owned || block->offset)) {
        pthread_mutex_lock(&heap.mutex);
        unwanted = heap.kept_count == KEPT_MAX ? heap.kept[--heap.kept_count] : (struct kept_block){0};
        memmove(heap.kept + 1, heap.kept, (size_t)heap.kept_count++ * sizeof *heap.kept);
        heap.kept[0] = (struct kept_block){*block, is_owned};
        pthread_mutex_unlock(&heap.mutex);
    }
    if (unwanted.block.memory)
        discard(unwanted);
    block->memory = NULL;
}

// For an owned block, `offset` only tells shared from private.
static bool take_kept(bool is_owned, uint64_t offset, size_t bytes, struct shared_block *block)
{
    bool found = false;
    pthread_mutex_lock(&heap.mutex);
    for (struct kept_block *kept = heap.kept; !found && kept < heap.kept + heap.kept_count; kept++) {
        found = kept->is_owned == is_owned &&
                (is_owned ? !kept->block.offset == !offset : kept->block.offset == offset) &&
                whole_pages(kept->block.bytes) == whole_pages(bytes);
        if (!found)
            continue;
        *block = (struct shared_block){kept->block.memory, kept->block.offset, bytes};
        memmove(kept, kept + 1, (size_t)(heap.kept + --heap.kept_count - kept) * sizeof *kept);
    }
    pthread_mutex_unlock(&heap.mutex);
    if (found && is_owned)
        memset(block->memory, 0, bytes);
    return found;
}

static status map_block(int file, uint64_t offset, size_t bytes, struct shared_block *block)
{
    int flags = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *memory = mmap(NULL, whole_pages(bytes), PROT_READ | PROT_WRITE, flags, file, (off_t)offset);
    if (memory == MAP_FAILED)
        return fail(MPI_ERR_NO_MEM, "cannot map %zu bytes of %s memory: %s", bytes,
                    file < 0 ? "private" : "shared", strerror(errno));
    *block = (struct shared_block){memory, offset, bytes};
    return OK;
}

status shared_map(uint64_t offset, size_t bytes, struct shared_block *block)
{
    return take_kept(false, offset, bytes, block) ? OK : map_block(job.shared_file, offset, bytes, block);
}

status shared_map_from(pid_t owner, int shared_file, uint64_t offset, size_t bytes,
                       struct shared_block *block)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", owner, shared_file);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return fail(MPI_ERR_RMA_SHARED, "cannot open the other job's shared memory, %s: %s", path,
                    strerror(errno));
    status result = map_block(file, offset, bytes, block);
    block->offset = 0; // it means nothing in this job's file
    close(file);
    return result;
}

status private_allocate(size_t bytes, struct shared_block *block)
{
    return take_kept(true, 0, bytes, block) ? OK : map_block(-1, 0, bytes, block);
}

status heap_start(size_t fixed_bytes, void **fixed_part)
{
    struct shared_block front = {0};
    heap.start = whole_pages(sizeof *heap.list) + whole_pages(fixed_bytes);
    TRY(grow_file(heap.start));
    TRY(shared_map(0, heap.start, &front));
    madvise(front.memory, front.bytes, MADV_DONTDUMP);
    heap.list = front.memory;
    *fixed_part = (char *)front.memory + whole_pages(sizeof *heap.list);
    return OK;
}

status shared_allocate(size_t bytes, struct shared_block *block)
{
    if (take_kept(true, heap.start, bytes, block))
        return OK;
    // The kernel would grant any size, and kill a process once the pages were touched.
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    if (bytes > memory)
        return fail(MPI_ERR_NO_MEM, "%zu bytes is more than the %zu that this host has", bytes, memory);
    uint64_t offset = take_range(whole_pages(bytes));
    status error = grow_file(offset + whole_pages(bytes));
    if (!error)
        error = shared_map(offset, bytes, block);
    if (error)
        release_range(offset, whole_pages(bytes));
    return error;
}

void shared_unmap(struct shared_block *block)
{
    keep(block, false);
}

void shared_free(struct shared_block *block)
{
    keep(block, true);
}
