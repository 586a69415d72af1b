// The mpiruns of spawned jobs that are still running. They get this job's signals, and end with it.
#pragma once

#include "base/list.h"
#include "mpirun/process.h"

struct child {
    struct list link;
    struct process mpirun;
    int socket; // see spawned.h
};

extern struct list children;

void children_signal(int number);
void children_end(void);
