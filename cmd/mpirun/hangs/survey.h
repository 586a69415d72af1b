// The questions that mpirun puts to its daemons, and the sums of their answers.
#pragma once

#include "mpirun/hangs/verdict.h"

#include <jansson.h>

// `exits` is NULL, or an array of ranks that have exited. Only then are lost packets counted, and do the
// answers bring the ranks that are appended to `exits` in the sum.
json_t *survey_ask_census(bool mark, json_t *exits);
struct census survey_sum_census(const json_t *answers, json_t *exits);

// What one thread of a rank is doing. The strings belong to the answers.
struct activity {
    int rank, pid;
    const char *host;
    const char *call;        // with what it waits for
    const char *source;      // may be empty
    const char *near_misses; // lines, each to follow "rank N "
};

json_t *survey_ask_activities(void);

// In rank order. The caller frees the array.
struct activity *survey_list_activities(const json_t *answers, size_t *count);

// For the ranks' flow control. The answers are empty.
json_t *survey_tell_standstill(enum standstill kind);
