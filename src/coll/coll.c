#include "coll/coll.h"

#include "coll/call.h"

static status run(struct collective *call)
{
    call->form = FORM_INTERNAL;
    return collective_begin(call, NULL);
}

static ALWAYS_INLINE status move(struct comm *comm, enum collective_kind kind, int64_t bytes,
                                 struct side send, struct side receive)
{
    struct collective call;
    call_init(&call, kind, send, receive, NO_ROOT, comm);
    call.bytes = comm_is_inter(comm) && kind != COLL_BARRIER ? SIZE_VARIES : bytes;
    return run(&call);
}

status coll_barrier(struct comm *comm)
{
    return move(comm, COLL_BARRIER, 0, side_of_bytes(NULL, 0), side_of_bytes(NULL, 0));
}

status coll_bcast(void *data, int64_t bytes, int root, struct comm *comm)
{
    struct collective call;
    call_init(&call, COLL_BCAST, side_of_bytes(data, bytes), side_of_bytes(data, bytes), root, comm);
    return run(&call);
}

status coll_allgather(const void *mine, int64_t bytes, void *all, struct comm *comm)
{
    return move(comm, COLL_ALLGATHER, bytes, side_of_bytes(mine, bytes), side_of_bytes(all, bytes));
}

static status reduce_in_place(enum collective_kind kind, void *data, int64_t count, enum builtin_type type,
                              enum builtin_op op, struct comm *comm)
{
    struct side side = {data, count, &builtin_types[type], NULL};
    struct collective call;
    call_init(&call, kind, side, side, NO_ROOT, comm);
    call.in_place = true;
    call.op = &builtin_ops[op];
    return run(&call);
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
