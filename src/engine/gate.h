// Whether MPI calls may enter the core.
#pragma once

#include "base/compiler.h"

// GATE_RECORDED is open, but makes hot calls go through api/routes.h too.
enum { GATE_OPEN, GATE_RECORDED, GATE_CLOSED };
INTERNAL _Atomic uint8_t api_gate;

// Where the program is between MPI_Init and MPI_Finalize.
enum world_stage { WORLD_UNUSED, WORLD_IN_USE, WORLD_FINALIZED };
INTERNAL _Atomic enum world_stage world_stage;

// The gate is closed, and the process may exit, while neither the world model nor a session is in use.
void gate_set_in_use(bool in_use);
