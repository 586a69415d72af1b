// The table in a report: what each rank is doing, with like ranks on one row.
#pragma once

#include "mpirun/hangs/survey.h"

#include <stdio.h>

struct report_style {
    int size;       // of the job
    size_t rows;    // beyond this many, ranks that are less alike share a row
    bool with_pids; // of each row's first rank
};

// `activities` are in rank order.
void report_print(const struct activity *activities, size_t count, struct report_style style, FILE *out);
