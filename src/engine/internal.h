// What the engine's files share.
#pragma once

#include "engine/engine.h"

// ---- lock.c

// The progress thread only suspends the owner's bias when it takes a worker. Any other thread ends it.
INTERNAL THREAD_LOCAL bool is_progress_thread;

// Call these with the main worker's mutex. bias_claim makes this thread the owner. bias_restore unlocks the
// mutex, and gives the owner its bias back.
void bias_claim(void);
void bias_restore(void);

// Updates `may_skip_routes` after `api_gate` has changed.
void bias_review_gate(void);

// The workers that this thread's calls have used, apart from calls that hold all.
INTERNAL THREAD_LOCAL worker_set familiar_workers;

// True if another thread wants a worker that this one holds.
bool lock_is_wanted(void);

// Unlocks some of the workers that this thread holds.
void workers_release(worker_set set);

// ---- progress.c

// One round on these workers, which the caller holds. True if anything happened.
bool workers_progress(worker_set set, bool background);

// Makes progress on the workers in `set` that no thread holds, since MPI promises progress on every
// communicator, whichever a thread waits on.
bool workers_help(worker_set set, bool background);

// Polls the sources and runs no task. True if anything happened, or a task is ready for this wait.
bool sources_poll(worker_set set, const struct wait *wait);

void idle_sources_poll(const struct worker *worker);

// Arms all sources or none.
bool sources_arm(worker_set set);
void sources_disarm(worker_set set);

// The work that is too costly for every round: timers, watches and workers_help. `now` is from clock_now.
void engine_attend(int64_t now, bool background);

// When the next timer is due, or INT64_MAX.
int64_t timers_next_due(worker_set set);

// ---- watch.c

status watches_start(void);

// Sleeps until a watched descriptor is ready. It touches no watch, so it runs without a lock.
void watches_sleep(int64_t nanoseconds);

// ---- sleepers.c

// A thread that has stopped spinning. One sleeper, the *watcher*, sleeps on the epoll set, and the others on
// their condition variables. Functions that take a sleeper need all workers held.
struct sleeper {
    struct list link;
    const struct wait *wait;
    worker_set workers; // of its wait
    worker_set watched; // whose sources it arms, as the watcher
    pthread_cond_t condition;
};

status sleepers_start(void);

// Call before unlocking workers: wakes sleepers whose waits are over, and the watcher if a source changed.
void sleepers_wake_concerned(void);

// True if this thread may arm the sources and sleep on the watches; it then calls sleeper_leave_watches.
bool sleeper_take_watches(struct sleeper *sleeper);
void sleeper_leave_watches(struct sleeper *sleeper);

// Sleeps until the wait is over, the watcher leaves or the time is up.
void sleeper_sleep(struct sleeper *sleeper, int64_t nanoseconds);
