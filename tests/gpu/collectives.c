// Every collective gives on devices what it gives on the host, where other tests pin its values.
#include "gpu.h"

enum { RANKS_MAX = 8 };

enum call {
    BCAST,
    GATHER,
    SCATTER,
    ALLGATHER,
    ALLTOALL,
    GATHERV,
    SCATTERV,
    ALLGATHERV,
    ALLTOALLV,
    ALLTOALLW,
    NEIGHBOR_ALLTOALL,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    SCAN,
    EXSCAN,
    CALLS
};
enum form { BLOCKING, NONBLOCKING, PERSISTENT };

struct trial {
    enum call call;
    enum form form;
    bool in_place;
    int count, stride, root;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Comm ring;
};

#define IN_ANY_FORM(Name, name, ...)                                                                         \
    (trial->form == BLOCKING      ? MPI_##Name(__VA_ARGS__, comm)                                            \
     : trial->form == NONBLOCKING ? MPI_I##name(__VA_ARGS__, comm, &request)                                 \
                                  : MPI_##Name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, &request));          \
    break

static void make_call(const struct trial *trial, int *sent, int *in)
{
    int count = trial->count, root = trial->root, counts[RANKS_MAX], starts[RANKS_MAX], offsets[RANKS_MAX];
    MPI_Datatype type = trial->type, types[RANKS_MAX];
    MPI_Comm comm = trial->ring;
    MPI_Op op = trial->op;
    MPI_Request request = MPI_REQUEST_NULL;
    for (int i = 0; i < size; i++) {
        counts[i] = count;
        starts[i] = (trial->root % 2 ? size - 1 - i : i) * count;
        offsets[i] = starts[i] * trial->stride * (int)sizeof(int);
        types[i] = type;
    }
    void *out = trial->in_place ? MPI_IN_PLACE : sent, *to_root = rank == root ? out : sent;
    void *from_root = trial->in_place && rank == root ? MPI_IN_PLACE : in;
    switch (trial->call) {
    case BCAST: IN_ANY_FORM(Bcast, bcast, in, count, type, root);
    case GATHER: IN_ANY_FORM(Gather, gather, to_root, count, type, in, count, type, root);
    case SCATTER: IN_ANY_FORM(Scatter, scatter, sent, count, type, from_root, count, type, root);
    case ALLGATHER: IN_ANY_FORM(Allgather, allgather, out, count, type, in, count, type);
    case ALLTOALL: IN_ANY_FORM(Alltoall, alltoall, out, count, type, in, count, type);
    case GATHERV: IN_ANY_FORM(Gatherv, gatherv, to_root, count, type, in, counts, starts, type, root);
    case SCATTERV: IN_ANY_FORM(Scatterv, scatterv, sent, counts, starts, type, from_root, count, type, root);
    case ALLGATHERV: IN_ANY_FORM(Allgatherv, allgatherv, out, count, type, in, counts, starts, type);
    case ALLTOALLV: IN_ANY_FORM(Alltoallv, alltoallv, out, counts, starts, type, in, counts, starts, type);
    case ALLTOALLW:
        IN_ANY_FORM(Alltoallw, alltoallw, out, counts, offsets, types, in, counts, offsets, types);
    case NEIGHBOR_ALLTOALL:
        IN_ANY_FORM(Neighbor_alltoall, neighbor_alltoall, sent, count, type, in, count, type);
    case REDUCE: IN_ANY_FORM(Reduce, reduce, to_root, in, count, type, op, root);
    case ALLREDUCE: IN_ANY_FORM(Allreduce, allreduce, out, in, count, type, op);
    case REDUCE_SCATTER_BLOCK:
        IN_ANY_FORM(Reduce_scatter_block, reduce_scatter_block, out, in, count, type, op);
    case REDUCE_SCATTER: IN_ANY_FORM(Reduce_scatter, reduce_scatter, out, in, counts, type, op);
    case SCAN: IN_ANY_FORM(Scan, scan, out, in, count, type, op);
    default: IN_ANY_FORM(Exscan, exscan, out, in, count, type, op);
    }
    if (trial->form == PERSISTENT)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (trial->form == PERSISTENT)
        MPI_Request_free(&request);
}

static void compare_with_host(const struct trial *trial, enum memory from, enum memory to)
{
    static char name[128];
    snprintf(name, sizeof name, "call %d, form %d, in place %d, %d elements of stride %d", trial->call,
             trial->form, trial->in_place, trial->count, trial->stride);
    running_test = name;
    size_t count = (size_t)trial->count * (size_t)trial->stride * (size_t)size + 1;
    struct array out = array_new(from, count, rank), in = array_new(to, count, 20 + rank);
    make_call(trial, out.at, in.at);
    make_call(trial, out.expected, in.expected);
    ARRAY_END(&in);
    ARRAY_END(&out);
}

// It does not commute, and runs on the processor.
static void keep_left(void *left, void *right, int *count, MPI_Datatype *type)
{
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(*type, &lower_bound, &extent);
    for (MPI_Aint i = 0; i < *count; i++)
        memcpy((char *)right + i * extent, (char *)left + i * extent, sizeof(int));
}

// All ranks are on devices in some trials, and each side of each rank is anywhere in others.
static void try_all(enum form form, const int *counts, int rounds)
{
    uint64_t shared_seed = form, own_seed = (uint64_t)rank;
    struct trial trial = {.form = form};
    MPI_Datatype spaced = spaced_int(2);
    MPI_Op users;
    EXPECT(size <= RANKS_MAX);
    MPI_Op_create(keep_left, 0, &users);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, 0, &trial.ring);
    for (int round = 0; round < rounds; round++) {
        for (trial.call = 0; trial.call < CALLS; trial.call++) {
            bool mixed = random_below(&shared_seed, 2);
            trial.count = counts[round / 4];
            trial.in_place = round % 2;
            trial.stride = 1 + round / 2 % 2;
            trial.type = trial.stride == 1 ? MPI_INT : spaced;
            trial.root = (int)random_below(&shared_seed, (uint64_t)size);
            trial.op = random_below(&shared_seed, 4) ? MPI_SUM : users;
            enum memory from = mixed ? (enum memory)random_below(&own_seed, MEMORIES) : DEVICE;
            compare_with_host(&trial, from, mixed ? (enum memory)random_below(&own_seed, MEMORIES) : DEVICE);
        }
    }
    MPI_Comm_free(&trial.ring);
    MPI_Op_free(&users);
    MPI_Type_free(&spaced);
}

TEST(blocking_collectives_agree_with_the_host)
{
    try_all(BLOCKING, (int[]){3, 1, 700, 17001, 66001}, 20);
}

TEST(nonblocking_collectives_agree_with_the_host)
{
    try_all(NONBLOCKING, (int[]){2, 17001}, 6);
}

TEST(persistent_collectives_agree_with_the_host)
{
    try_all(PERSISTENT, (int[]){300}, 4);
}

TEST(a_long_sum_takes_several_batches)
{
    enum { COUNT = 1200001 };
    struct array data = array_new(rank % 2 ? HOST : DEVICE, COUNT, rank);
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, data.at, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (size_t i = 0; i < COUNT; i++)
        data.expected[i] = value_at(size * (size - 1) / 2, (size_t)size * i);
    ARRAY_END(&data);
}

TEST(pairs_with_padding_are_reduced)
{
    struct {
        double value;
        int rank, padding;
    } mine = {rank == 1 ? 9.5 : 1.0, rank, 7}, best = {9.5, 1, 7};
    struct array pair = array_new(DEVICE, sizeof mine / sizeof(int), 0);
    memcpy(pair.expected, &mine, sizeof mine);
    array_store(&pair);
    MPI_Allreduce(MPI_IN_PLACE, pair.at, 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    memcpy(pair.expected, &best, sizeof best);
    ARRAY_END(&pair);
}

TEST(an_intercommunicator_reduces_the_other_side)
{
    MPI_Comm half, across;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank == 0, 0, &across);
    struct array out = array_new(DEVICE, 100, rank), in = array_new(DEVICE, 100, -1);
    MPI_Allreduce(out.at, in.at, 100, MPI_INT, MPI_MAX, across);
    array_expect(&in, 0, 100, rank == 0 ? size - 1 : 0);
    ARRAY_END(&in);
    ARRAY_END(&out);
    MPI_Comm_free(&across);
    MPI_Comm_free(&half);
}
