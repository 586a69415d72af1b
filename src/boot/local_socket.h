// Unix sockets with abstract names, which leave no file. Any user can reach or take such a name, so each end
// checks that the other belongs to the same user.
#pragma once

#include "base/compiler.h"

#include <sys/socket.h>
#include <sys/un.h>

socklen_t local_address(struct sockaddr_un *address, const char *name);
struct ucred local_peer(int socket); // its uid is -1 if the kernel does not tell

// All return -1 and set errno if they fail. A peer that belongs to another user gives EPERM.
int local_listen(const char *name);
int local_connect(const char *name);
int local_accept(int listener, pid_t *peer);
