// Workers: the library's state, divided so that threads on different communicators share nothing.
//
//   communicator --> worker --+-- lock
//   request ---------^        +-- sources, tasks, timers, request pool    engine/
//                             +-- endpoint: peers, rings                  transport/
//                             +-- matcher: queues, credit                 p2p/
//                             +-- pool of collective segments             coll/shm/
//
// The main worker also has the network, windows, files, and all objects that belong to no communicator.
// A message or collective call holds the worker of its communicator, a call on requests holds theirs, and
// other calls hold the main worker or all. Locks are taken in the order of the workers' numbers.
//
// A process has one worker until threads need more. The thread that started MPI, the owner, has a bias: it
// takes no real lock for as long as no other thread calls. See lock.c.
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
// its way. An RDMA access counts as sent, and as received when it ends.
struct traffic {
    uint64_t packets_sent, packets_received;
    uint64_t packets_unsent;    // of those queued, how many still wait in an outbox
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
    atomic_uint rounds;
    int64_t attended_at;
    uint64_t activity;     // grows whenever a poll or task does anything
    uint64_t eager_rounds; // grows while a thread polls actively; sleepers then leave it be
    uint64_t waits;        // how many waits have begun
    int waiting_threads;   // the program's, not the library's

    atomic_int overlapped; // requests and packets that the progress thread should move
    int attendants;
    atomic_bool *attending; // in shared memory, or NULL

    struct traffic traffic;

    struct pool requests;
    struct {
        struct task sweep;
        struct request **requests;
        size_t count, capacity;
    } abandoned; // complete, and yet to be destroyed

    struct endpoint *endpoint;
    struct matcher *matcher;
    struct segment_pool *segments;
    struct list idle_sources;

    pthread_mutex_t lock;
    atomic_int contenders;
};

INTERNAL struct worker workers[WORKERS_MAX];
#define main_worker (&workers[0])

// It only grows, and only while all workers are held.
INTERNAL _Atomic worker_set workers_in_use;

// worker_prepare makes a worker ready for sources, and worker_start puts it in use. The caller holds every
// worker, and afterwards holds this one too.
void worker_prepare(struct worker *worker);
void worker_start(struct worker *worker);

// Tells the host's ranks whether this worker will be polled until all its rendezvous sends have left. Calls
// nest.
static inline void worker_set_attending(struct worker *worker, bool attending)
{
    worker->attendants += attending ? 1 : -1;
    if (worker->attending)
        atomic_store_explicit(worker->attending, worker->attendants > 0, memory_order_relaxed);
}

// The first worker of a set that is not empty. The branch lets the processor speculate on the main worker
// before `set` has been loaded.
static inline struct worker *worker_in(worker_set set)
{
    return likely(set & MAIN_WORKER) ? &workers[0] : &workers[__builtin_ctz(set)];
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
    worker_set workers;         // those that it holds; see held_workers
};
INTERNAL THREAD_LOCAL struct call current_call;

static inline worker_set held_workers(void)
{
    return current_call.workers & atomic_load_explicit(&workers_in_use, memory_order_relaxed);
}

static inline bool has_several_workers(void)
{
    return atomic_load_explicit(&workers_in_use, memory_order_acquire) != MAIN_WORKER;
}

struct bias {
    atomic_bool has_bias;
    atomic_bool may_skip_routes; // it has the bias, and the gate is open
    atomic_bool is_inside;       // it holds the main worker by its bias
};
INTERNAL THREAD_LOCAL struct bias own_bias;

// Ends the bias for good, which a second worker requires. Other threads may run meanwhile.
void bias_give_up(void);

// For a thread that holds a worker: false if it does so by the bias, and is therefore alone.
INTERNAL bool engine_is_threaded;

void workers_lock(void);
void workers_unlock(void);

// `permission` is `has_bias` or `may_skip_routes` of `own_bias`. On false, engine_lock must follow.
static ALWAYS_INLINE bool engine_enter_by_bias(const atomic_bool *permission)
{
    atomic_store_explicit(&own_bias.is_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return likely(atomic_load_explicit(permission, memory_order_acquire));
}

static ALWAYS_INLINE bool engine_leave_by_bias(void)
{
    if (unlikely(!atomic_load_explicit(&own_bias.is_inside, memory_order_relaxed)))
        return false;
    atomic_store_explicit(&own_bias.is_inside, false, memory_order_release);
    return true;
}

// These two give up the current call's workers for a while, and take them back.
static inline void engine_unlock(void)
{
    if (!engine_leave_by_bias())
        workers_unlock();
}

static inline void engine_lock(void)
{
    if (!engine_enter_by_bias(&own_bias.has_bias))
        workers_lock();
}

// Begins a call that holds these workers. It ends with engine_unlock.
static inline void engine_enter(worker_set set)
{
    current_call.workers = set;
    engine_lock();
}

// Trades the current call's workers for these, and returns what it had. Other threads may run in between.
worker_set engine_hold(worker_set set);

// Takes all workers for an exit handler. False, with none taken, if one stays busy: a signal handler may
// exit from inside a call.
bool engine_lock_at_exit(void);
