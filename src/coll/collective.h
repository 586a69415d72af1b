// One rank's call of a collective, with its arguments checked and MPI_IN_PLACE resolved.
#pragma once

#include "base/arrays.h"
#include "comm/comm.h"
#include "op/op.h"
#include "p2p/p2p.h"

enum collective_kind {
    COLL_BARRIER,
    COLL_BCAST,
    COLL_GATHER,
    COLL_GATHERV,
    COLL_SCATTER,
    COLL_SCATTERV,
    COLL_ALLGATHER,
    COLL_ALLGATHERV,
    COLL_ALLTOALL,
    COLL_ALLTOALLV,
    COLL_ALLTOALLW,
    COLL_NEIGHBOR_ALLGATHER,
    COLL_NEIGHBOR_ALLGATHERV,
    COLL_NEIGHBOR_ALLTOALL,
    COLL_NEIGHBOR_ALLTOALLV,
    COLL_NEIGHBOR_ALLTOALLW,
    COLL_REDUCE, // this and the rest have an operation
    COLL_ALLREDUCE,
    COLL_REDUCE_SCATTER_BLOCK,
    COLL_REDUCE_SCATTER,
    COLL_SCAN,
    COLL_EXSCAN,
    COLL_KINDS
};

static inline bool kind_reduces(enum collective_kind kind)
{
    return kind >= COLL_REDUCE;
}

static inline bool kind_scatters_result(enum collective_kind kind)
{
    return kind == COLL_REDUCE_SCATTER_BLOCK || kind == COLL_REDUCE_SCATTER;
}

static inline bool kind_is_neighbourly(enum collective_kind kind)
{
    return kind >= COLL_NEIGHBOR_ALLGATHER && kind <= COLL_NEIGHBOR_ALLTOALLW;
}

// Among a few ranks even an empty block is sent, so that counts which disagree are caught at once. Among
// many, most blocks of MPI_Alltoallv and MPI_Alltoallw are often empty, and would each open a connection.
enum { FEW_RANKS = 16 };
static inline bool leaves_out_empty_blocks(enum collective_kind kind, int size, int peer_count)
{
    return (kind == COLL_ALLTOALLV || kind == COLL_ALLTOALLW) && larger(size, peer_count) > FEW_RANKS;
}

// An internal collective is a blocking one that the library makes for itself.
enum collective_form { FORM_BLOCKING, FORM_INTERNAL, FORM_NONBLOCKING, FORM_PERSISTENT };

// The arrays of the v and w forms. With `types`, displacements count bytes; otherwise, extents.
struct blocks {
    struct numbers counts, displacements;
    struct datatypes types;
};

// A call's send or receive buffer: one block, or one for each peer. A side that is not significant on this
// rank is 0 elements of MPI_BYTE.
struct side {
    const void *base;
    int64_t count; // of each block, unless `blocks` is set
    struct datatype *type;
    const struct blocks *blocks;
};

static inline struct side side_of_bytes(const void *base, int64_t bytes)
{
    return (struct side){base, bytes, &builtin_types[TYPE_BYTE], NULL};
}

static inline int64_t side_bytes(const struct side *side)
{
    return side->count * side->type->size;
}

// One of the blocks, as a side of its own.
static inline struct side side_part(const struct side *side, int index)
{
    const struct blocks *blocks = side->blocks;
    struct side part = {NULL, side->count, side->type, NULL};
    int64_t displacement = blocks ? numbers_get(blocks->displacements, index) : index * side->count;
    if (blocks)
        part.count = numbers_get(blocks->counts, index);
    if (blocks && blocks->types.at)
        part.type = part.count ? datatypes_get(blocks->types, index) : side->type;
    else
        displacement *= side->type->extent;
    part.base = (const void *)((uintptr_t)side->base + (uintptr_t)displacement);
    return part;
}

// For a side without `blocks`: its first block. The others continue its packed bytes.
static inline struct buffer side_buffer(const struct side *side)
{
    return buffer_of(side->base, side->count, side->type);
}

static inline struct buffer side_block(const struct side *side, int index)
{
    struct side part = side_part(side, index);
    return side_buffer(&part);
}

// As side_buffer and side_block, for memory that may be a device's.
static inline struct buffer side_locate(const struct side *side)
{
    return buffer_locate(side->base, side->count, side->type);
}

static inline struct buffer side_locate_block(const struct side *side, int index)
{
    struct side part = side_part(side, index);
    return side_locate(&part);
}

enum { NO_ROOT = -1, SIZE_VARIES = -1 };

// MPI_Bcast's sides are the same. The send side of both reduce-scatters has a block for each rank.
// In place, the side that was MPI_IN_PLACE names the memory that stands in for it. Where a rank sends
// itself a block, that block is never longer than its room, but may be shorter.
struct collective {
    struct comm *comm;
    enum collective_kind kind;
    enum collective_form form;
    int root; // as the program gave it, or NO_ROOT
    bool in_place;
    struct op *op; // or NULL
    // The size that all ranks should agree on, or SIZE_VARIES: the whole vector of a reduction, all blocks
    // of MPI_Allgatherv, the room for a block of MPI_Allgather, and otherwise one block as it is sent.
    int64_t bytes;
    struct side send, receive;

    // Set when the call begins.
    uint64_t sequence; // see state.h
    struct signature signature;
};

// Sets `bytes` to the size of the send side. It assigns member by member: an initializer would first clear
// the whole structure, which takes longer than all the rest.
static ALWAYS_INLINE void call_init(struct collective *call, enum collective_kind kind, struct side send,
                                    struct side receive, int root, struct comm *comm)
{
    call->comm = comm;
    call->kind = kind;
    call->root = root;
    call->in_place = false;
    call->op = NULL;
    call->bytes = side_bytes(&send);
    call->send = send;
    call->receive = receive;
}

// How many blocks a side has, if it has one for each peer.
static inline int destination_count(const struct collective *call)
{
    if (kind_is_neighbourly(call->kind))
        return comm_neighbours(call->comm)->destination_count;
    return kind_reduces(call->kind) ? call->comm->size : call->comm->peer_count;
}

static inline int source_count(const struct collective *call)
{
    return kind_is_neighbourly(call->kind) ? comm_neighbours(call->comm)->source_count
                                           : call->comm->peer_count;
}

// The datatype that the operation is applied to: for a predefined operation, a derived datatype's element.
static inline struct datatype *reduction_type(const struct collective *call)
{
    struct datatype *type = call->root == MPI_ROOT ? call->receive.type : call->send.type;
    return object_is_predefined(&call->op->object) && type->element ? type->element : type;
}

// A program's own operation may not commute, whatever the program declared.
static inline bool keeps_rank_order(const struct collective *call)
{
    return call->op && !object_is_predefined(&call->op->object);
}
