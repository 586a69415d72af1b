// Finds programs that finish only because MPI buffers a send, or lets a rank leave a collective early.
//
// Such calls are held, as the standard allows: a send until it is matched, and a collective until all members
// have come. A hold counts as flow control, so mpirun tells the ranks when only holds keep the job from
// moving. That is reported as the mistake. All holds then end, and the program goes on as it would have.
#pragma once

#include "check/check.h"

struct hold {
    struct list link;
    const struct caller *caller;
    struct call_site *site;
    struct request *request; // of a send, or NULL for a collective
    int64_t since;
    bool is_over;
};

// False if this operation is not to be held.
bool hold_begin(struct hold *hold, const struct operation *operation, struct request *request);
void hold_end(struct hold *hold);

// Puts the holding sends in the routes table.
void buffering_install(void);
