// The collectives that apply an operation.
#include "api/coll/coll.h"

#include "base/memory.h"

static ALWAYS_INLINE status check_operation(const struct op *op, const struct datatype *type)
{
    if (unlikely(op == &builtin_ops[OP_REPLACE] || op == &builtin_ops[OP_NO_OP]))
        return fail(MPI_ERR_OP, "%s is only for one-sided calls", op_label(op));
    return op_check(op, type);
}

// For a rank that has both a vector and room for a result of the same length.
static ALWAYS_INLINE status reduce_into(enum collective_kind kind, const void *sendbuf, void *recvbuf,
                                        int64_t count, struct datatype *type, struct op *op, int root,
                                        struct comm *comm, struct mode mode)
{
    struct side send = EVEN(sendbuf, count, type), receive = EVEN(recvbuf, count, type);
    bool in_place = false;
    TRY(check_block(&receive));
    TRY(find_in_place(&send, &receive, comm, &in_place));
    if (in_place)
        send.base = recvbuf;
    else if (unlikely(!sendbuf))
        TRY(check_block(&send));
    TRY(check_operation(op, type));
    struct collective call;
    call_init(&call, kind, send, receive, root, comm);
    call.in_place = in_place;
    call.op = op;
    return begin(mode, &call);
}

// For a rank that has only a vector, only a result, or neither.
static ALWAYS_INLINE status reduce_with_one_side(enum collective_kind kind, struct side send,
                                                 struct side receive, struct op *op, int root,
                                                 struct comm *comm, struct mode mode)
{
    const struct side *used = root == MPI_ROOT ? &receive : &send;
    TRY(check_block(used));
    if (root != MPI_PROC_NULL)
        TRY(check_operation(op, used->type));
    struct collective call;
    call_init(&call, kind, send, receive, root, comm);
    call.op = op;
    call.bytes = side_bytes(used);
    return begin(mode, &call);
}

static status reduce(enum collective_kind kind, const void *sendbuf, void *recvbuf, int64_t count,
                     struct datatype *type, struct op *op, int root, struct comm *comm, struct mode mode)
{
    TRY(check_root(root, comm));
    if (root == comm->rank && !comm_is_inter(comm))
        return reduce_into(kind, sendbuf, recvbuf, count, type, op, root, comm, mode);
    return reduce_with_one_side(kind, root >= 0 ? EVEN(sendbuf, count, type) : no_side(),
                                root == MPI_ROOT ? EVEN(recvbuf, count, type) : no_side(), op, root, comm,
                                mode);
}

static ALWAYS_INLINE status allreduce(enum collective_kind kind, const void *sendbuf, void *recvbuf,
                                      int64_t count, struct datatype *type, struct op *op, struct comm *comm,
                                      struct mode mode)
{
    return reduce_into(kind, sendbuf, recvbuf, count, type, op, NO_ROOT, comm, mode);
}

static status scan(enum collective_kind kind, const void *sendbuf, void *recvbuf, int64_t count,
                   struct datatype *type, struct op *op, struct comm *comm, struct mode mode)
{
    if (comm_is_inter(comm))
        return fail(MPI_ERR_COMM, "a scan is not defined on an intercommunicator");
    // The first rank of an exclusive scan gets no result, so its receive buffer may be invalid.
    if (kind == COLL_EXSCAN && comm->rank == 0 && sendbuf != MPI_IN_PLACE && sendbuf != recvbuf)
        return reduce_with_one_side(kind, EVEN(sendbuf, count, type), no_side(), op, NO_ROOT, comm, mode);
    return reduce_into(kind, sendbuf, recvbuf, count, type, op, NO_ROOT, comm, mode);
}

// `send` has a block for each rank of this group, and `count` elements in all.
static status reduce_and_scatter(enum collective_kind kind, struct side send, int64_t count, void *recvbuf,
                                 struct op *op, struct comm *comm, struct mode mode)
{
    int64_t bytes = count * send.type->size;
    struct side receive = EVEN(recvbuf, side_part(&send, comm->rank).count, send.type);
    bool in_place = false;
    TRY(check_block(&receive));
    TRY(find_in_place(&EVEN(send.base, count, send.type), &EVEN(recvbuf, count, send.type), comm, &in_place));
    if (in_place)
        send.base = recvbuf;
    TRY(check_block(&EVEN(send.base, count, send.type)));
    TRY(check_operation(op, send.type));
    return begin(mode, &(struct collective){.comm = comm,
                                            .kind = kind,
                                            .root = NO_ROOT,
                                            .in_place = in_place,
                                            .op = op,
                                            .bytes = bytes,
                                            .send = send,
                                            .receive = receive});
}

static status reduce_scatter_block(enum collective_kind kind, const void *sendbuf, void *recvbuf,
                                   int64_t count, struct datatype *type, struct op *op, struct comm *comm,
                                   struct mode mode)
{
    TRY(check_blocks(&EVEN(recvbuf, count, type), comm->size, false));
    return reduce_and_scatter(kind, EVEN(sendbuf, count, type), type->size ? count * comm->size : 0, recvbuf,
                              op, comm, mode);
}

static status reduce_scatter(enum collective_kind kind, const void *sendbuf, void *recvbuf,
                             struct numbers counts, struct datatype *type, struct op *op, struct comm *comm,
                             struct mode mode)
{
    struct blocks blocks;
    TRY(check_array(counts.at, comm->size, "counts"));
    SCOPED int64_t *starts = blocks_in_a_row(&blocks, counts, comm->size);
    TRY(check_blocks(&(struct side){sendbuf == MPI_IN_PLACE ? recvbuf : sendbuf, 0, type, &blocks},
                     comm->size, false));
    return reduce_and_scatter(kind, (struct side){sendbuf, 0, type, &blocks}, starts[comm->size], recvbuf, op,
                              comm, mode);
}

#include "api/coll_reductions.inc"
