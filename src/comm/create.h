// Communicators for the library's own use, as windows and files need. They have no attributes or topology,
// their handler is MPI_ERRORS_RETURN, and they end with comm_free.
#pragma once

#include "base/status.h"
#include "comm/comm.h"

// Needs no message, but all members call it in the same order as their other constructors on `parent`.
struct comm *comm_duplicate(struct comm *parent);

// As comm_duplicate: some ranks of an intracommunicator, as in group_new_subset, or NULL on a rank that is
// not among them. The ranks that share a new communicator name the same members.
struct comm *comm_subset(struct comm *parent, int size, rank_function *rank_at, const void *subject);

// Never waits. Operations in flight keep the communicator alive.
void comm_free(struct comm *comm);

// ---- For constructors

// A context's highest bits pick its worker. They count up, so that successive children get different ones.
enum { ORDINAL_SHIFT = 56 };
static inline unsigned context_ordinal(uint64_t context)
{
    return (unsigned)(context >> ORDINAL_SHIFT);
}

// As hash_mix, but the result picks the same worker as `seed` does.
static inline uint64_t seed_mix(uint64_t seed, uint64_t value)
{
    return (uint64_t)context_ordinal(seed) << ORDINAL_SHIFT | hash_mix(seed, value) >> (64 - ORDINAL_SHIFT);
}

// The seed of the next child's context: the same on all members of `parent`, and different for each call.
static inline uint64_t comm_next_seed(struct comm *parent)
{
    parent->children++;
    return seed_mix(parent->context + (parent->children << ORDINAL_SHIFT), parent->children);
}

// A seed that no other call gives in any process.
uint64_t comm_unique_seed(void);

// All members pass the same seed. Retains the groups; `remote` is NULL for an intracommunicator.
struct comm *comm_new(struct group *group, struct group *remote, uint64_t seed);

// For a communicator that has not been used yet.
void comm_replace_members(struct comm *comm, struct group *group, struct group *remote, uint64_t seed);

// This process and one other, for two leaders that have no communicator in common.
struct comm *comm_new_pair(process_id other, uint64_t seed);

// Fills in MPI_COMM_WORLD and MPI_COMM_SELF, after boot_start.
void comms_start(void);
