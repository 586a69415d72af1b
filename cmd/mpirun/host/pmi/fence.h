// An allgather among daemons, by way of mpirun: the host's side of job/fence.h.
#pragma once

#include "mpirun/protocol/packet.h"

// Tags of PMIx fences are odd. Those of PMI are even, and include the round, to tell apart the programs that
// a script runs in turn.
enum fence_kind { FENCE_BARRIER = 0, FENCE_FINALIZING = 2 };

static inline int32_t fence_tag(enum fence_kind kind, int round)
{
    return round * 4 + (int32_t)kind;
}

typedef void fence_handler(void *subject, const char *data, size_t bytes);

// `done` gets the data of all `host_count` hosts that enter with this tag, joined in no particular order.
void fence_enter(int32_t tag, int host_count, const void *data, size_t bytes, fence_handler *done,
                 void *subject);

void fence_take_result(const struct tree_packet *result);
