// How two jobs that share no communicator come to share one.
#pragma once

#include "comm/comm.h"

// What MPI_Comm_get_parent gives; NULL once the program has freed it.
INTERNAL struct comm *parent_comm;

// For MPI_Init. Does nothing unless the job was spawned.
status connect_to_parent(void);

// As MPI_Comm_accept. If `result` is a failure at the root, every rank returns it instead.
status accept_on_port(const char *port_name, status result, int root, struct comm *comm, struct comm **inter);

// For the calls that are collective over an intracommunicator, and whose root does the work.
status check_root_of(const struct comm *comm, int root);
