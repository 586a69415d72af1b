// What collectives leave behind when ranks disagree: messages that no call will take, and failures that no
// call returned. What remains of them in the end makes coll_check_leftovers fail.
#pragma once

#include "base/status.h"

// Soon drops the messages that have arrived for collectives which failed.
void leftovers_discard(void);

// A disagreement that is found only when both calls have returned has no call to fail, but MPI_Finalize.
void leftovers_keep_failure(status failure);
