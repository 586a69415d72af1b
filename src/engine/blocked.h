// What a rank that cannot go on publishes, so that the launcher can prove a deadlock and explain it.
// Only slow paths come here. What they publish is a sum over all workers, so they let other threads in while
// they take those.
#pragma once

#include "engine/engine.h"
#include "engine/wait_table.h"

void blocked_start(void);

// With all workers held, before each sleep of a wait, after a whole poll in which nothing happened and a
// fresh look at `is_over`.
void blocked_tick(const struct wait *wait);

// A wait of this thread's that ticked has seen activity, or has ended.
void blocked_resume(void);

// Now and then while test or probe calls find nothing. `what` may be NULL.
void blocked_polling(const struct wait *what);

// In a wait that serving a window keeps from ticking. `published` is the wait's own, and 0 at first.
void blocked_serve(const struct wait *wait, int64_t *published);

// How often the job has been seen to stand still while a rank held a sender back.
unsigned blocked_standstills(enum standstill kind);

// A loop that polls a remote window makes packets without making progress. So windows say for themselves
// what is progress.
struct blocked_windows {
    uint64_t packets_received, changes;
    bool was_asked; // a packet from an origin has come
};
INTERNAL struct blocked_windows blocked_windows;

// Reasons why a wait proves less. Whoever brings one about says so here.
struct blocked_context {
    bool threads_may_call;     // MPI_THREAD_MULTIPLE was granted
    bool knows_other_job;      // by spawn, connect, accept or join
    atomic_bool calls_overlap; // threads have been seen to wait at once, whatever was granted
    atomic_int own_threads;    // running threads that the library started
    int disk_calls;            // that threads are in now, without the lock
    atomic_int senders_held;   // by this rank's flow control
};
INTERNAL struct blocked_context blocked_context;

// Something that a layer holds, and that may explain a hang, such as messages that were never received.
struct backlog {
    struct list link;
    void (*describe)(FILE *out); // writes lines for `near_misses` in struct rank_record
};

// The caller holds the main worker. Adding one again does nothing.
void blocked_add_backlog(struct backlog *backlog);
