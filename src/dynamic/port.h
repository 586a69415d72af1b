// Ports, through which two groups that share no communicator get an intercommunicator.
#pragma once

#include "comm/comm.h"

packet_handler port_on_packet;

status port_open(char name[MPI_MAX_PORT_NAME]);
status port_close(const char *name);

// Both are collective over `comm`; the name is significant only at the root. With 0 seconds, a client waits
// for ever. If `only_client` is not 0, that process's death ends port_accept.
status port_accept(const char *name, process_id only_client, int root, struct comm *comm,
                   struct comm **inter);
status port_connect(const char *name, int64_t seconds, int root, struct comm *comm, struct comm **inter);

// Connects this process to the one at the other end of the program's socket.
status port_join(int socket, struct comm **inter);
