// TCP sockets of either address family: nonblocking, close-on-exec, with TCP_NODELAY and the keepalives of
// silence.h. The limit on descriptors is raised when needed. A failure to make one is -1 with errno set.
#pragma once

#include "net/address.h"

// Connecting ends in ETIMEDOUT after 7 s without an answer, so that the caller can retry sooner than TCP
// would.
int socket_connect(const struct ip_address *address, uint16_t port);
int socket_accept(int listener);

// Listens on every address. A first port of 0 is any port, and a count of 0 is all from the first.
status socket_listen(int first_port, int port_count, int *listener, uint16_t *port);

// Opens another listener on the same port, since the kernel limits each one's queue to socket_queue_length.
int socket_listen_again(int listener, uint16_t port);
int socket_queue_length(void);

// As strerror, with advice if descriptors ran out. The text lasts until the next call.
const char *socket_error_text(int error);

void socket_set(int socket, int level, int option, int value);

// The interface that has a connected socket's own address, or that address if none has it any longer.
struct interface_name {
    char text[ADDRESS_TEXT_BYTES];
};
struct interface_name socket_interface(int socket);
