// The calls that open, close and flush a window's epochs.
#include "rma/epochs.h"
#include "api/calls.h"
#include "api/rma/checks.h"

static status check_assertion(int assertion)
{
    int known =
        MPI_MODE_NOCHECK | MPI_MODE_NOPRECEDE | MPI_MODE_NOPUT | MPI_MODE_NOSTORE | MPI_MODE_NOSUCCEED;
    if (assertion & ~known)
        return fail(MPI_ERR_ASSERT, "the assertion holds bits that are no MPI_MODE_ of windows");
    return OK;
}

status api_win_fence(int assertion, struct window *win)
{
    TRY(check_assertion(assertion));
    return epoch_fence(win, assertion & MPI_MODE_NOSUCCEED);
}

status api_win_post(struct group *group, int assertion, struct window *win)
{
    TRY(check_assertion(assertion));
    return epoch_post(win, group, assertion & MPI_MODE_NOCHECK);
}

status api_win_start(struct group *group, int assertion, struct window *win)
{
    TRY(check_assertion(assertion));
    return epoch_start(win, group, assertion & MPI_MODE_NOCHECK);
}

status api_win_complete(struct window *win)
{
    return epoch_complete(win);
}

status api_win_wait(struct window *win)
{
    return epoch_wait(win);
}

status api_win_test(struct window *win, bool *flag)
{
    return epoch_test(win, flag);
}

status api_win_lock(int lock_type, int rank, int assertion, struct window *win)
{
    if (lock_type != MPI_LOCK_EXCLUSIVE && lock_type != MPI_LOCK_SHARED)
        return fail(MPI_ERR_LOCKTYPE, "the lock type is neither MPI_LOCK_EXCLUSIVE nor MPI_LOCK_SHARED");
    TRY(check_assertion(assertion));
    TRY(check_window_rank(win, rank));
    if (rank == MPI_PROC_NULL)
        return OK;
    enum epoch epoch = lock_type == MPI_LOCK_EXCLUSIVE ? EPOCH_EXCLUSIVE : EPOCH_SHARED;
    return epoch_lock(win, rank, assertion & MPI_MODE_NOCHECK ? EPOCH_UNCHECKED : epoch);
}

status api_win_unlock(int rank, struct window *win)
{
    TRY(check_window_rank(win, rank));
    return rank == MPI_PROC_NULL ? OK : epoch_unlock(win, rank);
}

status api_win_lock_all(int assertion, struct window *win)
{
    TRY(check_assertion(assertion));
    return epoch_lock_all(win, assertion & MPI_MODE_NOCHECK);
}

status api_win_unlock_all(struct window *win)
{
    return epoch_unlock_all(win);
}

static inline status flush(struct window *window, int rank, enum completion where)
{
    TRY(check_window_rank(window, rank));
    return rank == MPI_PROC_NULL ? OK : epoch_flush(window, rank, where);
}

status api_win_flush(int rank, struct window *win)
{
    return flush(win, rank, AT_TARGET);
}

status api_win_flush_local(int rank, struct window *win)
{
    return flush(win, rank, AT_ORIGIN);
}

status api_win_flush_all(struct window *win)
{
    return epoch_flush_all(win, AT_TARGET);
}

status api_win_flush_local_all(struct window *win)
{
    return epoch_flush_all(win, AT_ORIGIN);
}

// Programs that share memory use this as a memory barrier, often with no epoch.
status api_win_sync(struct window *win)
{
    polling_note_sync(win);
    epoch_sync();
    return OK;
}
