// Finds the profile buffer's row for a call site, a partner or a communicator, and adds it on first use.
#pragma once

#include "boot/profile_buffer.h"
#include "comm/comm.h"

// Of the call that this thread is in.
uint16_t site_row(void);

// At the end of a call that took this long.
void sample_stack(uint16_t site, int64_t time);

// 0 unless `rank` names a peer on the communicator, which may be NULL.
uint16_t partner_row(const struct comm *comm, int rank);

uint16_t team_row(const struct comm *comm);
