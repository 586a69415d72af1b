// The barrier, and the collectives that move data to or from a root.
#include "api/coll/coll.h"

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
static ALWAYS_INLINE status check_rooted(struct side *one, struct side *all, int root, struct comm *comm,
                                         bool *in_place)
{
    TRY(check_root(root, comm));
    if (root < 0)
        *one = no_side();
    if (!is_root(root, comm)) {
        *all = no_side();
        return check_block(one);
    }
    TRY(check_blocks(all, comm->peer_count, false));
    if (comm_is_inter(comm))
        return OK;
    struct side own = side_part(all, comm->rank);
    TRY(find_in_place(one, &own, comm, in_place));
    if (*in_place)
        *one = own;
    return check_block(one);
}

static ALWAYS_INLINE status rooted(enum collective_kind kind, struct side send, struct side receive, int root,
                                   struct comm *comm, struct mode mode)
{
    bool gathers = kind == COLL_GATHER || kind == COLL_GATHERV, in_place = false;
    TRY(check_rooted(gathers ? &send : &receive, gathers ? &receive : &send, root, comm, &in_place));
    struct collective call;
    call_init(&call, kind, send, receive, root, comm);
    call.in_place = in_place;
    if (kind == COLL_GATHERV || kind == COLL_SCATTERV || comm_is_inter(comm))
        call.bytes = SIZE_VARIES;
    else if (!gathers && root != comm->rank)
        call.bytes = side_bytes(&receive);
    return begin(mode, &call);
}

status api_gather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                  int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm)
{
    return rooted(COLL_GATHER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                  comm, BLOCKING);
}

status api_igather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                   int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm,
                   struct request **request)
{
    return rooted(COLL_GATHER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                  comm, NONBLOCKING(request));
}

status api_gather_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                       int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm,
                       UNUSED struct info *info, struct request **request)
{
    return rooted(COLL_GATHER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                  comm, PERSISTENT(request));
}

status api_gatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                   struct numbers recvcounts, struct numbers displs, struct datatype *recvtype, int root,
                   struct comm *comm)
{
    return rooted(COLL_GATHERV, EVEN(sendbuf, sendcount, sendtype),
                  UNEVEN(recvbuf, recvcounts, displs, recvtype), root, comm, BLOCKING);
}

status api_igatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                    struct numbers recvcounts, struct numbers displs, struct datatype *recvtype, int root,
                    struct comm *comm, struct request **request)
{
    return rooted(COLL_GATHERV, EVEN(sendbuf, sendcount, sendtype),
                  UNEVEN(recvbuf, recvcounts, displs, recvtype), root, comm, NONBLOCKING(request));
}

status api_gatherv_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                        struct numbers recvcounts, struct numbers displs, struct datatype *recvtype, int root,
                        struct comm *comm, UNUSED struct info *info, struct request **request)
{
    return rooted(COLL_GATHERV, EVEN(sendbuf, sendcount, sendtype),
                  UNEVEN(recvbuf, recvcounts, displs, recvtype), root, comm, PERSISTENT(request));
}

status api_scatter(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                   int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm)
{
    return rooted(COLL_SCATTER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                  comm, BLOCKING);
}

status api_iscatter(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                    int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm,
                    struct request **request)
{
    return rooted(COLL_SCATTER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                  comm, NONBLOCKING(request));
}

status api_scatter_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                        int64_t recvcount, struct datatype *recvtype, int root, struct comm *comm,
                        UNUSED struct info *info, struct request **request)
{
    return rooted(COLL_SCATTER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype), root,
                  comm, PERSISTENT(request));
}

status api_scatterv(const void *sendbuf, struct numbers sendcounts, struct numbers displs,
                    struct datatype *sendtype, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                    int root, struct comm *comm)
{
    return rooted(COLL_SCATTERV, UNEVEN(sendbuf, sendcounts, displs, sendtype),
                  EVEN(recvbuf, recvcount, recvtype), root, comm, BLOCKING);
}

status api_iscatterv(const void *sendbuf, struct numbers sendcounts, struct numbers displs,
                     struct datatype *sendtype, void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                     int root, struct comm *comm, struct request **request)
{
    return rooted(COLL_SCATTERV, UNEVEN(sendbuf, sendcounts, displs, sendtype),
                  EVEN(recvbuf, recvcount, recvtype), root, comm, NONBLOCKING(request));
}

status api_scatterv_init(const void *sendbuf, struct numbers sendcounts, struct numbers displs,
                         struct datatype *sendtype, void *recvbuf, int64_t recvcount,
                         struct datatype *recvtype, int root, struct comm *comm, UNUSED struct info *info,
                         struct request **request)
{
    return rooted(COLL_SCATTERV, UNEVEN(sendbuf, sendcounts, displs, sendtype),
                  EVEN(recvbuf, recvcount, recvtype), root, comm, PERSISTENT(request));
}
