// Finding a communicator without a handle, among those of the workers that the caller holds. Both functions
// take time linear in the number of communicators.
#pragma once

#include "comm/comm.h"

// The next live communicator, the library's own included. NULL gives the first, and follows the last.
struct comm *comm_after(const struct comm *comm);

// NULL if this process has none with that context.
struct comm *comm_with_context(uint64_t context);
