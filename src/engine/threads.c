// The lock, and how threads that sleep in the engine wake one another.
#include "base/clock.h"
#include "engine/internal.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

bool engine_is_threaded;

static pthread_mutex_t mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static atomic_int contenders;
static struct list sleepers = EMPTY_LIST(sleepers);
static struct sleeper *watcher;
static bool watcher_is_needed;
static struct watch rouser;

static void on_roused(struct watch *watch, UNUSED uint32_t events)
{
    // While the watcher is still in its sleep, the event is all that can end it.
    eventfd_t count;
    if (!watcher)
        eventfd_read(watch->descriptor, &count);
}

void engine_enable_lock(void)
{
    if (engine_is_threaded)
        return;
    rouser = (struct watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_roused};
    if (rouser.descriptor < 0)
        die("cannot make an eventfd: %s; see ulimit -n", strerror(errno));
    engine_watch(&rouser, EPOLLIN);
    engine_is_threaded = true;
    engine_lock_mutex();
}

void engine_lock_mutex(void)
{
    if (pthread_mutex_trylock(&mutex) == 0)
        return;
    atomic_fetch_add_explicit(&contenders, 1, memory_order_relaxed);
    pthread_mutex_lock(&mutex);
    atomic_fetch_sub_explicit(&contenders, 1, memory_order_relaxed);
}

bool engine_lock_at_exit(void)
{
    if (!engine_is_threaded)
        return true;
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    atomic_fetch_add_explicit(&contenders, 1, memory_order_relaxed);
    bool taken = pthread_mutex_timedlock(&mutex, &limit) == 0;
    atomic_fetch_sub_explicit(&contenders, 1, memory_order_relaxed);
    return taken;
}

bool lock_is_wanted(void)
{
    return atomic_load_explicit(&contenders, memory_order_relaxed);
}

static void wake(struct sleeper *sleeper)
{
    list_remove(&sleeper->link);
    list_init(&sleeper->link);
    if (sleeper->condition)
        pthread_cond_signal(sleeper->condition);
    else
        eventfd_write(rouser.descriptor, 1);
}

// Whatever the lock's holder did, the sleepers that it concerns hear of it when the lock is given up.
static NOINLINE void wake_those_concerned(void)
{
    list_each_safely(link, &sleepers) {
        struct sleeper *sleeper = container_of(link, struct sleeper, link);
        if ((sleeper == watcher && watcher_is_needed) || sleeper->wait->is_over(sleeper->wait->subject))
            wake(sleeper);
    }
}

void engine_unlock_mutex(void)
{
    if (!list_is_empty(&sleepers))
        wake_those_concerned();
    pthread_mutex_unlock(&mutex);
}

void engine_rouse(void)
{
    watcher_is_needed = true;
}

void engine_notify(void)
{
    engine_activity++;
    engine_rouse();
}

bool threads_take_watches(struct sleeper *sleeper)
{
    if (watcher)
        return false;
    watcher = sleeper;
    watcher_is_needed = false;
    list_append(&sleepers, &sleeper->link);
    return true;
}

// All the others relied on this one. A single heir could find its own wait over, and leave nobody watching.
void threads_leave_watches(struct sleeper *sleeper)
{
    list_remove(&sleeper->link);
    watcher = NULL;
    while (!list_is_empty(&sleepers))
        wake(container_of(sleepers.next, struct sleeper, link));
}

void threads_sleep(const struct wait *wait, int64_t nanoseconds)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_t condition;
    pthread_cond_init(&condition, &monotonic);
    int64_t end = clock_now() + nanoseconds;

    wake_those_concerned();
    struct sleeper sleeper = {.wait = wait, .condition = &condition};
    list_append(&sleepers, &sleeper.link);
    pthread_cond_timedwait(&condition, &mutex, &(struct timespec){end / SECOND, end % SECOND});
    list_remove(&sleeper.link);
    pthread_cond_destroy(&condition);
}
