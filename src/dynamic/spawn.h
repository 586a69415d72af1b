// Spawning a job. The root opens a port and has the launcher start the job, which connects in its MPI_Init.
#pragma once

#include "comm/comm.h"
#include "comm/info.h"

struct spawn {
    int count;
    const char *const *commands;
    char **const *arguments; // or NULL
    const int *sizes;
    struct info *const *hints; // or NULL
    int total;                 // of the sizes
};

// Collective over `comm`. `spawn` and `error` are significant only at the root, but every rank gets
// `spawn->total`, after a failure too. `*inter` stays NULL for programs that do not use MPI.
status spawn_job(struct spawn *spawn, status error, int root, struct comm *comm, struct comm **inter);

// For MPI_Init. `*parent` stays NULL unless the job was spawned.
status spawn_connect_to_parent(struct comm **parent);
