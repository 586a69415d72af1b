// The barrier, and the collectives that move data to or from a root.
#include "api/coll.h"

static ALWAYS_INLINE status barrier(struct comm *comm, struct mode mode)
{
    struct collective call;
    call_init(&call, COLL_BARRIER, no_side(), no_side(), NO_ROOT, comm);
    return begin(mode, &call);
}

status api_barrier(struct comm *comm)
{
    return barrier(comm, BLOCKING);
}

status api_ibarrier(struct comm *comm, struct request **request)
{
    return barrier(comm, NONBLOCKING(request));
}

status api_barrier_init(struct comm *comm, UNUSED struct info *info, struct request **request)
{
    return barrier(comm, PERSISTENT(request));
}

static ALWAYS_INLINE status bcast(struct side data, int root, struct comm *comm, struct mode mode)
{
    TRY(check_root(root, comm));
    if (unlikely(root == MPI_PROC_NULL))
        data = no_side();
    TRY(check_block(&data));
    struct collective call;
    call_init(&call, COLL_BCAST, data, data, root, comm);
    return begin(mode, &call);
}

status api_bcast(void *buffer, int64_t count, struct datatype *datatype, int root, struct comm *comm)
{
    return bcast(EVEN(buffer, count, datatype), root, comm, BLOCKING);
}

status api_ibcast(void *buffer, int64_t count, struct datatype *datatype, int root, struct comm *comm,
                  struct request **request)
{
    return bcast(EVEN(buffer, count, datatype), root, comm, NONBLOCKING(request));
}

status api_bcast_init(void *buffer, int64_t count, struct datatype *datatype, int root, struct comm *comm,
                      UNUSED struct info *info, struct request **request)
{
    return bcast(EVEN(buffer, count, datatype), root, comm, PERSISTENT(request));
}

// Every rank has `one` block, and the root has `all`. A side that is not this rank's concern is emptied.
static status check_rooted(struct collective *call, struct side *one, struct side *all)
{
    struct comm *comm = call->comm;
    TRY(check_root(call->root, comm));
    if (call->root < 0)
        *one = no_side();
    if (!is_root(call->root, comm)) {
        *all = no_side();
        return check_block(one);
    }
    TRY(check_blocks(all, comm->peer_count, false));
    if (comm_is_inter(comm))
        return OK;
    struct side own = side_part(all, comm->rank);
    TRY(find_in_place(one, &own, comm, &call->in_place));
    if (call->in_place)
        *one = own;
    return check_block(one);
}

static status gather(enum collective_kind kind, struct side send, struct side receive, int root,
                     struct comm *comm, struct mode mode)
{
    struct collective call = {.comm = comm, .kind = kind, .root = root, .send = send, .receive = receive};
    TRY(check_rooted(&call, &call.send, &call.receive));
    call.bytes = kind == COLL_GATHERV || comm_is_inter(comm) ? SIZE_VARIES : side_bytes(&call.send);
    return begin(mode, &call);
}

status api_gather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                  int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm)
{
    return gather(COLL_GATHER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                  comm, BLOCKING);
}

status api_igather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                   int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm,
                   struct request **request)
{
    return gather(COLL_GATHER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                  comm, NONBLOCKING(request));
}

status api_gather_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                       int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm,
                       UNUSED struct info *info, struct request **request)
{
    return gather(COLL_GATHER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                  comm, PERSISTENT(request));
}

status api_gatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                   struct numbers recvcounts, struct numbers displs, struct datatype *recvtype, int root,
                   struct comm *comm)
{
    return gather(COLL_GATHERV, EVEN(sendbuf, sendcount, sendtype),
                  UNEVEN(recvbuf, recvcounts, displs, recvtype), root, comm, BLOCKING);
}

status api_igatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                    struct numbers recvcounts, struct numbers displs, struct datatype *recvtype, int root,
                    struct comm *comm, struct request **request)
{
    return gather(COLL_GATHERV, EVEN(sendbuf, sendcount, sendtype),
                  UNEVEN(recvbuf, recvcounts, displs, recvtype), root, comm, NONBLOCKING(request));
}

status api_gatherv_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                        struct numbers recvcounts, struct numbers displs, struct datatype *recvtype, int root,
                        struct comm *comm, UNUSED struct info *info, struct request **request)
{
    return gather(COLL_GATHERV, EVEN(sendbuf, sendcount, sendtype),
                  UNEVEN(recvbuf, recvcounts, displs, recvtype), root, comm, PERSISTENT(request));
}

static status scatter(enum collective_kind kind, struct side send, struct side receive, int root,
                      struct comm *comm, struct mode mode)
{
    struct collective call = {.comm = comm, .kind = kind, .root = root, .send = send, .receive = receive};
    TRY(check_rooted(&call, &call.receive, &call.send));
    call.bytes = kind == COLL_SCATTERV || comm_is_inter(comm)
                     ? SIZE_VARIES
                     : side_bytes(root == comm->rank ? &call.send : &call.receive);
    return begin(mode, &call);
}

status api_scatter(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                   int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm)
{
    return scatter(COLL_SCATTER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                   comm, BLOCKING);
}

status api_iscatter(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                    int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm,
                    struct request **request)
{
    return scatter(COLL_SCATTER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                   comm, NONBLOCKING(request));
}

status api_scatter_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                        int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm,
                        UNUSED struct info *info, struct request **request)
{
    return scatter(COLL_SCATTER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                   comm, PERSISTENT(request));
}

status api_scatterv(const void *sendbuf, struct numbers sendcounts, struct numbers displs,
                    struct datatype *sendtype, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                    int root, struct comm *comm)
{
    return scatter(COLL_SCATTERV, UNEVEN(sendbuf, sendcounts, displs, sendtype),
                   EVEN(recvbuf, recvcount, recvtype), root, comm, BLOCKING);
}

status api_iscatterv(const void *sendbuf, struct numbers sendcounts, struct numbers displs,
                     struct datatype *sendtype, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                     int root, struct comm *comm, struct request **request)
{
    return scatter(COLL_SCATTERV, UNEVEN(sendbuf, sendcounts, displs, sendtype),
                   EVEN(recvbuf, recvcount, recvtype), root, comm, NONBLOCKING(request));
}

status api_scatterv_init(const void *sendbuf, struct numbers sendcounts, struct numbers displs,
                         struct datatype *sendtype, void *recvbuf, int64_t recvcount,
                         struct datatype *recvtype, int root, struct comm *comm, UNUSED struct info *info,
                         struct request **request)
{
    return scatter(COLL_SCATTERV, UNEVEN(sendbuf, sendcounts, displs, sendtype),
                   EVEN(recvbuf, recvcount, recvtype), root, comm, PERSISTENT(request));
}
