// The shared-memory backend: blocking collectives straight through a communicator's segment, either all of a
// call on one host or each host's part of it.
#pragma once

#include "coll/state.h"

// For a blocking call that another backend runs: publishes its signature, so that a rank which waits in the
// segment sees the mismatch.
void shm_publish_signature(const struct collective *call);

// Moves past a call that is persistent or has failed, unless that has been done. Never waits.
void shm_skip(const struct collective *call);

// The first mismatch between this rank's finished calls and the next rank's. With `is_final`, all ranks have
// made their last call.
status shm_audit(struct coll_state *state, bool is_final);

// As shm_audit, but gives each mismatch to check_fail.
void shm_audit_and_fail(struct coll_state *state);

void shm_close(struct coll_state *state);
