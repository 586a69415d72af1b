// The port to which relays connect back. It is open only until the last of them has.
#pragma once

#include "net/switchboard.h"

// A relay goes by its host's number, and whoever listens by this.
#define GATE_IDENTITY UINT32_MAX

// `arrived` gets the sockets of those that have proved the job's secret.
status gate_open(int expected, void (*arrived)(int host, int socket), void (*failed)(const char *why));

void gate_describe(char contact[CONTACT_TEXT_BYTES]);
void gate_close(void);

// Fills in the ports that the settings allow.
status gate_choose_ports(struct switchboard_options *options);
