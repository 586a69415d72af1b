// Which worker serves a communicator.
#pragma once

#include "comm/comm.h"

// How many workers this process should offer, if its threads may all call MPI. After boot_start.
int workers_worth_having(void);

// Moves a new communicator, which has carried no message yet, from the main worker to the one that its
// context picks. All members come to the same one, since each has started MPI. The caller holds every worker.
void comm_choose_worker(struct comm *comm);
