// Blocking collectives among the ranks of one host, straight through shared memory.
#pragma once

#include "coll/collective.h"

// False if the call must go by a schedule instead; that is then so on every rank that agrees about the call.
bool coll_shm_try(struct collective *call, status *result);

// As coll_check_leftovers, for disagreements that no rank had cause to notice.
status coll_shm_check_leftovers(void);
