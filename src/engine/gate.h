// Whether MPI calls may enter the core, and whether they must take its lock.
#pragma once

#include "base/compiler.h"

// A binding tests this one byte on the way in and out. Anything but GATE_OPEN takes a slow path.
// GATE_RECORDED only keeps the hot calls from going round api/routes.h.
enum { GATE_OPEN, GATE_RECORDED, GATE_LOCKED, GATE_CLOSED };
INTERNAL _Atomic uint8_t api_gate;

// Makes the engine's lock real and has every binding take it, for good. For MPI_THREAD_MULTIPLE, and for
// whatever starts a thread of the library's own. The caller is inside an MPI call, and holds the lock after.
void threads_enable(void);

// The program's one use of MPI_Init and MPI_Finalize.
enum world_stage { WORLD_UNUSED, WORLD_IN_USE, WORLD_FINALIZED };
INTERNAL _Atomic enum world_stage world_stage;

// The gate is closed, and the process may exit, while neither the world model nor a session is in use.
void gate_set_in_use(bool in_use);
