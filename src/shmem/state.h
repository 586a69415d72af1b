// What the files of this layer share.
//
// Symmetric memory is a few *segments*: the program's static data, and the pieces of a heap that grows.
// An object has the same offset in its segment on every PE.
//
//   PE on this host:  address --> segment->mapped[pe] + offset     a load, store or atomic, with no lock
//   any other PE:     address --> segment->window, at that offset  as MPI_Put and its kin
#pragma once

#include "rma/window.h"
#include "shmem/call_scope.h"

enum { SEGMENTS_MAX = 64, HANDLES_MAX = 1 << 16 };

struct segment {
    char *base;
    size_t bytes;
    char **mapped;         // by PE; NULL for those that share no memory with this one
    struct window *window; // NULL if all do
    uint64_t file_offset;  // in the host's shared file; 0 if the memory is private
};

struct shmem_team {
    struct comm *comm;
    shmem_team_t handle;
    int contexts_wanted, context_count;
};

struct shmem_state {
    // 0 unless the library runs and no profile is taken, so that one comparison guards each quick path.
    _Atomic unsigned quick_pes;
    _Atomic enum shmem_stage { SHMEM_UNUSED, SHMEM_RUNS, SHMEM_FINALIZED } stage;
    bool all_mapped;
    int thread_level;
    struct comm *world, *host;    // of SHMEM_TEAM_WORLD and SHMEM_TEAM_SHARED
    struct shmem_team **teams;    // by handle
    struct shmem_team **contexts; // the team of each, by handle
    atomic_int segment_count;     // only grows
    struct segment segments[SEGMENTS_MAX];
};
INTERNAL struct shmem_state shmem;

// ---- segments.c

// NULL unless all those bytes are symmetric.
static ALWAYS_INLINE const struct segment *segment_of(const volatile void *address, size_t bytes)
{
    const struct segment *end =
        shmem.segments + atomic_load_explicit(&shmem.segment_count, memory_order_acquire);
    for (const struct segment *segment = shmem.segments; segment < end; segment++) {
        size_t offset = (uintptr_t)address - (uintptr_t)segment->base;
        if (offset < segment->bytes)
            return likely(bytes <= segment->bytes - offset) ? segment : NULL;
    }
    return NULL;
}

// As segment_of, but it refuses other addresses. `what` names the argument.
const struct segment *segment_require(const volatile void *address, size_t bytes, const char *what);

// Puts a block in place of what is at that address. Only a shared block keeps its contents.
bool block_move(struct shared_block *block, void *address);

// Collective. Gives the base of zeroed memory, or NULL on all PEs if one lacks it.
char *segment_add_heap(size_t bytes, size_t alignment);

// Collective: makes a segment of memory that exists. `block` is the shared block behind it, or is zeroed.
void segment_add(char *base, size_t bytes, const struct shared_block *block, const char *name);

// Collective. The memory stays, since programs read their results after shmem_finalize.
void segments_close(void);

// ---- static_data.c

void static_data_start(void);

// Whether these bytes are among the program's constants, which are the same on every PE.
bool static_data_is_constant(const void *address, size_t bytes);

// ---- heap.c

// A limit of 0 lets the heap grow until the host's memory is used up. Both are collective.
void heap_open(size_t limit);
void heap_close(void);

// ---- teams.c

void teams_start(void);
void teams_close(void);

// NULL for SHMEM_TEAM_INVALID. Any other invalid handle ends the job.
struct shmem_team *team_of(shmem_team_t handle);
struct shmem_team *team_of_context(shmem_ctx_t context); // never NULL
struct comm *comm_of_participants(const struct participants *who);

static inline int world_pe(const struct comm *comm, int pe)
{
    return process_rank(group_process(comm->group, pe));
}

// ---- access.c

// The product of the two. An absurd count ends the job.
size_t bytes_of(size_t count, size_t bytes_each);

// The datatype for elements that lie `stride` elements apart. The caller frees it with object_drop_handle.
struct datatype *strided_type(size_t size, ptrdiff_t stride);

// Call this inside the core. It waits for the fetched value, unless `old` is NULL.
void atomic_apply(const void *dest, size_t size, int op, const void *operands, void *old, int pe);

// ---- remote.c

void complete_accesses(void);

// Whether all unfinished accesses will have taken effect when an atomic that is sent now reaches that PE.
bool accesses_precede_atomics_at(int pe);

// ---- waits.c

// How many of a PE's threads wait for a store to its memory. It is symmetric, so that writers see it.
INTERNAL atomic_int *watchers;

// As engine_wait, for a wait that another PE's store ends.
void await_store(const struct wait *wait);
