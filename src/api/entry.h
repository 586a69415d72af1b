// What every binding needs from the core, around the call that does the work.
#pragma once

#include "engine/engine.h"

// A binding tests this one byte on the way in and out. Anything but GATE_OPEN takes a slow path.
enum { GATE_OPEN, GATE_LOCKED, GATE_CLOSED };
INTERNAL _Atomic uint8_t api_gate;

// For a call that needs MPI, while it is not initialised or already finalized: says which.
COLD status api_refuse_closed(void);

// Runs the error handler and returns the code for the program. The handler is that of
// `current_call.error_owner` if set, else of `owner` (a communicator, window, file or session), else the
// default for calls on `kind` that have no usable handle.
COLD int api_raise(status error, struct object *owner, int kind);
