// Watching a running job: it connects the watchdog of hangs/ to the daemons, and keeps --timeout.
#pragma once

#include "mpirun/plan/plan.h"
#include "mpirun/protocol/packet.h"

// The clock of --timeout runs from the start, and the watchdog once the ranks are launched.
void watch_set_timeout(int seconds);
void watch_start(int host_count, int rank_count, const char *program);

// The job goes on without a host that had this many ranks.
void watch_lose_host(int rank_count);

void watch_take_reply(const struct tree_packet *reply);
