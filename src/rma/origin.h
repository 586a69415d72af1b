// The origin's side of accesses that travel as packets.
#pragma once

#include "engine/request.h"
#include "rma/wire.h"
#include "transport/rdma.h"

struct rma_message {
    struct rma_header header;
    struct datatype *target_type; // of the target's data; NULL if that is contiguous
    // The packet carries `payload` and its reply fills `result`, both from `header.start` on.
    struct buffer payload, result;
    struct request *request; // if not NULL, completes once the program may reuse both buffers
};

// A contiguous put or get.
struct plain_access {
    bool puts;
    int64_t offset;
    struct buffer data;
};

static inline struct plain_access plain_access_of(const struct rma_message *message)
{
    bool puts = message->header.kind == RMA_PUT;
    const struct buffer *local = puts ? &message->payload : &message->result;
    return (struct plain_access){puts, message->header.offset,
                                 buffer_of_bytes(local->base, smaller(local->bytes, message->header.bytes))};
}

// Waits only when many earlier packets are unfinished. A failure is kept for the next origin_await.
void origin_send(struct window_member *target, struct rma_message *message);

// As origin_send, for a plain put or get that the network can do by itself: see rdma.h.
void origin_start_rdma(struct window_member *target, struct rdma_region *memory,
                       const struct rma_message *message);

// Waits for an update that was started by origin_start_rdma.
void origin_await_rdma_update(struct window_member *target);

// Accounts for a put or get that process_vm_* has performed, and completes its request.
void origin_note_copy(struct window_member *target, const struct rma_message *message);

// If the last flush covered a single write, the program will probably flush this one too.
static inline bool origin_expects_flush(const struct window_member *target, const struct rma_message *message)
{
    return target->outgoing.flushes_each && target->outgoing.writes == 0 && !message->request;
}

// The access of the oldest packet that awaits a reply, or NULL if that packet is not revocable.
// origin_end_oldest completes it as if the reply had come.
const struct plain_access *origin_oldest_revocable(const struct window_member *target);
void origin_end_oldest(struct window_member *target, status result);

// Sends a packet with no payload.
void origin_signal(struct window_member *target, enum rma_kind kind, enum epoch epoch);

// Does not wait for the grant. Nor do the accesses that follow, unless they are long or many.
void origin_ask_for_lock(struct window_member *target, bool exclusive);
void origin_await_grant(struct window_member *target);

static inline bool origin_has_grant(const struct window_member *target)
{
    return target->outgoing.replied >= target->outgoing.grant;
}

// Sends RMA_FLUSH, unless a reply that is already due will confirm all earlier packets.
void origin_confirm(struct window_member *target);

// Waits until all packets so far have left and have their replies. `what` is for reports about hangs, as in
// "for an exclusive lock on". Returns the first failure that has not been reported.
status origin_await(struct window_member *target, const char *what);

void origin_receive(struct window_member *target, const struct packet *packet);
void origin_lose(struct window_member *target, status failure);
