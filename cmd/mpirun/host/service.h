// The daemon's side of boot/protocol.h: it admits ranks to the job, and passes on what they say.
#pragma once

#include "mpirun/host/daemon.h"

// Returns the name of the socket.
const char *service_listen(void);

// Describes the job for the ranks, once `host` is filled in.
void service_open(bool crowded);

const void *service_board_slot(const struct rank *rank);

// Handles all that the rank has said so far.
void service_drain(struct rank *rank);

void service_release(const struct packet *release);
void service_reply(const struct packet *reply);
