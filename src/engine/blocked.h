// What a blocked rank publishes in the wait-state table, so that the launcher can prove a deadlock and
// explain it. Only slow paths call these functions. They publish a sum over all workers, and other threads
// may run while they take the workers' locks.
#pragma once

#include "engine/engine.h"
#include "engine/wait_table.h"

void blocked_start(void);

// Publishes the wait, once it has lasted 50 ms. Call it before each sleep, with all workers held, after a
// whole poll in which nothing happened and a fresh check of `is_over`.
void blocked_tick(const struct wait *wait);

// Withdraws what blocked_tick published for this thread, after its wait has seen activity or has ended.
void blocked_resume(void);

// Call now and then while test or probe calls find nothing. `what` may be NULL.
void blocked_polling(const struct wait *what);

// Publishes a wait that never sleeps, and so never calls blocked_tick, because it keeps serving other ranks'
// window accesses. `published` is state that the wait keeps, 0 at first.
void blocked_serve(const struct wait *wait, int64_t *published);

// How often the launcher has seen the job stand still while a rank had `standstills_wanted`.
unsigned blocked_job_standstills(enum standstill kind);

// Adds the times that this rank has stood still where the launcher cannot tell.
unsigned blocked_standstills(enum standstill kind);

// A loop that polls a remote window sends packets without making progress. So src/rma counts its packets
// apart, and reports real progress in `changes`.
struct blocked_windows {
    uint64_t packets_received, changes;
    bool was_asked; // a packet from an origin has come
};
INTERNAL struct blocked_windows blocked_windows;

// Conditions under which a blocked wait is no proof of deadlock. Each module sets those that it causes.
struct blocked_context {
    bool threads_may_call;         // MPI_THREAD_MULTIPLE was granted
    bool knows_other_job;          // by spawn, connect, accept or join
    atomic_bool calls_overlap;     // threads have been seen to wait at once, whatever was granted
    atomic_int own_threads;        // running threads that the library started
    int disk_calls;                // in progress now, outside the engine's lock
    atomic_int standstills_wanted; // as by flow control that holds a sender back
};
INTERNAL struct blocked_context blocked_context;

// Something that a layer holds, and that may explain a hang, such as messages that were never received.
struct backlog {
    struct list link;
    void (*describe)(FILE *out); // writes lines for `near_misses` in struct rank_record
};

// The caller holds the main worker. Adding the same backlog again does nothing.
void blocked_add_backlog(struct backlog *backlog);
