// The jobs that this one has spawned. Each has an mpirun of its own, which is our child: see spawned.h.
#pragma once

#include "mpirun/job/reply.h"
#include "mpirun/plan/plan.h"
#include "mpirun/words.h"

// Spawned jobs get this plan's hosts and variables. A job of adopted ranks has no plan.
void spawn_inherit(const struct launch_plan *job_plan);

// False if the request is malformed.
bool spawn_start(const struct requester *requester, const struct strings *request);

// A spawned job's failure ends this one, unless all ranks have disconnected from it.
void spawn_note_connection(const struct requester *requester, uint32_t job_id, bool is_open);
