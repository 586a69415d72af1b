// The port to which proxies connect back. It is open only until the last of them has.
#pragma once

#include "net/connection_manager.h"

// A proxy's identity is its host's number, and its parent's is this.
#define LISTENER_IDENTITY UINT32_MAX

// `arrived` gets the sockets of those that have proved the launch token.
status listener_open(int expected, void (*arrived)(int host, int socket), void (*failed)(const char *why));

void listener_describe(char address[TCP_ADDRESS_TEXT_BYTES]);
void listener_close(void);

// Fills in the ports that the settings allow.
status listener_choose_ports(struct connection_manager_options *options);
