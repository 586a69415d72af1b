// The progress engine. A waiter polls the sources of the workers that it holds, runs the tasks that they
// queued, and sleeps when spinning no longer pays.
#pragma once

#include "base/status.h"
#include "engine/worker.h"

#include <stdio.h>

// Anything that must be polled. `poll` may complete requests, send and queue tasks, but never waits, runs
// the program's code or calls engine_progress.
struct source {
    struct list link;
    bool (*poll)(struct source *source); // true if anything happened
    // Both are optional. After `arm`, an event of this source makes a watched descriptor readable.
    // It returns false if sleeping is unsafe for now.
    bool (*arm)(struct source *source);
    void (*disarm)(struct source *source);
    bool is_armed;
};
void engine_add_source(struct worker *worker, struct source *source);
void engine_remove_source(struct source *source);

// For events too rare to deserve a look in every round. Such a source is polled when a wait has been idle for
// some rounds, before a sleep, and every few milliseconds otherwise. When it finds work, it adds itself as an
// ordinary source until that is done.
void engine_add_idle_source(struct worker *worker, struct source *source);

// Bounds the coming sleep. For the `arm` of a source whose events cannot wake a sleeper.
void engine_limit_sleep(int64_t nanoseconds);

// A descriptor in the epoll set, which belongs to the main worker. `ready` obeys the rules of a source's
// `poll`; it may be called spuriously, and may unwatch and free any watch.
struct watch {
    int descriptor;
    void (*ready)(struct watch *watch, uint32_t events);
};
void engine_watch(struct watch *watch, uint32_t events); // adds or changes; level-triggered
void engine_unwatch(struct watch *watch);

// Watches are polled before sleeping and every millisecond or so. A source that needs them sooner calls this.
bool engine_poll_watches(void);

// Queueing a queued task does nothing.
void engine_queue(struct task *task);
void engine_queue_at(struct task *task, int64_t due); // by clock_now; runs only while someone waits or tests
void engine_unqueue(struct task *task);

// One round of polling and tasks, on the workers that this thread holds. True if anything happened.
bool engine_progress(void);

// Counts this thread's calls of engine_poll that found nothing to do.
INTERNAL THREAD_LOCAL uint64_t engine_idle_polls;

struct wait {
    // Any thread may call this, while it holds the same workers.
    bool (*is_over)(void *subject);
    // Writes what is awaited, such as "from rank 1, tag 7, MPI_COMM_WORLD", for reports about hangs.
    void (*describe)(void *subject, FILE *out);
    void *subject;
    // Something outside the job's messages may end this wait (a disk, another job), so it is no deadlock.
    bool external;
    // Set for the library's own threads. Such a wait spins only just after it has had work, runs only tasks
    // with `on_any_thread`, and appears in no hang report.
    bool background;
};

// Makes progress until the wait is over. `is_over` may watch shared memory, if its writer wakes this rank.
void engine_wait(const struct wait *wait);

// For a call that only tests: makes the progress that can be made now, and tells whether the wait is over.
// engine_poll_pending is for a wait that has just been found not to be over, and that only progress can end.
bool engine_poll_pending(const struct wait *wait);

static inline bool engine_poll(const struct wait *wait)
{
    return wait->is_over(wait->subject) || engine_poll_pending(wait);
}

// State shared by the ranks that share cores. Times are by clock_now.
struct core_sharing {
    // Until this time, waiters sleep instead of yielding. The ban is shared because a woken sleeper runs
    // ahead of yielders, and would starve them.
    _Atomic int64_t yield_ban;
    // When a rank last copied a long message. A slow yield during such a copy gave the core to useful work,
    // and does not count towards `yield_ban`.
    _Atomic int64_t copied_at;
};
INTERNAL struct core_sharing *engine_core_sharing;

void engine_note_long_copy(void);

// When a rank of this host was last in a long wait, to within a millisecond. A rank that goes to sleep sets a
// time in the future, which stands until any rank wakes.
INTERNAL _Atomic int64_t *engine_waited_at;

// Set while this rank has given its core up in a wait.
INTERNAL _Atomic bool *engine_is_away;

// Tells waiting threads that something they may wait for changed outside a poll or task.
void engine_notify(void);

// Set when a source has changed since it was armed: the thread that sleeps on it must wake and arm it again.
INTERNAL THREAD_LOCAL bool engine_is_roused;
static inline void engine_rouse(void)
{
    engine_is_roused = true;
}

// After boot_start. Call it again when a singleton has gained a launcher.
status engine_start(void);
