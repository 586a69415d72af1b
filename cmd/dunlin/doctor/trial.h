// A trial is one small job of the probe (cmd/probe), started by an mpirun of its own. So it meets what a real
// job would, and its failure touches no other trial.
#pragma once

#include "dunlin/doctor/capture.h"
#include "mpirun/plan/plan.h"
#include "mpirun/process.h"
#include "mpirun/words.h"

#include <jansson.h>

// A host as the doctor knows it.
struct checked_host {
    const struct plan_host *host;
    json_t *facts;       // from cmd/probe/facts.c; NULL if the probe did not start there
    bool works;          // a job of this host alone ran to its end
    bool busy;           // in a trial
    json_t *unreachable; // has the names of the hosts that it cannot connect to
};

struct trial {
    const char *task; // the probe's argument
    struct checked_host **hosts;
    int host_count;
    int ranks_each; // 0: one for each core
    bool as_tree;   // hosts may start each other, as the settings say; if not, this host starts them all
    const char *const *options; // more for mpirun, ended by NULL; may be NULL

    bool succeeded;
    json_t *records;       // an array of what the probe printed
    struct strings errors; // the lines of standard error

    enum { TRIAL_WAITING, TRIAL_RUNNING, TRIAL_OVER } stage;
    struct process process;
    struct capture output, error_output;
};

// Trials get the settings, variables and prefix of this plan.
status trials_prepare(const struct launch_plan *plan);

// Runs the trials side by side, but no host in two at once, and shows their progress.
void trials_run(struct trial *trials, int count, const char *activity);

// Frees the trial's results, so that it can run again.
void trial_reset(struct trial *trial);

// Such as "node1" or "node1 - node2". The caller frees it.
char *trial_name(const struct trial *trial);
