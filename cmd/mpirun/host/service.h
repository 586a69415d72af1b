// The daemon's side of boot/protocol.h: it admits ranks to the job, and passes on what they say.
#pragma once

#include "mpirun/host/host.h"

// Returns the name of the socket.
const char *service_listen(void);

// Adopted ranks connect to a socket that is listening already, and wait there for the launch.
void service_listen_on(int socket);
void service_admit_waiting(void);

// Under a debugger, ranks wait in MPI_Init until this is called.
void service_release_held(void);

// Ranks that are inside MPI exit by themselves, so that their launcher sees the job's exit status.
void service_dismiss_clients(int exit_status);
void service_kill_clients(void);

// Handles all the notes that the rank has sent so far.
void service_drain(struct rank *rank);

void service_take_page(const struct tree_packet *page);
void service_reply(const struct tree_packet *reply);
