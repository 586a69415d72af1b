// Finishes a start that boot/late.h has left provisional. A thread does that as soon as all ranks have come,
// because they may need this rank's addresses while the program is away from MPI.
#pragma once

#include "base/status.h"

// `rest` runs on that thread, with the lock, once `job` is complete. A failure ends the job.
status late_start_begin(status (*rest)(void));

// For a call that needs another process or the launcher. Usually there is nothing to wait for.
void late_start_await(void);
