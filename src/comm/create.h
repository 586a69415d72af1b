// Communicators for the library's own use, as windows and files need. They have no attributes or topology,
// their handler is MPI_ERRORS_RETURN, and they end with comm_free.
#pragma once

#include "base/status.h"
#include "comm/comm.h"

// Needs no message, but all members call it in the same order as their other constructors on `parent`.
struct comm *comm_duplicate(struct comm *parent);

// As comm_duplicate: the members on this rank's host, in the parent's order. For intracommunicators.
struct comm *comm_on_this_host(struct comm *parent);

// As comm_duplicate: the listed ranks of an intracommunicator, or NULL on a rank that is not listed. The
// ranks that share a new communicator pass the same list.
struct comm *comm_subset(struct comm *parent, const int *ranks, int count);

// Never waits. Operations in flight keep the communicator alive.
void comm_free(struct comm *comm);
