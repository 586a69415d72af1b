// The collectives that apply an operation.
#include "api/coll/coll.h"

#include "base/memory.h"

static COLD status check_operation_on_bytes(const struct op *op, struct comm *comm)
{
    uint32_t id = op->object.id;
    if (!object_is_predefined(&op->object) || id == OP_BAND || id == OP_BOR || id == OP_BXOR ||
        overlooks_mistakes(comm))
        return OK;
    return fail(MPI_ERR_OP, "%s is not defined for MPI_BYTE: use MPI_UNSIGNED_CHAR", op_label(op));
}

static ALWAYS_INLINE status check_operation(const struct op *op, const struct datatype *type,
                                            struct comm *comm)
{
    if (unlikely(type == &builtin_types[TYPE_BYTE]))
        TRY(check_operation_on_bytes(op, comm));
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
    TRY(check_operation(op, type, comm));
    struct collective call;
    call_init(&call, kind, send, receive, root, comm);
    call.in_place = in_place;
    call.op = op;
    return begin(mode, &call);
}

// For a rank that has only a vector, only a result, or neither.
static status reduce_with_one_side(enum collective_kind kind, struct side send, struct side receive,
                                   struct op *op, int root, struct comm *comm, struct mode mode)
{
    const struct side *used = root == MPI_ROOT ? &receive : &send;
    TRY(check_block(used));
    if (root != MPI_PROC_NULL)
        TRY(check_operation(op, used->type, comm));
    return begin(mode, &(struct collective){.comm = comm,
                                            .kind = kind,
                                            .root = root,
                                            .op = op,
                                            .bytes = side_bytes(used),
                                            .send = send,
                                            .receive = receive});
}

static status reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type, struct op *op,
                     int root, struct comm *comm, struct mode mode)
{
    TRY(check_root(root, comm));
    if (root == comm->rank && !comm_is_inter(comm))
        return reduce_into(COLL_REDUCE, sendbuf, recvbuf, count, type, op, root, comm, mode);
    return reduce_with_one_side(COLL_REDUCE, root >= 0 ? EVEN(sendbuf, count, type) : no_side(),
                                root == MPI_ROOT ? EVEN(recvbuf, count, type) : no_side(), op, root, comm,
                                mode);
}

status api_reduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype, struct op *op,
                  int root, struct comm *comm)
{
    return reduce(sendbuf, recvbuf, count, datatype, op, root, comm, BLOCKING);
}

status api_ireduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                   struct op *op, int root, struct comm *comm, struct request **request)
{
    return reduce(sendbuf, recvbuf, count, datatype, op, root, comm, NONBLOCKING(request));
}

status api_reduce_init(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                       struct op *op, int root, struct comm *comm, UNUSED struct info *info,
                       struct request **request)
{
    return reduce(sendbuf, recvbuf, count, datatype, op, root, comm, PERSISTENT(request));
}

status api_allreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                     struct op *op, struct comm *comm)
{
    return reduce_into(COLL_ALLREDUCE, sendbuf, recvbuf, count, datatype, op, NO_ROOT, comm, BLOCKING);
}

status api_iallreduce(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                      struct op *op, struct comm *comm, struct request **request)
{
    return reduce_into(COLL_ALLREDUCE, sendbuf, recvbuf, count, datatype, op, NO_ROOT, comm,
                       NONBLOCKING(request));
}

status api_allreduce_init(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                          struct op *op, struct comm *comm, UNUSED struct info *info,
                          struct request **request)
{
    return reduce_into(COLL_ALLREDUCE, sendbuf, recvbuf, count, datatype, op, NO_ROOT, comm,
                       PERSISTENT(request));
}

static status scan(enum collective_kind kind, const void *sendbuf, void *recvbuf, int64_t count,
                   struct datatype *type, struct op *op, struct comm *comm, struct mode mode)
{
    if (comm_is_inter(comm))
        return fail(MPI_ERR_COMM, "a scan is not defined on an intercommunicator");
    // The first rank of an exclusive scan gets no result, and may offer no room for one.
    if (kind == COLL_EXSCAN && comm->rank == 0 && sendbuf != MPI_IN_PLACE && sendbuf != recvbuf)
        return reduce_with_one_side(kind, EVEN(sendbuf, count, type), no_side(), op, NO_ROOT, comm, mode);
    return reduce_into(kind, sendbuf, recvbuf, count, type, op, NO_ROOT, comm, mode);
}

status api_scan(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype, struct op *op,
                struct comm *comm)
{
    return scan(COLL_SCAN, sendbuf, recvbuf, count, datatype, op, comm, BLOCKING);
}

status api_iscan(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype, struct op *op,
                 struct comm *comm, struct request **request)
{
    return scan(COLL_SCAN, sendbuf, recvbuf, count, datatype, op, comm, NONBLOCKING(request));
}

status api_scan_init(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                     struct op *op, struct comm *comm, UNUSED struct info *info, struct request **request)
{
    return scan(COLL_SCAN, sendbuf, recvbuf, count, datatype, op, comm, PERSISTENT(request));
}

status api_exscan(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype, struct op *op,
                  struct comm *comm)
{
    return scan(COLL_EXSCAN, sendbuf, recvbuf, count, datatype, op, comm, BLOCKING);
}

status api_iexscan(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                   struct op *op, struct comm *comm, struct request **request)
{
    return scan(COLL_EXSCAN, sendbuf, recvbuf, count, datatype, op, comm, NONBLOCKING(request));
}

status api_exscan_init(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *datatype,
                       struct op *op, struct comm *comm, UNUSED struct info *info, struct request **request)
{
    return scan(COLL_EXSCAN, sendbuf, recvbuf, count, datatype, op, comm, PERSISTENT(request));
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
    TRY(check_operation(op, send.type, comm));
    return begin(mode, &(struct collective){.comm = comm,
                                            .kind = kind,
                                            .root = NO_ROOT,
                                            .in_place = in_place,
                                            .op = op,
                                            .bytes = bytes,
                                            .send = send,
                                            .receive = receive});
}

static status reduce_scatter_block(const void *sendbuf, void *recvbuf, int64_t count, struct datatype *type,
                                   struct op *op, struct comm *comm, struct mode mode)
{
    TRY(check_blocks(&EVEN(recvbuf, count, type), comm->size, false));
    return reduce_and_scatter(COLL_REDUCE_SCATTER_BLOCK, EVEN(sendbuf, count, type),
                              type->size ? count * comm->size : 0, recvbuf, op, comm, mode);
}

status api_reduce_scatter_block(const void *sendbuf, void *recvbuf, int64_t recvcount,
                                struct datatype *datatype, struct op *op, struct comm *comm)
{
    return reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm, BLOCKING);
}

status api_ireduce_scatter_block(const void *sendbuf, void *recvbuf, int64_t recvcount,
                                 struct datatype *datatype, struct op *op, struct comm *comm,
                                 struct request **request)
{
    return reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm, NONBLOCKING(request));
}

status api_reduce_scatter_block_init(const void *sendbuf, void *recvbuf, int64_t recvcount,
                                     struct datatype *datatype, struct op *op, struct comm *comm,
                                     UNUSED struct info *info, struct request **request)
{
    return reduce_scatter_block(sendbuf, recvbuf, recvcount, datatype, op, comm, PERSISTENT(request));
}

static status reduce_scatter(const void *sendbuf, void *recvbuf, struct numbers counts, struct datatype *type,
                             struct op *op, struct comm *comm, struct mode mode)
{
    struct blocks blocks;
    TRY(check_array(counts.at, comm->size, "counts"));
    SCOPED int64_t *starts = blocks_in_a_row(&blocks, counts, comm->size);
    TRY(check_blocks(&(struct side){sendbuf == MPI_IN_PLACE ? recvbuf : sendbuf, 0, type, &blocks},
                     comm->size, false));
    return reduce_and_scatter(COLL_REDUCE_SCATTER, (struct side){sendbuf, 0, type, &blocks},
                              starts[comm->size], recvbuf, op, comm, mode);
}

status api_reduce_scatter(const void *sendbuf, void *recvbuf, struct numbers recvcounts,
                          struct datatype *datatype, struct op *op, struct comm *comm)
{
    return reduce_scatter(sendbuf, recvbuf, recvcounts, datatype, op, comm, BLOCKING);
}

status api_ireduce_scatter(const void *sendbuf, void *recvbuf, struct numbers recvcounts,
                           struct datatype *datatype, struct op *op, struct comm *comm,
                           struct request **request)
{
    return reduce_scatter(sendbuf, recvbuf, recvcounts, datatype, op, comm, NONBLOCKING(request));
}

status api_reduce_scatter_init(const void *sendbuf, void *recvbuf, struct numbers recvcounts,
                               struct datatype *datatype, struct op *op, struct comm *comm,
                               UNUSED struct info *info, struct request **request)
{
    return reduce_scatter(sendbuf, recvbuf, recvcounts, datatype, op, comm, PERSISTENT(request));
}
