// MPICH 4.0 over UCX can deadlock in MPI_Finalize, under any launcher. Each rank flushes its connections and
// then blocks in PMI's barrier. Over TCP a flush needs an answer, which a rank in the barrier never gives.
//
// The barrier is there only to keep connections open until every rank has called MPI_Finalize. So the daemons
// look at their ranks' stacks, and skip the barrier once all ranks have. The stuck flush then ends when its
// peer closes the connection.
#pragma once

#include "mpirun/host/host.h"

// Whether the MPI of a rank that has joined by PMI-1 has that fault.
bool finalizing_may_deadlock(const struct rank *rank);

// Whether this host's ranks are all in MPI_Finalize, or past it, in that round of programs.
bool finalizing_is_reached(int round);
