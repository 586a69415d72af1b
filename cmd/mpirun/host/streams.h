// The ranks' standard streams, as their daemon sees them.
#pragma once

#include "mpirun/host/host.h"

// `closed` runs when the last output stream has reached its end.
void streams_init(struct trigger *closed);

// Gives the rank's ends of its three streams; false and errno if it cannot. Either way, streams_hand_over
// closes our copies of them.
bool streams_open(const struct rank *rank, int ends[3]);
void streams_hand_over(const int ends[3]);

bool streams_are_open(void);

// Gives the ranks' terminals the size that output_terminal_size found.
void streams_resize(int32_t size);

// `pause` is a set of streams, as in PACKET_PAUSE. Ranks block once those pipes are full.
void streams_pause(int32_t pause);

// Sends what the rank has written so far, paused or not.
void streams_drain(const struct rank *rank);

// Sends what is left of all output.
void streams_close(void);
