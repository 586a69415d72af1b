// Adding up the replies to a query, in mpirun and in each proxy that has others below it.
#pragma once

#include "base/list.h"
#include "mpirun/hangs/survey.h"
#include "mpirun/loop.h"
#include "mpirun/protocol/packet.h"

struct gathering {
    int32_t serial;
    int hosts;
    // Runs once, when all hosts have answered or the time is up. The gathering is freed afterwards.
    void (*done)(struct gathering *gathering);

    int answered;
    struct reply sum;
    struct list link;
    struct trigger deadline;
};

// `gathering` comes from malloc, with `serial`, `hosts` and `done` set and the rest zeroed.
void gathering_begin(struct gathering *gathering, double seconds);

// False if the reply's gathering is over.
bool gathering_take(const struct tree_packet *reply);
