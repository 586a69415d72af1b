// Going on when a rank of this host has died, wherever it was in its writing.
#pragma once

#include "transport/peer.h"

// Nothing more of that process's is delivered. It need not be of this host.
COLD void shm_handle_death(struct endpoint *endpoint, process_id process);

// For an endpoint that is opened after a death.
COLD void shm_repair_inbox(struct shm_endpoint *shm);
