// --record, --replay and --shuffle: stand-ins for the calls whose outcome MPI leaves open.
#pragma once

#include "base/status.h"

// Each puts its stand-ins in front of those in the routes table.
status replay_install(void);
void shuffle_install(void);
