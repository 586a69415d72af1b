// The packets of PACKET_RMA. A target handles one origin's packets in order, and answers in that order.
// So an answer also confirms everything before it, and needs no name.
#pragma once

#include "rma/window.h"

enum rma_kind {
    RMA_SHAPE, // the payload is the datatype of the shaped accesses that follow
    RMA_PUT,
    RMA_UPDATE,
    RMA_UNLOCK,
    RMA_POST,
    RMA_COMPLETE,
    // These always ask for an answer.
    RMA_GET,
    RMA_FETCH, // an update that returns the old values
    RMA_KEY,   // see distant.h
    RMA_LOCK,
    RMA_FLUSH,
    // From the target.
    RMA_ANSWER,
    RMA_OUTSIDE_WINDOW, // `offset` and `bytes` are the refused span
    RMA_OUTSIDE_EPOCH,
};

// These are served in order, and only once a lock that was asked for before them has been granted.
static inline bool rma_is_access(enum rma_kind kind)
{
    return kind <= RMA_UPDATE || kind == RMA_GET || kind == RMA_FETCH || kind == RMA_KEY || kind == RMA_FLUSH;
}

// An update travels in parts of this size at most, because its target may have to stage it.
enum { UPDATE_PART_BYTES = 256 << 10 };

struct rma_header {
    uint64_t context;
    int32_t rank; // the sender's
    uint8_t kind, op, element;
    uint8_t epoch : 6;
    uint8_t shaped : 1;
    uint8_t asks : 1; // for an answer, or a refusal in its place; in a refusal: it is in that place
    // The whole access, in elements of the shape if it is shaped, and otherwise in bytes.
    int64_t offset, count;
    // This packet's part of its packed bytes.
    int64_t start, bytes;
};
_Static_assert(sizeof(struct rma_header) <= HEADER_BYTES_MAX, "a header must fit a packet");

static inline struct rma_header rma_header_for(const struct window *window, enum rma_kind kind)
{
    return (struct rma_header){.context = window->comm->context,
                               .rank = window->comm->rank,
                               .kind = kind,
                               .asks = kind >= RMA_GET && kind <= RMA_FLUSH};
}
