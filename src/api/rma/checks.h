// Argument checks that the window calls share.
#pragma once

#include "rma/window.h"

// MPI_PROC_NULL passes.
static inline status check_window_rank(const struct window *window, int rank)
{
    if (likely((unsigned)rank < (unsigned)window->size) || rank == MPI_PROC_NULL)
        return OK;
    return fail(MPI_ERR_RANK, "rank %d is not among the ranks 0 to %d of %s", rank, window->size - 1,
                window_label(window));
}
