#include "coll/coll.h"

#include "base/memory.h"
#include "coll/begin.h"

static status run(struct comm *comm, struct collective call)
{
    call.comm = comm;
    call.form = FORM_INTERNAL;
    return collective_begin(&call, NULL);
}

static status move(struct comm *comm, enum collective_kind kind, int64_t bytes, struct side send,
                   struct side receive)
{
    bool sizes_differ = comm_is_inter(comm) && kind != COLL_BARRIER;
    return run(comm, (struct collective){.kind = kind,
                                         .root = NO_ROOT,
                                         .bytes = sizes_differ ? SIZE_VARIES : bytes,
                                         .send = send,
                                         .receive = receive});
}

status coll_barrier(struct comm *comm)
{
    return move(comm, COLL_BARRIER, 0, side_of_bytes(NULL, 0), side_of_bytes(NULL, 0));
}

status coll_bcast(void *data, int64_t bytes, int root, struct comm *comm)
{
    struct side side = side_of_bytes(data, bytes);
    return run(comm, (struct collective){
                         .kind = COLL_BCAST, .root = root, .bytes = bytes, .send = side, .receive = side});
}

status coll_allgather(const void *mine, int64_t bytes, void *all, struct comm *comm)
{
    return move(comm, COLL_ALLGATHER, bytes, side_of_bytes(mine, bytes), side_of_bytes(all, bytes));
}

status coll_alltoall(const void *out, int64_t bytes_each, void *in, struct comm *comm)
{
    return move(comm, COLL_ALLTOALL, bytes_each, side_of_bytes(out, bytes_each),
                side_of_bytes(in, bytes_each));
}

static struct side side_of_blocks(const void *base, const struct blocks *blocks)
{
    return (struct side){base, 0, &builtin_types[TYPE_BYTE], blocks};
}

status coll_allgatherv(const void *mine, void *all, const int64_t *bytes_from, struct comm *comm)
{
    struct blocks blocks;
    SCOPED int64_t *starts = blocks_in_a_row(&blocks, (struct numbers){(void *)bytes_from, true}, comm->size);
    return move(comm, COLL_ALLGATHERV, starts[comm->size], side_of_bytes(mine, bytes_from[comm->rank]),
                side_of_blocks(all, &blocks));
}

status coll_alltoallv(const void *out, const int64_t *bytes_to, void *in, const int64_t *bytes_from,
                      struct comm *comm)
{
    struct blocks sent, received;
    int64_t *sent_starts = blocks_in_a_row(&sent, (struct numbers){(void *)bytes_to, true}, comm->peer_count);
    int64_t *starts =
        blocks_in_a_row(&received, (struct numbers){(void *)bytes_from, true}, comm->peer_count);
    status result =
        move(comm, COLL_ALLTOALLV, SIZE_VARIES, side_of_blocks(out, &sent), side_of_blocks(in, &received));
    free(sent_starts);
    free(starts);
    return result;
}

static status reduce_in_place(enum collective_kind kind, void *data, int64_t count, enum builtin_type type,
                              enum builtin_op op, struct comm *comm)
{
    struct side side = {data, count, &builtin_types[type], NULL};
    return run(comm, (struct collective){.kind = kind,
                                         .root = NO_ROOT,
                                         .in_place = true,
                                         .op = &builtin_ops[op],
                                         .bytes = count * side.type->size,
                                         .send = side,
                                         .receive = side});
}

status coll_allreduce(void *data, int64_t count, enum builtin_type type, enum builtin_op op,
                      struct comm *comm)
{
    return reduce_in_place(COLL_ALLREDUCE, data, count, type, op, comm);
}

status coll_scan(void *data, int64_t count, enum builtin_type type, enum builtin_op op, struct comm *comm)
{
    return reduce_in_place(COLL_SCAN, data, count, type, op, comm);
}
