// How `dunlin status` reaches an mpirun: it connects, and reads a description of the job to its end.
// The socket's name is abstract, so it leaves no file; and since any user can reach or take such a name,
// each end checks the other's user.
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

// The user's id, and then mpirun's process id, which is the job's number.
#define STATUS_SOCKET_NAME "dunlin-status-%u-%d"

socklen_t status_address(int job_number, struct sockaddr_un *address);
bool status_peer_is_this_user(int descriptor);
