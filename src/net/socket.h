// TCP sockets of either address family. They are nonblocking and close-on-exec, and the limit on
// descriptors is raised when it is in the way. A function that returns a socket returns -1 with errno set.
#pragma once

#include "net/contact.h"

// Until socket_settle, data that goes unacknowledged for the silence fails a socket too.
int socket_connect(const struct ip_address *address, uint16_t port, int silence_seconds);
int socket_accept(int listener);

// From now on the other end may leave data unread for any time.
void socket_settle(int socket);

// Listens on every address. A first port of 0 is any port, and a count of 0 is all from the first.
status socket_listen(int first_port, int port_count, int silence_seconds, int *listener, uint16_t *port);

// Another queue for the same port, since the kernel bounds each by socket_queue_length.
int socket_listen_again(int listener, uint16_t port, int silence_seconds);
int socket_queue_length(void);

// As strerror, with advice where descriptors ran out. It lasts until the next call.
const char *socket_error_text(int error);

void socket_set(int socket, int level, int option, int value);
