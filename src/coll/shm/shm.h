// Blocking collectives straight through shared memory: all of a call on one host, or each host's part of it.
#pragma once

#include "coll/history.h"

// False if the call must go by a schedule instead; that is then so on every rank that agrees about the call.
bool coll_shm_try(struct collective *call, status *result);

// Whether coll_shm_try might read or write the call's data, which must then be the host's: see mirror.h.
bool coll_shm_touches_data(const struct collective *call);

// After a call that went by a schedule and succeeded. A communicator gets its shared memory here, once it has
// had a few collectives, so that one which is hardly used costs none.
void coll_shm_after_schedule(const struct collective *call);

// If the collective with this tag is waiting here, it will return the failure that the caller records for it.
bool coll_shm_fail_waiting_call(const struct history *history, int tag);

// Keeps a disagreement that has come out from being found again, and failing a later call.
void coll_shm_note_failure(const struct history *history, int tag);

// As coll_check_leftovers, for disagreements that no rank had cause to notice.
status coll_shm_check_leftovers(void);
