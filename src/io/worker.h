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
    struct task starter; // queued while the thread is put off
    bool busy, started;
};

// If no thread can be started, the chore is done before this returns.
void worker_add(struct worker *worker, struct chore *chore);

// For a chore that takes less time than starting a thread. An idle worker starts only at the engine's next
// round, so that a program which waits for the chore at once can do it with worker_take_back.
void worker_add_short(struct worker *worker, struct chore *chore);

// Does the chore here and now, unless the worker has started.
void worker_take_back(struct worker *worker, struct chore *chore);

// Waits until all chores are done, and the thread is gone.
void worker_finish(struct worker *worker);

// Whether the calling thread is a worker, whose waits must be in the background.
bool worker_is_current(void);
