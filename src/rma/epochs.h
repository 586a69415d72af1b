// When a rank may access a window, and when its accesses are complete. Ranks here are valid members.
#pragma once

#include "rma/polling.h"
#include "rma/span.h"

// Finds the epoch of an access to a target whose `epoch` is EPOCH_NONE: a fence's, or MPI_Win_lock_all's.
status epoch_for_access(struct window_member *target, struct rma_span span, enum epoch *epoch);

// For MPI_Win_free: fails if an epoch is open, and completes accesses that no fence has closed.
status epochs_end(struct window *window);

// ---- Active target. `unchecked` is MPI_MODE_NOCHECK, and `last` is MPI_MODE_NOSUCCEED.

status epoch_fence(struct window *window, bool last);
status epoch_post(struct window *window, const struct group *origins, bool unchecked);
status epoch_start(struct window *window, const struct group *targets, bool unchecked);
status epoch_complete(struct window *window);
status epoch_wait(struct window *window);
status epoch_test(struct window *window, bool *over);

// ---- Passive target

status epoch_lock(struct window *window, int rank, enum epoch epoch);
status epoch_unlock(struct window *window, int rank);
status epoch_lock_all(struct window *window, bool unchecked);
status epoch_unlock_all(struct window *window);

enum completion { AT_ORIGIN, AT_TARGET };
status epoch_flush_slowly(struct window *window, int rank, enum completion where);
status epoch_flush_all(struct window *window, enum completion where);

// Orders this rank's loads and stores.
static inline void epoch_sync(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    polling_count_iteration();
}

static inline status epoch_flush(struct window *window, int rank, enum completion where)
{
    struct window_member *target = window->members[rank];
    if (unlikely(!target || !target->direct || !epoch_is_passive(target->epoch)))
        return epoch_flush_slowly(window, rank, where);
    if (!target->settled)
        atomic_thread_fence(memory_order_seq_cst);
    target->settled = false;
    polling_count_iteration();
    return OK;
}
