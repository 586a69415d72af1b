// The port to which proxies connect back. It is open only until the last of them has.
#pragma once

#include "net/switchboard.h"

// A proxy goes by its host's number, and whoever listens by this.
#define LISTENER_IDENTITY UINT32_MAX

// `arrived` gets the sockets of those that have proved the job's secret.
status listener_open(int expected, void (*arrived)(int host, int socket), void (*failed)(const char *why));

void listener_describe(char contact[CONTACT_TEXT_BYTES]);
void listener_close(void);

// Fills in the ports that the settings allow.
status listener_choose_ports(struct switchboard_options *options);
