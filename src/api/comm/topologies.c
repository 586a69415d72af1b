#include "api/comm/topologies.h"

#include "api/calls.h"
#include "api/comm/communicators.h"
#include "coll/coll.h"

#include <inttypes.h>

static const char *kind_name(int kind)
{
    return kind == MPI_CART ? "Cartesian" : kind == MPI_GRAPH ? "graph" : "distributed graph";
}

status check_topology(const struct comm *comm, int kind)
{
    char label[COMM_LABEL_BYTES];
    if (!comm->topology || comm->topology->kind != kind)
        return fail(MPI_ERR_TOPOLOGY, "%s has no %s topology", comm_label(comm, label), kind_name(kind));
    return OK;
}

status give_integers(const char *what, const int *from, int count, int *to, int room)
{
    count = (int)smaller(count, room);
    TRY(check_list(to, count, what));
    if (count > 0)
        memcpy(to, from, (size_t)count * sizeof *to);
    return OK;
}

status map_to_first_ranks(const struct comm *comm, int64_t count, int *newrank)
{
    TRY(check_intracomm(comm));
    if (count > comm->size)
        return fail(MPI_ERR_ARG, "the topology needs %" PRId64 " ranks, and the communicator has %d", count,
                    comm->size);
    *newrank = comm->rank < count ? comm->rank : MPI_UNDEFINED;
    return OK;
}

static int same_rank(UNUSED const void *subject, int rank)
{
    return rank;
}

status comm_of_first_ranks(struct comm *comm, int64_t count, struct comm **newcomm)
{
    int newrank = 0;
    TRY(map_to_first_ranks(comm, count, &newrank));
    TRY(coll_barrier(comm));
    *newcomm = comm_for_program(
        count == comm->size ? comm_duplicate(comm) : comm_subset(comm, (int)count, same_rank, NULL), comm);
    return OK;
}

status api_topo_test(struct comm *comm, int *topology)
{
    *topology = comm->topology ? comm->topology->kind : MPI_UNDEFINED;
    return OK;
}
