// The collectives among the neighbours of a topology.
#include "api/coll/coll.h"

static status exchange(enum collective_kind kind, struct side send, struct side receive, struct comm *comm,
                       struct mode mode)
{
    const struct neighbours *neighbours = comm_neighbours(comm);
    char label[COMM_LABEL_BYTES];
    if (!neighbours)
        return fail(MPI_ERR_TOPOLOGY, "%s has no topology", comm_label(comm, label));
    TRY(check_blocks(&send, neighbours->destination_count, kind == COLL_NEIGHBOR_ALLTOALLW));
    TRY(check_blocks(&receive, neighbours->source_count, kind == COLL_NEIGHBOR_ALLTOALLW));
    return begin(mode, &(struct collective){.comm = comm,
                                            .kind = kind,
                                            .root = NO_ROOT,
                                            .bytes = SIZE_VARIES,
                                            .send = send,
                                            .receive = receive});
}

status api_neighbor_allgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                              void *recvbuf, int64_t recvcount, struct datatype *recvtype, struct comm *comm)
{
    return exchange(COLL_NEIGHBOR_ALLGATHER, EVEN(sendbuf, sendcount, sendtype),
                    EVEN(recvbuf, recvcount, recvtype), comm, BLOCKING);
}

status api_ineighbor_allgather(const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                               void *recvbuf, int64_t recvcount, struct datatype *recvtype, struct comm *comm,
                               struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLGATHER, EVEN(sendbuf, sendcount, sendtype),
                    EVEN(recvbuf, recvcount, recvtype), comm, NONBLOCKING(request));
}

status api_neighbor_allgather_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                                   void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                                   struct comm *comm, UNUSED struct info *info, struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLGATHER, EVEN(sendbuf, sendcount, sendtype),
                    EVEN(recvbuf, recvcount, recvtype), comm, PERSISTENT(request));
}

status api_neighbor_allgatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                               void *recvbuf, struct numbers recvcounts, struct numbers displs,
                               struct datatype *recvtype, struct comm *comm)
{
    return exchange(COLL_NEIGHBOR_ALLGATHERV, EVEN(sendbuf, sendcount, sendtype),
                    UNEVEN(recvbuf, recvcounts, displs, recvtype), comm, BLOCKING);
}

status api_ineighbor_allgatherv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                                void *recvbuf, struct numbers recvcounts, struct numbers displs,
                                struct datatype *recvtype, struct comm *comm, struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLGATHERV, EVEN(sendbuf, sendcount, sendtype),
                    UNEVEN(recvbuf, recvcounts, displs, recvtype), comm, NONBLOCKING(request));
}

status api_neighbor_allgatherv_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                                    void *recvbuf, struct numbers recvcounts, struct numbers displs,
                                    struct datatype *recvtype, struct comm *comm, UNUSED struct info *info,
                                    struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLGATHERV, EVEN(sendbuf, sendcount, sendtype),
                    UNEVEN(recvbuf, recvcounts, displs, recvtype), comm, PERSISTENT(request));
}

status api_neighbor_alltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, void *recvbuf,
                             int64_t recvcount, struct datatype *recvtype, struct comm *comm)
{
    return exchange(COLL_NEIGHBOR_ALLTOALL, EVEN(sendbuf, sendcount, sendtype),
                    EVEN(recvbuf, recvcount, recvtype), comm, BLOCKING);
}

status api_ineighbor_alltoall(const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                              void *recvbuf, int64_t recvcount, struct datatype *recvtype, struct comm *comm,
                              struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLTOALL, EVEN(sendbuf, sendcount, sendtype),
                    EVEN(recvbuf, recvcount, recvtype), comm, NONBLOCKING(request));
}

status api_neighbor_alltoall_init(const void *sendbuf, int64_t sendcount, struct datatype *sendtype,
                                  void *recvbuf, int64_t recvcount, struct datatype *recvtype,
                                  struct comm *comm, UNUSED struct info *info, struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLTOALL, EVEN(sendbuf, sendcount, sendtype),
                    EVEN(recvbuf, recvcount, recvtype), comm, PERSISTENT(request));
}

status api_neighbor_alltoallv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                              struct datatype *sendtype, void *recvbuf, struct numbers recvcounts,
                              struct numbers rdispls, struct datatype *recvtype, struct comm *comm)
{
    return exchange(COLL_NEIGHBOR_ALLTOALLV, UNEVEN(sendbuf, sendcounts, sdispls, sendtype),
                    UNEVEN(recvbuf, recvcounts, rdispls, recvtype), comm, BLOCKING);
}

status api_ineighbor_alltoallv(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                               struct datatype *sendtype, void *recvbuf, struct numbers recvcounts,
                               struct numbers rdispls, struct datatype *recvtype, struct comm *comm,
                               struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLTOALLV, UNEVEN(sendbuf, sendcounts, sdispls, sendtype),
                    UNEVEN(recvbuf, recvcounts, rdispls, recvtype), comm, NONBLOCKING(request));
}

status api_neighbor_alltoallv_init(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                                   struct datatype *sendtype, void *recvbuf, struct numbers recvcounts,
                                   struct numbers rdispls, struct datatype *recvtype, struct comm *comm,
                                   UNUSED struct info *info, struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLTOALLV, UNEVEN(sendbuf, sendcounts, sdispls, sendtype),
                    UNEVEN(recvbuf, recvcounts, rdispls, recvtype), comm, PERSISTENT(request));
}

status api_neighbor_alltoallw(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                              struct datatypes sendtypes, void *recvbuf, struct numbers recvcounts,
                              struct numbers rdispls, struct datatypes recvtypes, struct comm *comm)
{
    return exchange(COLL_NEIGHBOR_ALLTOALLW, TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    TYPED(recvbuf, recvcounts, rdispls, recvtypes), comm, BLOCKING);
}

status api_ineighbor_alltoallw(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                               struct datatypes sendtypes, void *recvbuf, struct numbers recvcounts,
                               struct numbers rdispls, struct datatypes recvtypes, struct comm *comm,
                               struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLTOALLW, TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    TYPED(recvbuf, recvcounts, rdispls, recvtypes), comm, NONBLOCKING(request));
}

status api_neighbor_alltoallw_init(const void *sendbuf, struct numbers sendcounts, struct numbers sdispls,
                                   struct datatypes sendtypes, void *recvbuf, struct numbers recvcounts,
                                   struct numbers rdispls, struct datatypes recvtypes, struct comm *comm,
                                   UNUSED struct info *info, struct request **request)
{
    return exchange(COLL_NEIGHBOR_ALLTOALLW, TYPED(sendbuf, sendcounts, sdispls, sendtypes),
                    TYPED(recvbuf, recvcounts, rdispls, recvtypes), comm, PERSISTENT(request));
}
