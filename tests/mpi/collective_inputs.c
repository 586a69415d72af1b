// ranks: 1 2 4 7
// A nonblocking collective has read its short input and its arrays when it returns, and a persistent one when
// it is started. Each result is compared with that of the blocking call.
#include "forms.h"

enum { RANKS_MAX = 40, COUNT_MAX = 1024, INTS = 2 * RANKS_MAX * COUNT_MAX, KINDS = 18 };
static int out[INTS], in[INTS], wanted[INTS], counts[RANKS_MAX], starts[RANKS_MAX];

#define BEGIN(Name, name, ...)                                                                               \
    (form == BLOCKING      ? MPI_##Name(__VA_ARGS__)                                                         \
     : form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, &form_request)                                         \
                           : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &form_request))

static int begin(int kind, int count, MPI_Datatype type, int *result, int root, MPI_Comm comm)
{
#define EVEN(data) data, count, type
#define UNEVEN(data) data, counts, starts, type
#define SUM(count) out, result, count, type, MPI_SUM
    switch (kind) {
    case 0: return BEGIN(Bcast, bcast, EVEN(rank == root ? out : result), root, comm);
    case 1: return BEGIN(Gather, gather, EVEN(out), EVEN(result), root, comm);
    case 2: return BEGIN(Gatherv, gatherv, EVEN(out), UNEVEN(result), root, comm);
    case 3: return BEGIN(Scatter, scatter, EVEN(out), EVEN(result), root, comm);
    case 4: return BEGIN(Scatterv, scatterv, UNEVEN(out), EVEN(result), root, comm);
    case 5: return BEGIN(Allgather, allgather, EVEN(out), EVEN(result), comm);
    case 6: return BEGIN(Allgatherv, allgatherv, EVEN(out), UNEVEN(result), comm);
    case 7: return BEGIN(Alltoall, alltoall, EVEN(out), EVEN(result), comm);
    case 8: return BEGIN(Alltoallv, alltoallv, UNEVEN(out), UNEVEN(result), comm);
    case 9: return BEGIN(Neighbor_allgather, neighbor_allgather, EVEN(out), EVEN(result), comm);
    case 10: return BEGIN(Neighbor_alltoall, neighbor_alltoall, EVEN(out), EVEN(result), comm);
    case 11: return BEGIN(Neighbor_alltoallv, neighbor_alltoallv, UNEVEN(out), UNEVEN(result), comm);
    case 12: return BEGIN(Reduce, reduce, SUM(count), root, comm);
    case 13: return BEGIN(Allreduce, allreduce, SUM(count), comm);
    case 14: return BEGIN(Scan, scan, SUM(count), comm);
    case 15: return BEGIN(Exscan, exscan, SUM(count), comm);
    case 16: return BEGIN(Reduce_scatter_block, reduce_scatter_block, SUM(count), comm);
    default: return BEGIN(Reduce_scatter, reduce_scatter, SUM(counts), comm);
    }
}

// Each rank begins only when the one before it has spoiled its arguments.
static void run(int kind, int count, MPI_Datatype type, int *result, int first, MPI_Comm comm)
{
    int blocks = size < 2 ? 2 : size, ints = 2 * blocks * count;
    for (int i = 0; i < ints; i++) {
        out[i] = rank * 100000 + i;
        result[i] = -1;
    }
    for (int i = 0; i < blocks; i++) {
        counts[i] = count;
        starts[i] = (blocks - 1 - i) * count;
    }
    if (form != BLOCKING && rank != first)
        MPI_Recv(NULL, 0, MPI_INT, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    begin(kind, count, type, result, kind % size, comm);
    if (form == BLOCKING)
        return;
    memset(counts, 0x55, sizeof counts);
    memset(starts, 0x55, sizeof starts);
    if (form == PERSISTENT)
        MPI_Start(&form_request);
    memset(out, 0x55, (size_t)ints * sizeof *out);
    if (NEXT != first)
        MPI_Send(NULL, 0, MPI_INT, NEXT, 0, WORLD);
    MPI_Wait(&form_request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        MPI_Request_free(&form_request);
    for (int i = 0; i < ints; i++)
        EXPECT_EQUAL(in[i], wanted[i]);
}

TEST(short_inputs_and_arrays_may_change_once_the_call_has_returned)
{
    MPI_Comm ring;
    MPI_Datatype every_other;
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    for (int turn = 0; turn < 3 * KINDS; turn++) {
        int count = turn / KINDS == 2 ? COUNT_MAX : 1 + 2 * (turn / KINDS);
        for (form = BLOCKING; form < FORMS; form++)
            run(turn % KINDS, count, count == 3 ? every_other : MPI_INT, form == BLOCKING ? wanted : in,
                (turn + form) % size, ring);
    }
    MPI_Type_free(&every_other);
    MPI_Comm_free(&ring);
}
