// Makes the tree's TCP connections: a proxy connects to its parent, and then listens for its own children.
#pragma once

#include "net/connection_manager.h"

// `connected` gets the socket of an end that has proved the launch token. A parent listens until it exits,
// since its children may have to connect again.
typedef void wireup_success(int host, int socket), wireup_failure(const char *why);
status wireup_listen(int expected, wireup_success *connected, wireup_failure *failed);
status wireup_connect(int host, const char *parent_address, wireup_success *connected,
                      wireup_failure *failed);

// These three report to the callbacks that wireup_connect was given.
void wireup_reconnect(void);
status wireup_change_parent(const char *parent_address);
void wireup_try_ancestor(const struct tcp_address *ancestor);

const struct tcp_address *wireup_parent(void);

// Where we listen, as text.
void wireup_describe(char address[TCP_ADDRESS_TEXT_BYTES]);

// Fills in the ports that the settings allow.
status wireup_choose_ports(struct connection_manager_options *options);
