// A barrier in which the ranks also agree on whether a step failed, and on a few numbers.
//
// It uses point-to-point messages and takes no turn among the communicator's collectives, so it works in a
// background thread, and on a temporary communicator that not every member has made yet.
#pragma once

#include "comm/comm.h"

enum { AGREED_VALUES_MAX = 8 };

struct agreement {
    struct comm *comm;   // one of the library's own
    int tag;             // ranks that give different tags wait for each other, and show in a deadlock report
    const char *subject; // for that report, as in "for rank 2 of SUBJECT"
    bool background;     // as in struct wait
};

// Replaces each value with its maximum over the ranks, after a failure too. Returns this rank's `error` if it
// has one, and otherwise that of the lowest rank that has, with its message.
status coll_agree(struct agreement agreement, status error, int64_t *values, int count);

// One step of that: sends to the rank `distance` ahead, and receives from the one as far behind. An empty
// buffer stands for no message.
status agreement_shift(struct agreement agreement, int64_t distance, struct buffer out, struct buffer in);
