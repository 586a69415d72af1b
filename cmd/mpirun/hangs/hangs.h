// Finds out what the ranks are doing, and reports a job that cannot go on.
//
// mpirun sends a query to every daemon, which replies from what its ranks publish in shared memory.
#pragma once

#include "mpirun/hangs/survey.h"

// ---- In a daemon

struct watched_rank {
    int rank;
    bool exited;
    const void *slot; // in the wait-state table
};

// `ranks` are all of this job's ranks on the host, in the same order every time.
struct reply hangs_reply(const struct query *query, const char *host, const struct watched_rank *ranks,
                         int count);

// The backtrace that a dead rank left, as indented lines for the caller to free. NULL if it left none.
char *hangs_explain_crash(const void *slot);

// ---- In mpirun

// Gets the merged replies of the daemons that answered in time. The caller frees what is left in it.
typedef void reply_handler(void *subject, struct reply *reply);

struct watched_job {
    int size;
    bool keep_deadlocked; // --on-deadlock=wait
    double stall_seconds; // 0: never report a stall

    // Calls `done` exactly once, within a few seconds even if a host is silent.
    // Several queries may be open at once.
    void (*ask)(const struct query *query, reply_handler *done, void *subject);
    // A report is whole lines, and the first starts with "dunlin: ". `fail` also ends the job.
    void (*warn)(const char *report);
    void (*fail)(const char *report);
};

// Copies `job`. The watchdog lasts as long as the process.
struct watchdog *watchdog_new(const struct watched_job *job);

// Call it at regular intervals, from when the ranks have started until the job begins to end.
void watchdog_tick(struct watchdog *watchdog);

// Gives `done` what every rank is doing now, as indented lines with no heading.
void watchdog_describe(struct watchdog *watchdog, void (*done)(void *subject, const char *lines),
                       void *subject);

// Lets the user's `dunlin status` ask about the job. If the socket cannot be made, the job runs all the same.
struct event_base;
void status_serve(struct event_base *events, struct watchdog *watchdog, const char *program);
