// Out-of-band collectives: point-to-point messages that take no number among the communicator's collectives.
// They thus work in a background thread, and on a temporary communicator that some members have yet to make.
#pragma once

#include "comm/comm.h"

enum { OOB_VALUES_MAX = 8 };

struct oob_comm {
    struct comm *comm;   // one of the library's own
    int tag;             // ranks that give different tags wait for each other, and show in a deadlock report
    const char *subject; // for that report, as in "for rank 2 of SUBJECT"
    bool background;     // as in struct wait
};

// A barrier that also shares errors. Replaces each value with its maximum over the ranks, after a failure
// too. Returns this rank's `error`, or else that of the lowest rank that has one, with its message.
status coll_oob_max(struct oob_comm oob, status error, int64_t *values, int count);

// Sends to the rank `distance` ahead, and receives from the one as far behind. An empty buffer is no message.
status oob_shift(struct oob_comm oob, int64_t distance, struct buffer out, struct buffer in);
