// The daemon's side of boot/deaths.h: the log that its ranks read.
#pragma once

#include "mpirun/host/host.h"

// `data` is process ids. False if the log has them all already.
bool death_log_add(const char *data, size_t bytes);

int death_log_descriptor(void);
