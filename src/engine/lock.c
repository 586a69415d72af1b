// Taking and giving up workers, and the bias that spares a lone thread all locks.
//
//   owner                          another thread
//   is_inside = true               takes the main worker's mutex
//   reads has_bias: still set      has_bias = false, and membarrier
//   ... the call ...               waits while is_inside
//   is_inside = false              the locks are real from here on
//
// The membarrier stands in for a fence on the owner's side. The owner is not inside while it yields, sleeps
// or runs the program's code, so that wait is short.
#include "base/clock.h"
#include "boot/boot.h"
#include "engine/gate.h"
#include "engine/internal.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

bool engine_is_threaded = true;
THREAD_LOCAL struct call current_call = {.workers = EVERY_WORKER};
THREAD_LOCAL struct bias own_bias;
THREAD_LOCAL worker_set familiar_workers;
THREAD_LOCAL bool is_progress_thread;

// The bias of the thread that started MPI, guarded by the main worker. NULL before that, and for good once
// threads share the library.
static struct bias *owner;

static long membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0);
}

static ALWAYS_INLINE void lock(struct worker *worker)
{
    if (likely(pthread_mutex_trylock(&worker->lock) == 0))
        return;
    atomic_fetch_add_explicit(&worker->contenders, 1, memory_order_relaxed);
    pthread_mutex_lock(&worker->lock);
    atomic_fetch_sub_explicit(&worker->contenders, 1, memory_order_relaxed);
}

// Call with the main worker locked first, if it is wanted: until then `workers_in_use` may grow.
static ALWAYS_INLINE void lock_the_rest(void)
{
    worker_set others = held_workers() & ~MAIN_WORKER;
    each_worker(worker, others)
        lock(worker);
}

// ---- The bias

void bias_review_gate(void)
{
    if (owner)
        owner->may_skip_routes = owner->has_bias && api_gate == GATE_OPEN;
}

static COLD void revoke_bias(void)
{
    owner->has_bias = owner->may_skip_routes = false;
    if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) != 0 ||
        membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
        die("cannot stop the other threads with membarrier: %s", strerror(errno));
    while (owner->is_inside)
        nanosleep(&(struct timespec){.tv_nsec = 10 * MICROSECOND}, NULL);
    engine_is_threaded = true;
}

void bias_restore(void)
{
    if (!owner || !engine_is_threaded) {
        engine_unlock();
        return;
    }
    sleepers_wake_concerned();
    engine_is_threaded = false;
    owner->has_bias = true;
    bias_review_gate();
    pthread_mutex_unlock(&main_worker->lock);
}

void bias_give_up(void)
{
    if (own_bias.is_inside) {
        engine_unlock();
        lock(main_worker);
        lock_the_rest(); // another thread may have just started a worker
        own_bias.has_bias = own_bias.may_skip_routes = false;
        engine_is_threaded = true;
    }
    owner = NULL;
}

static void on_owner_exit(UNUSED void *value)
{
    engine_enter(EVERY_WORKER);
    bias_give_up();
    engine_unlock();
}

void bias_claim(void)
{
    static pthread_key_t key;
    long commands = membarrier(MEMBARRIER_CMD_QUERY);
    if (commands < 0 || !(commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) ||
        pthread_key_create(&key, on_owner_exit) != 0 || pthread_setspecific(key, &key) != 0)
        return;
    owner = &own_bias;
    own_bias.is_inside = true;
    bias_restore();
}

// ---- Real locks

// Call with the main worker's mutex: revokes another thread's bias. Returns false, with the mutex unlocked,
// if this thread has got its own bias back meanwhile.
static NOINLINE bool settle_bias(void)
{
    if (owner == &own_bias) {
        if (!engine_is_threaded)
            pthread_mutex_unlock(&main_worker->lock);
        return engine_is_threaded;
    }
    if (!engine_is_threaded)
        revoke_bias();
    if (!is_progress_thread)
        owner = NULL;
    return true;
}

void workers_lock(void)
{
    atomic_store_explicit(&own_bias.is_inside, false, memory_order_release);
    if (current_call.workers != EVERY_WORKER)
        familiar_workers |= current_call.workers;
    if (current_call.workers & MAIN_WORKER) {
        lock(main_worker);
        if (unlikely(owner) && !settle_bias()) {
            engine_lock();
            return;
        }
    }
    lock_the_rest();
}

void workers_release(worker_set set)
{
    sleepers_wake_concerned();
    for (; set; set &= set - 1)
        pthread_mutex_unlock(&worker_in(set)->lock);
}

void workers_unlock(void)
{
    workers_release(held_workers());
}

worker_set engine_hold(worker_set set)
{
    worker_set before = current_call.workers;
    if (held_workers() & set & MAIN_WORKER && held_workers() == (set & workers_in_use)) {
        current_call.workers = set;
    } else {
        engine_unlock();
        engine_enter(set);
    }
    return before;
}

bool lock_is_wanted(void)
{
    worker_set held = held_workers();
    each_worker(worker, held)
        if (atomic_load_explicit(&worker->contenders, memory_order_relaxed))
            return true;
    return false;
}

// The timed locks only test that no worker is held for good. A thread that takes one afterwards is running,
// and will give it up.
bool engine_lock_at_exit(void)
{
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (own_bias.is_inside)
        return false;
    each_worker(worker, workers_in_use) {
        atomic_fetch_add_explicit(&worker->contenders, 1, memory_order_relaxed);
        bool is_free = pthread_mutex_timedlock(&worker->lock, &limit) == 0;
        atomic_fetch_sub_explicit(&worker->contenders, 1, memory_order_relaxed);
        if (!is_free)
            return false;
        pthread_mutex_unlock(&worker->lock);
    }
    engine_enter(EVERY_WORKER);
    return true;
}
