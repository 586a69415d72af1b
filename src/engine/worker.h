// Workers: the library's state, divided so that threads on different communicators share nothing.
//
//   communicator --> worker --+-- lock
//   request ---------^        +-- sources, tasks, timers, request pool    engine/
//                             +-- endpoint: peers, rings                  transport/
//                             +-- matcher: queues, credit                 p2p/
//
// The main worker also has the network, windows, files, and all objects that belong to no communicator.
// A message or collective call holds the worker of its communicator, a call on requests holds theirs, and
// other calls hold the main worker or all. Locks are taken in the order of the workers' numbers.
//
// A process has one worker, and its lock is not real, until threads need more.
#pragma once

#include "base/list.h"
#include "base/object.h"

#include <pthread.h>
#include <stdatomic.h>

// Work that runs after polling, with no transport on the stack. It may call the program's code, but does
// not wait.
struct task {
    struct list link;
    void (*run)(struct task *task);
    struct worker *worker; // NULL stands for the main worker
    bool on_any_thread;    // it never calls the program's code, so the progress thread may run it
    bool queued;
    int64_t due; // for engine_queue_at
};

// Totals of packets queued and of packets wholly received. When the whole job's are equal, no packet is on
// its way. An access that the network makes by itself counts as sent, and as received when it ends.
struct traffic {
    uint64_t packets_sent, packets_received;
    uint64_t messages_consumed; // unexpected ones that have since been received
    struct traffic_to {
        uint64_t packets;
        int rank; // in this job
        const struct traffic_to *next;
    } const *destinations;
};

struct worker {
    _Alignas(2 * CACHE_LINE) struct list sources;
    struct list tasks;
    struct list timers; // soonest first
    worker_set self;
    unsigned rounds;
    int64_t attended_at;
    uint64_t activity;     // grows whenever a poll or task does anything
    uint64_t eager_rounds; // grows while a thread polls it, so that sleepers can leave that to the thread
    uint64_t waits;        // how many have begun
    int waiting_threads;   // of the program's

    struct traffic traffic;

    struct pool requests;
    struct {
        struct task sweep;
        struct request **requests;
        size_t count, capacity;
    } abandoned; // complete, and yet to be destroyed

    struct endpoint *endpoint;
    struct matcher *matcher;

    pthread_mutex_t lock;
    atomic_int contenders;
};

INTERNAL struct worker workers[WORKERS_MAX];
#define main_worker (&workers[0])

// It only grows, and only while all workers are held.
INTERNAL _Atomic worker_set workers_in_use;

// The first makes a worker ready for sources, and the second puts it in use. The caller holds every worker,
// and holds this one too afterwards.
void worker_prepare(struct worker *worker);
void worker_start(struct worker *worker);

// The first of a set that is not empty.
static inline struct worker *worker_in(worker_set set)
{
    return &workers[__builtin_ctz(set)];
}

static inline struct worker *worker_after(const struct worker *worker, worker_set set)
{
    set &= (worker_set) - (2 * worker->self);
    return set ? worker_in(set) : NULL;
}

// NOLINTBEGIN(bugprone-macro-parentheses): `worker` is declared here
#define each_worker(worker, set)                                                                             \
    for (struct worker *worker = (set) ? worker_in(set) : NULL; worker; worker = worker_after(worker, set))
// NOLINTEND(bugprone-macro-parentheses)

// The MPI call that this thread is in, set by its binding.
struct call {
    const char *name;
    void *return_address;       // not set by a hot call that finds the gate open
    struct object *error_owner; // see request_finish
    worker_set workers;         // that it holds, of those in use
};
INTERNAL THREAD_LOCAL struct call current_call;

static inline worker_set held_workers(void)
{
    return current_call.workers & atomic_load_explicit(&workers_in_use, memory_order_relaxed);
}

// Makes the locks real, for good. The caller is inside an MPI call, and holds the main worker afterwards.
void engine_enable_lock(void);

INTERNAL bool engine_is_threaded;
void workers_lock(void);
void workers_unlock(void);

// These two give up the current call's workers for a while, and take them back.
static inline void engine_unlock(void)
{
    if (unlikely(engine_is_threaded))
        workers_unlock();
}

static inline void engine_lock(void)
{
    if (unlikely(engine_is_threaded))
        workers_lock();
}

// Begins a call that holds these workers. It ends with engine_unlock.
static inline void engine_enter(worker_set set)
{
    if (unlikely(engine_is_threaded)) {
        current_call.workers = set;
        workers_lock();
    }
}

// Trades the current call's workers for these, and returns what it had. Other threads may run in between.
worker_set engine_hold(worker_set set);

// Takes all workers for an exit handler. False, with none taken, if one stays busy: a signal handler may
// exit from inside a call.
bool engine_lock_at_exit(void);
