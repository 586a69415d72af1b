// Which worker serves a communicator.
#pragma once

#include "comm/comm.h"

// How many workers this process should have, if its threads may all call MPI. Call after boot_start.
int workers_worth_having(void);

// Moves a new communicator, which has carried no message yet, from the main worker to the one that its
// context picks. All members pick the same worker, since each has started MPI and published its limit. The
// caller holds every worker.
void comm_choose_worker(struct comm *comm);
