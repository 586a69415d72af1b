// The table in a report: what each rank is doing, with similar ranks on one row.
#pragma once

#include "mpirun/hangs/survey.h"

#include <stdio.h>

struct report_style {
    int size;       // of the job
    size_t rows;    // beyond this many, less similar ranks share a row
    bool with_pids; // adds a gdb command for each row's first rank
};

// Sorts the reply's activities.
void report_print(struct reply *reply, struct report_style style, FILE *out);
