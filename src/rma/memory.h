// A rank's own part of a window, and its `struct window_control`.
#pragma once

#include "rma/window.h"

// Allocates what the flavor needs, and fills in `own`. Collective for a shared window.
status memory_expose(struct window *window, const struct window_plan *plan, struct exposure *own);

// Safe to call after memory_expose has failed.
void memory_withdraw(struct window *window);
