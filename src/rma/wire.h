// The packets of PACKET_RMA. A target handles one origin's packets in order, and replies in that order.
// So a reply also confirms everything before it, and needs no identifier.
#pragma once

#include "rma/window.h"

enum rma_kind {
    RMA_DATATYPE, // the payload is the target datatype of the noncontiguous accesses that follow
    RMA_PUT,
    RMA_UPDATE,
    RMA_UNLOCK,
    RMA_LOCK, // the next reply shows that it has been granted
    RMA_POST,
    RMA_COMPLETE,
    RMA_FENCE, // only between two ranks: see epochs.c
    // These always ask for a reply.
    RMA_GET,
    RMA_FETCH, // an update that returns the old values
    RMA_KEY,   // see rdma.h
    RMA_FLUSH,
    // From the target.
    RMA_REPLY,
    RMA_OUTSIDE_WINDOW, // `offset` and `bytes` are the refused span
    RMA_OUTSIDE_EPOCH,
    RMA_BATCH, // several packets of one origin: see batch.h
};

// These kinds are served in order, and only once the origin's pending lock request has been granted.
static inline bool rma_follows_lock(enum rma_kind kind)
{
    return kind <= RMA_UNLOCK || (kind >= RMA_GET && kind <= RMA_FLUSH);
}

// A target copies the data of a contiguous get of up to this size before it serves the next packet.
enum { SHORT_REPLY_BYTES = 256 };

// An update travels in parts, because its target may have to stage it. On a fabric, each costs a round trip.
enum { UPDATE_PART_BYTES = 256 << 10, UPDATE_PART_BYTES_ON_FABRIC = 1 << 20 };

struct rma_header {
    uint64_t context;
    int32_t rank; // the sender's
    uint8_t kind, op, element;
    uint8_t epoch : 5;
    uint8_t is_revocable : 1; // see revocable.h
    uint8_t has_type : 1;
    uint8_t asks : 1; // wants a reply; in a refusal, takes the place of that reply
    // The whole access, in elements of the target datatype if there is one, and otherwise in bytes.
    int64_t offset, count;
    // This packet's part of its packed bytes.
    int64_t start, bytes;
};
_Static_assert(sizeof(struct rma_header) <= HEADER_BYTES_MAX, "a header must fit a packet");

// A reply's header stops here, so that its payload more often fits in the same cache line.
enum { REPLY_HEADER_BYTES = offsetof(struct rma_header, offset) };

static inline struct rma_header rma_header_for(const struct window *window, enum rma_kind kind)
{
    return (struct rma_header){.context = window->comm->context,
                               .rank = window->comm->rank,
                               .kind = kind,
                               .asks = kind >= RMA_GET && kind <= RMA_FLUSH};
}
