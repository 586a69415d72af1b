// Going on when a rank of this host has died, wherever it was in its writing.
#pragma once

#include "transport/peer.h"

// Stops delivering that process's packets. The process may be of any host.
COLD void shm_handle_death(struct endpoint *endpoint, process_id process);

// For an endpoint that is opened after a death.
COLD void shm_repair_inbox(struct shm_endpoint *shm);
