// This host's part of the barrier over the job: the other side of job/barrier.h.
#pragma once

#include "mpirun/host/host.h"

// NOTE_ARRIVE and PACKET_RELEASE.
void arrivals_take(struct rank *rank, const struct note *note);
void arrivals_release(const struct tree_packet *release);

// The barrier no longer waits for a rank that has died. Once the survivors know of the death, call
// arrivals_pass_if_full.
void arrivals_lose(const struct rank *rank);
void arrivals_pass_if_full(void);
