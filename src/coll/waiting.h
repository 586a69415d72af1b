// The runs that wait for something, or are persistent: finding one, and asking the ranks that hold it up.
#pragma once

#include "coll/run.h"

struct run *run_find(uint64_t context, int tag);

void run_enlist(struct run *run);
void run_unindex(const struct run *run);

static inline void run_unlist(struct run *run)
{
    if (run->listing == RUN_LISTED)
        list_remove(&run->link);
    else if (run->listing == RUN_INDEXED)
        run_unindex(run);
    run->listing = RUN_UNLISTED;
}

// The run has stopped at a wait.
void run_note_wait(struct run *run);

// The program has waited for an empty block that was never sent, and will probably do so again.
void runs_question_sooner(void);
