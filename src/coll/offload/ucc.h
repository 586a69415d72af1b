// The offload backend: blocking collectives through UCC, for networks that can take them over. UCC is loaded
// by the first of them.
#pragma once

#include "coll/state.h"

void offload_close(struct coll_state *state);
