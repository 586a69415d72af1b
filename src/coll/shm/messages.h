// A sender may pass its blocks as messages and not through the segment, much as it chooses between eager and
// rendezvous. Only the sender knows its counts in a v form, whether its blocks are on a device or in huge
// pages, and whether its queue is full. Its slot then says BY_MESSAGE. Other senders choose for themselves,
// and the call's algorithm still runs to its end.
#pragma once

#include "coll/sched/execution.h"
#include "coll/shm/segment.h"

static inline bool sends_by_message(const struct coll_segment *segment, int rank)
{
    return unlikely(slot_of(segment, rank)->place == BY_MESSAGE);
}

// Sends and receives this rank's part of the messages of those ranks in [first, end) whose slots say
// BY_MESSAGE. All of that range must have published the call. Such a sender's block for itself is copied too.
static inline status segment_pass_messages(const struct coll_segment *segment, const struct collective *call,
                                           int first, int end)
{
    for (; first < end; first += SENDERS_MAX) {
        struct senders senders = {first, 0};
        for (int i = 0; i < SENDERS_MAX && first + i < end; i++)
            senders.mask |= (uint64_t)sends_by_message(segment, first + i) << i;
        if (unlikely(senders.mask))
            TRY(sched_pass_blocks(call, senders));
    }
    return OK;
}

// For a rank that receives nothing in this call.
static inline status segment_send_messages(struct coll_segment *segment, const struct collective *call,
                                           struct signature signature)
{
    segment_publish(segment, signature, BY_MESSAGE);
    return segment_pass_messages(segment, call, segment->rank, segment->rank + 1);
}
