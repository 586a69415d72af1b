// Making memory symmetric: mapped by the PEs of its host, and exposed in a window to the others.
#include "base/memory.h"
#include "coll/coll.h"
#include "rma/epochs.h"
#include "shmem/state.h"

#include <sys/mman.h>

static void map_neighbours(struct segment *segment, const struct shared_block *block)
{
    struct comm *host = shmem.host;
    SCOPED uint64_t *offsets = allocate_zeroed((size_t)host->size, sizeof *offsets);
    must(coll_allgather(&block->offset, sizeof *offsets, offsets, host));
    segment->mapped = allocate_zeroed((size_t)job.size, sizeof *segment->mapped);
    for (int i = 0; i < host->size; i++) {
        struct shared_block theirs = {0};
        if (i != host->rank)
            must(shared_map(offsets[i], block->bytes, &theirs));
        if (theirs.memory)
            madvise(theirs.memory, theirs.bytes, MADV_DONTDUMP);
        segment->mapped[world_pe(host, i)] = theirs.memory ? theirs.memory : segment->base;
    }
}

void segment_add(char *base, size_t bytes, const struct shared_block *block, const char *name)
{
    struct segment *segment = &shmem.segments[shmem.segment_count];
    *segment = (struct segment){.base = base, .bytes = bytes, .file_offset = block->offset};
    map_neighbours(segment, block);
    if (!shmem.all_mapped) {
        struct window_plan plan = {
            .flavor = MPI_WIN_FLAVOR_CREATE, .base = base, .size = (int64_t)bytes, .unit = 1};
        must(window_new(&plan, shmem.world, &segment->window));
        window_set_name(segment->window, name);
        segment->window->has_flags = true;
        must(epoch_lock_all(segment->window, true));
    }
    shmem.segment_count++;
}

// This maps anew and avoids mremap, which UCX hooks and whose last argument it loses. UCX's cache of
// registered memory also has to see the change.
bool block_move(struct shared_block *block, void *address)
{
    int flags = MAP_FIXED | (block->offset ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS);
    if (mmap(address, block->bytes, PROT_READ | PROT_WRITE, flags, block->offset ? job.shared_file : -1,
             (off_t)block->offset) != address)
        return false;
    munmap(block->memory, block->bytes);
    block->memory = address;
    return true;
}

// Moves a fresh block to an address that is a multiple of `alignment`.
static status align_block(struct shared_block *block, size_t alignment)
{
    size_t span = block->bytes + alignment;
    char *room = mmap(NULL, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return MPI_ERR_NO_MEM;
    char *aligned = room + -(uintptr_t)room % alignment;
    if (!block_move(block, aligned)) {
        munmap(room, span);
        return MPI_ERR_NO_MEM;
    }
    if (aligned > room)
        munmap(room, (size_t)(aligned - room));
    munmap(aligned + block->bytes, (size_t)(room + alignment - aligned));
    return OK;
}

char *segment_add_heap(size_t bytes, size_t alignment)
{
    struct shared_block block = {0};
    int32_t has_failed = shmem.segment_count == SEGMENTS_MAX ||
                         (shmem.host->size > 1 ? shared_allocate : private_allocate)(bytes, &block) ||
                         align_block(&block, alignment);
    must(coll_allreduce(&has_failed, 1, TYPE_INT32_T, OP_MAX, shmem.world));
    if (!has_failed)
        segment_add(block.memory, bytes, &block, "of the symmetric heap");
    else if (block.memory)
        shared_free(&block);
    return block.memory;
}

void segments_close(void)
{
    for (int i = 0; i < shmem.segment_count && !shmem.all_mapped; i++) {
        must(epoch_unlock_all(shmem.segments[i].window));
        must(window_free(shmem.segments[i].window));
    }
}

const struct segment *segment_require(const volatile void *address, size_t bytes, const char *what)
{
    const struct segment *segment = segment_of(address, bytes);
    if (!segment && segment_of(address, 1))
        refuse("the %zu bytes of %s, at %p, run past the end of symmetric memory", bytes, what,
               (const void *)address);
    if (!segment)
        refuse("%s, %p, is not a symmetric address: it must come from shmem_malloc, or be in a global or "
               "static variable of the main program",
               what, (const void *)address);
    return segment;
}

int dunlin_shmem_pe_accessible(struct entry entry, int pe)
{
    require_running(entry);
    return pe >= 0 && pe < job.size;
}

int dunlin_shmem_addr_accessible(struct entry entry, const void *address, int pe)
{
    return dunlin_shmem_pe_accessible(entry, pe) && segment_of(address, 1);
}

void *dunlin_shmem_ptr(struct entry entry, shmem_team_t handle, const void *address, int pe)
{
    ENTER(entry);
    const struct shmem_team *team = team_of(handle);
    const struct segment *segment = segment_of(address, 1);
    char *mapped = team && segment && pe >= 0 && pe < team->comm->size
                       ? segment->mapped[world_pe(team->comm, pe)]
                       : NULL;
    return mapped ? mapped + ((const char *)address - segment->base) : NULL;
}
