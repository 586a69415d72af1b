// MPI sessions.
#pragma once

#include "comm/comm.h"

struct session {
    struct object object;
    struct errhandler *errhandler;
    struct comm_part *bsend_pool; // as in a communicator
    struct info *hints;
};
HAS_ERRHANDLER(struct session);
