// The origin's side of the path over packets.
#pragma once

#include "engine/request.h"
#include "rma/wire.h"
#include "transport/rdma.h"

struct rma_message {
    struct rma_header header;
    struct datatype *target_type; // of the target's data; NULL if that is contiguous
    // The packet carries, and its reply fills, their part from `header.start` on.
    struct buffer payload, result;
    struct request *request; // if not NULL, it completes once both buffers are the program's again
};

// Waits only when many earlier packets are unfinished. A failure is kept for the next origin_await.
void origin_send(struct window_member *target, struct rma_message *message);

// As origin_send, for a plain put or get that the network can do by itself: see rdma.h.
void origin_start_rdma(struct window_member *target, struct rdma_region *memory,
                       const struct rma_message *message);

// A packet that is all header.
void origin_signal(struct window_member *target, enum rma_kind kind, enum epoch epoch);

// Neither this nor the accesses that follow wait for the grant, unless they are long or many.
void origin_ask_for_lock(struct window_member *target, bool exclusive);
void origin_await_grant(struct window_member *target);

static inline bool origin_has_grant(const struct window_member *target)
{
    return target->outgoing.replied >= target->outgoing.grant;
}

// Asks the target to confirm what it has not yet confirmed.
void origin_confirm(struct window_member *target);

// Waits until all packets so far have left and have their replies. `what` is for reports about hangs, as in
// "for an exclusive lock on". Returns the first failure that has not been reported.
status origin_await(struct window_member *target, const char *what);

void origin_receive(struct window_member *target, const struct packet *packet);
void origin_lose(struct window_member *target, status failure);
