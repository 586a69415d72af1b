// A thread that carries out nonblocking file calls, in order. It exists only while it has work.
// Like any thread in the library it holds the engine's lock, except at the disk and while it waits.
#pragma once

#include "engine/engine.h"

#include <pthread.h>

struct chore {
    struct list link;
    void (*run)(struct chore *chore);
    struct call call; // that asked for it
};

struct worker {
    struct list chores;
    pthread_t thread;
    bool busy, started;
};

// If no thread can be started, the chore is done before this returns.
void worker_add(struct worker *worker, struct chore *chore);

// Waits until all chores are done, and the thread is gone.
void worker_finish(struct worker *worker);

// Whether the calling thread is a worker, whose waits must be in the background.
bool worker_is_current(void);
