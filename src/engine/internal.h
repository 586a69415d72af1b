// What the engine's files share.
#pragma once

#include "engine/engine.h"

// ---- progress.c

// As engine_progress, for a background wait.
bool engine_progress_in_background(void);

// Polls the sources and runs no task. True if anything happened, or a task is ready for this wait.
bool sources_poll(const struct wait *wait);

// Arms all sources or none.
bool sources_arm(void);
void sources_disarm(void);

// Runs what a round of polling is too frequent for: watches and timers. `now` is from clock_now.
void engine_attend(int64_t now);

// When the next timer is due, or INT64_MAX.
int64_t timers_next_due(void);

// ---- watch.c

status watches_start(void);

// Sleeps until a watched descriptor is ready. It touches no watch, so it runs without the lock.
void watches_sleep(int64_t nanoseconds);

// ---- threads.c

// A thread that has stopped spinning. One of them sleeps on the watches, and the others on their condition.
struct sleeper {
    struct list link;
    const struct wait *wait;
    void *condition; // NULL in the one that sleeps on the watches
};

// True if another thread wants the lock.
bool lock_is_wanted(void);

// True if this thread may arm the sources and sleep on the watches; it then calls threads_leave_watches.
bool threads_take_watches(struct sleeper *sleeper);
void threads_leave_watches(struct sleeper *sleeper);

// Sleeps until the wait is over, the watches fall vacant or the time is up.
void threads_sleep(const struct wait *wait, int64_t nanoseconds);
