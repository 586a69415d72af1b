// MPI_Session_init must not wait for other ranks, but under another launcher the daemons exist only once all
// have come. So a thread waits for them. If that takes long, `job` is provisional for the time being: it has
// the right id, rank and size, but no daemon or shared file, and every other rank seems to be on another
// host.
#pragma once

#include "base/status.h"

// In place of the first boot_start.
status boot_start_locally(void);

bool boot_is_provisional(void);

// One thread calls these, in this order. Only boot_finish_start changes `job`, and needs the library's lock.
void boot_await_late_ranks(void);
status boot_finish_start(void);
