// A queue of nonblocking file calls, and a thread that carries them out in order while there are any. The
// thread holds the main worker, except during disk calls and while it waits.
#pragma once

#include "engine/engine.h"

#include <pthread.h>

struct async_call {
    struct list link;
    void (*run)(struct async_call *call);
    struct call origin; // the MPI call that asked for it
};

struct async_queue {
    struct list calls;
    pthread_t thread;
    struct task starter; // queued while starting the thread is put off
    bool busy, started;
};

// If no thread can be started, the call is done before this returns.
void async_add(struct async_queue *queue, struct async_call *call);

// For a call that takes less time than starting a thread. An idle queue starts its thread only at the
// engine's next round, so that a program which waits for the call at once can do it with async_take_back.
void async_add_short(struct async_queue *queue, struct async_call *call);

// Runs the call in the calling thread, if it is first in the queue and the queue's thread has not started.
void async_take_back(struct async_queue *queue, struct async_call *call);

// Waits until all calls are done, and the thread is gone.
void async_finish(struct async_queue *queue);

// Whether the calling thread is a queue's, whose waits must be in the background.
bool async_is_own_thread(void);
