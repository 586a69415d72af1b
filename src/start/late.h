#pragma once

#include "base/status.h"

// Starts a thread that finishes a provisional start (boot/late.h) as soon as all ranks have come, because
// they may need this rank's addresses while the program is away from MPI. A failure there ends the job.
status late_start_begin(void);
