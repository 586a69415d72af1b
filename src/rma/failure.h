// A window that has lost a member. The dead rank may have held a lock
// or been halfway through an update, so the whole window fails, on every rank: it sends and serves no packet,
// its waits end, and its synchronising calls return the failure. It can still be freed.
#pragma once

#include "rma/window.h"

COLD void window_interrupt(struct window *window);

// Frees the window in any epoch, without waiting for other members: some may have failed to create it.
status window_free_failed(struct window *window);
