// How threads that sleep in the engine wake one another.
#include "base/clock.h"
#include "engine/internal.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

// The list is guarded by `lock`, which is taken after the workers' locks. `watcher` changes only while all
// workers are held as well, so holding any one worker is enough to read it.
static struct {
    pthread_mutex_t lock;
    struct list all;
    struct sleeper *watcher;
    _Atomic worker_set awaited; // the workers that any sleeper waits on
    struct watch wake_up;
} sleepers = {.lock = PTHREAD_MUTEX_INITIALIZER, .all = EMPTY_LIST(sleepers.all)};

THREAD_LOCAL bool engine_is_roused;

static void on_wake_up(struct watch *watch, UNUSED uint32_t events)
{
    // Leave the eventfd readable while a watcher sleeps: nothing else would wake it.
    eventfd_t count;
    if (!sleepers.watcher)
        eventfd_read(watch->descriptor, &count);
}

status sleepers_start(void)
{
    sleepers.wake_up = (struct watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), on_wake_up};
    if (sleepers.wake_up.descriptor < 0)
        return fail(MPI_ERR_OTHER, "cannot make an eventfd: %s; see ulimit -n", strerror(errno));
    engine_watch(&sleepers.wake_up, EPOLLIN);
    return OK;
}

static struct sleeper *sleeper_at(struct list *link)
{
    return container_of(link, struct sleeper, link);
}

static void enlist(struct sleeper *sleeper)
{
    list_append(&sleepers.all, &sleeper->link);
    sleepers.awaited |= sleeper->workers;
}

static void delist(struct sleeper *sleeper)
{
    list_remove(&sleeper->link);
    list_init(&sleeper->link);
    worker_set awaited = 0;
    list_each(link, &sleepers.all)
        awaited |= sleeper_at(link)->workers;
    sleepers.awaited = awaited;
}

static void wake(struct sleeper *sleeper)
{
    delist(sleeper);
    if (sleeper == sleepers.watcher)
        eventfd_write(sleepers.wake_up.descriptor, 1);
    else
        pthread_cond_signal(&sleeper->condition);
}

static NOINLINE void wake_concerned(worker_set held)
{
    pthread_mutex_lock(&sleepers.lock);
    list_each_safely(link, &sleepers.all) {
        struct sleeper *sleeper = sleeper_at(link);
        if ((sleeper == sleepers.watcher && engine_is_roused) ||
            (!(sleeper->workers & ~held) && sleeper->wait->is_over(sleeper->wait->subject)))
            wake(sleeper);
    }
    pthread_mutex_unlock(&sleepers.lock);
}

void sleepers_wake_concerned(void)
{
    worker_set held = held_workers(), awaited = atomic_load_explicit(&sleepers.awaited, memory_order_relaxed);
    if (unlikely(awaited && held) &&
        (awaited & held || (engine_is_roused && sleepers.watcher && sleepers.watcher->watched & held)))
        wake_concerned(held);
    engine_is_roused = false;
}

bool sleeper_take_watches(struct sleeper *sleeper)
{
    if (sleepers.watcher)
        return false;
    pthread_mutex_lock(&sleepers.lock);
    sleepers.watcher = sleeper;
    enlist(sleeper);
    pthread_mutex_unlock(&sleepers.lock);
    engine_is_roused = false;
    return true;
}

// Wakes all other sleepers. If only one were woken, its wait might be over, which would leave no watcher.
void sleeper_leave_watches(struct sleeper *sleeper)
{
    pthread_mutex_lock(&sleepers.lock);
    delist(sleeper);
    sleepers.watcher = NULL;
    while (!list_is_empty(&sleepers.all))
        wake(sleeper_at(sleepers.all.next));
    pthread_mutex_unlock(&sleepers.lock);
}

void sleeper_sleep(struct sleeper *sleeper, int64_t nanoseconds)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&sleeper->condition, &monotonic);
    int64_t end = clock_now() + nanoseconds;

    pthread_mutex_lock(&sleepers.lock);
    enlist(sleeper);
    pthread_mutex_unlock(&sleepers.lock);
    engine_unlock();
    pthread_mutex_lock(&sleepers.lock);
    if (!list_is_empty(&sleeper->link))
        pthread_cond_timedwait(&sleeper->condition, &sleepers.lock,
                               &(struct timespec){end / SECOND, end % SECOND});
    delist(sleeper);
    pthread_mutex_unlock(&sleepers.lock);
    pthread_cond_destroy(&sleeper->condition);
    engine_lock();
}
