// The collectives that move data from every rank to every rank.
#include "api/coll/coll.h"

static ALWAYS_INLINE status allgather(enum collective_kind kind, struct side send, struct side receive,
                                      struct comm *comm, struct mode mode)
{
    bool in_place = false;
    TRY(check_blocks(&receive, comm->peer_count, false));
    struct side own = comm_is_inter(comm) ? no_side() : side_part(&receive, comm->rank);
    TRY(find_in_place(&send, &own, comm, &in_place));
    if (in_place)
        send = own;
    TRY(check_block(&send));

    struct collective call;
    call_init(&call, kind, send, receive, NO_ROOT, comm);
    call.in_place = in_place;
    call.bytes = comm_is_inter(comm) ? SIZE_VARIES : side_bytes(&receive);
    for (int rank = 0; receive.blocks && !comm_is_inter(comm) && rank < comm->size; rank++)
        call.bytes += numbers_get(receive.blocks->counts, rank) * receive.type->size;
    return begin(mode, &call);
}

status api_allgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                     int64_t recvcount, struct datatype *recvtype, struct comm *comm)
{
    return allgather(COLL_ALLGATHER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype),
                     comm, BLOCKING);
}

status api_iallgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                      int64_t recvcount, struct datatype *recvtype, struct comm *comm,
                      struct request **request)
{
    return allgather(COLL_ALLGATHER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype),
                     comm, NONBLOCKING(request));
}

status api_allgather_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                          int64_t recvcount, struct datatype *recvtype, struct comm *comm,
                          UNUSED struct info *info, struct request **request)
{
    return allgather(COLL_ALLGATHER, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype),
                     comm, PERSISTENT(request));
}

status api_allgatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                      struct numbers recvcounts, struct numbers displs, struct datatype *recvtype,
                      struct comm *comm)
{
    return allgather(COLL_ALLGATHERV, EVEN(sendbuf, sendcount, sendtype),
                     UNEVEN(recvbuf, recvcounts, displs, recvtype), comm, BLOCKING);
}

status api_iallgatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                       struct numbers recvcounts, struct numbers displs, struct datatype *recvtype,
                       struct comm *comm, struct request **request)
{
    return allgather(COLL_ALLGATHERV, EVEN(sendbuf, sendcount, sendtype),
                     UNEVEN(recvbuf, recvcounts, displs, recvtype), comm, NONBLOCKING(request));
}

status api_allgatherv_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                           struct numbers recvcounts, struct numbers displs, struct datatype *recvtype,
                           struct comm *comm, UNUSED struct info *info, struct request **request)
{
    return allgather(COLL_ALLGATHERV, EVEN(sendbuf, sendcount, sendtype),
                     UNEVEN(recvbuf, recvcounts, displs, recvtype), comm, PERSISTENT(request));
}

// Uneven blocks may share a base and still lie apart.
static bool has_same_arrays(const struct blocks *a, const struct blocks *b)
{
    return a->counts.at == b->counts.at && a->displacements.at == b->displacements.at &&
           a->types.at == b->types.at;
}

static ALWAYS_INLINE status alltoall(enum collective_kind kind, struct side send, struct side receive,
                                     struct comm *comm, struct mode mode)
{
    bool in_place = false;
    TRY(check_blocks(&receive, comm->peer_count, kind == COLL_ALLTOALLW));
    TRY(find_in_place(&send, &receive, comm, &in_place));
    if (send.blocks && send.base && send.base == receive.base && send.type == receive.type &&
        !comm_is_inter(comm) && has_same_arrays(send.blocks, receive.blocks)) {
        TRY(check_alias(comm));
        in_place = true;
    }
    if (in_place)
        send = receive;
    else
        TRY(check_blocks(&send, comm->peer_count, kind == COLL_ALLTOALLW));

    struct collective call;
    call_init(&call, kind, send, receive, NO_ROOT, comm);
    call.in_place = in_place;
    if (kind != COLL_ALLTOALL || comm_is_inter(comm))
        call.bytes = SIZE_VARIES;
    return begin(mode, &call);
}

status api_alltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                    int64_t recvcount, struct datatype *recvtype, struct comm *comm)
{
    return alltoall(COLL_ALLTOALL, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype),
                    comm, BLOCKING);
}

status api_ialltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                     int64_t recvcount, struct datatype *recvtype, struct comm *comm,
                     struct request **request)
{
    return alltoall(COLL_ALLTOALL, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype),
                    comm, NONBLOCKING(request));
}

status api_alltoall_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                         int64_t recvcount, struct datatype *recvtype, struct comm *comm,
                         UNUSED struct info *info, struct request **request)
{
    return alltoall(COLL_ALLTOALL, EVEN(sendbuf, sendcount, sendtype), EVEN(recvbuf, recvcount, recvtype),
                    comm, PERSISTENT(request));
}

status api_alltoallv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                     struct datatype *sendtype, void *recvbuf, struct numbers recvcounts,
                     struct numbers rdispls, struct datatype *recvtype, struct comm *comm)
{
    return alltoall(COLL_ALLTOALLV, UNEVEN(sendbuf, sendcounts, sdispls, sendtype),
                    UNEVEN(recvbuf, recvcounts, rdispls, recvtype), comm, BLOCKING);
}

status api_ialltoallv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                      struct datatype *sendtype, void *recvbuf, struct numbers recvcounts,
                      struct numbers rdispls, struct datatype *recvtype, struct comm *comm,
                      struct request **request)
{
    return alltoall(COLL_ALLTOALLV, UNEVEN(sendbuf, sendcounts, sdispls, sendtype),
                    UNEVEN(recvbuf, recvcounts, rdispls, recvtype), comm, NONBLOCKING(request));
}

status api_alltoallv_init(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                          struct datatype *sendtype, void *recvbuf, struct numbers recvcounts,
                          struct numbers rdispls, struct datatype *recvtype, struct comm *comm,
                          UNUSED struct info *info, struct request **request)
{
    return alltoall(COLL_ALLTOALLV, UNEVEN(sendbuf, sendcounts, sdispls, sendtype),
                    UNEVEN(recvbuf, recvcounts, rdispls, recvtype), comm, PERSISTENT(request));
}

status api_alltoallw(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                     struct datatypes sendtypes, void *recvbuf, struct numbers recvcounts,
                     struct numbers rdispls, struct datatypes recvtypes, struct comm *comm)
{
    return alltoall(COLL_ALLTOALLW, TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    TYPED(recvbuf, recvcounts, rdispls, recvtypes), comm, BLOCKING);
}

status api_ialltoallw(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                      struct datatypes sendtypes, void *recvbuf, struct numbers recvcounts,
                      struct numbers rdispls, struct datatypes recvtypes, struct comm *comm,
                      struct request **request)
{
    return alltoall(COLL_ALLTOALLW, TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    TYPED(recvbuf, recvcounts, rdispls, recvtypes), comm, NONBLOCKING(request));
}

status api_alltoallw_init(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                          struct datatypes sendtypes, void *recvbuf, struct numbers recvcounts,
                          struct numbers rdispls, struct datatypes recvtypes, struct comm *comm,
                          UNUSED struct info *info, struct request **request)
{
    return alltoall(COLL_ALLTOALLW, TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    TYPED(recvbuf, recvcounts, rdispls, recvtypes), comm, PERSISTENT(request));
}
