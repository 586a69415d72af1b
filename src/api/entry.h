// What every binding needs from the core, around the call that does the work.
#pragma once

#include "comm/errhandler.h"
#include "engine/engine.h"
#include "engine/gate.h"

// For a call that needs MPI, while it is not initialised or already finalized: says which.
COLD status api_refuse_closed(void);

// Runs the error handler and returns the code for the program. The handler is that of
// `current_call.error_owner` if set, else of `owner` (a communicator, window, file or session), else the
// default for calls on `kind` that have no usable handle.
COLD int api_raise(status error, struct object *owner, int kind);

// For a call that is given the handler for its new object of this kind: if the call failed and the handler is
// usable, api_raise uses it. Returns `result`.
status raise_through(struct errhandler *handler, enum object_kind kind, status result);
