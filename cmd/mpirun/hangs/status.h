// How `dunlin status` reaches an mpirun: it connects, and reads a description of the job to its end.
#pragma once

#include "boot/local_socket.h"

// The user's id, and then mpirun's process id, which is the job's number.
#define STATUS_SOCKET_NAME "dunlin-status-%u-%d"

socklen_t status_address(int job_number, struct sockaddr_un *address);
