// ranks: 2 3 7
// Long seeded runs of blocking collectives on one communicator. They wrap the slots, queues and halves of its
// segment many times, with ranks at different distances ahead of one another.
#include "check.h"

#include <unistd.h>

enum { INTS_MAX = 100000, RANKS_MAX = 16 };
static int out[RANKS_MAX * INTS_MAX], in[RANKS_MAX * INTS_MAX];

struct call {
    int number, count, root, in_place;
};

// What `from` has for `to`.
static int value(const struct call *call, int from, int to, int i)
{
    return call->number * 1009 + from * 101 + to * 13 + i;
}

static void fill(int *data, const struct call *call, int block, int to)
{
    for (int i = 0; i < call->count; i++)
        data[block * call->count + i] = value(call, rank, to, i);
}

static void expect_block(const struct call *call, int block, int from, int to)
{
    for (int i = 0; i < call->count; i++)
        EXPECT_EQUAL(in[block * call->count + i], value(call, from, to, i));
}

static void expect_sum(const struct call *call, int ranks)
{
    for (int i = 0; i < call->count; i++)
        EXPECT_EQUAL(in[i], ranks * value(call, 0, 0, i) + 101 * ranks * (ranks - 1) / 2);
}

static void bcast(const struct call *call)
{
    fill(in, call, 0, 0);
    MPI_Bcast(in, call->count, MPI_INT, call->root, WORLD);
    expect_block(call, 0, call->root, 0);
}

static void scatter(const struct call *call)
{
    int stays = call->in_place && rank == call->root;
    for (int to = 0; rank == call->root && to < size; to++)
        fill(out, call, to, to);
    MPI_Scatter(out, call->count, MPI_INT, stays ? MPI_IN_PLACE : in, call->count, MPI_INT, call->root,
                WORLD);
    if (!stays)
        expect_block(call, 0, call->root, rank);
}

static void gather(const struct call *call)
{
    int stays = call->in_place && rank == call->root;
    fill(stays ? in : out, call, stays ? rank : 0, 0);
    MPI_Gather(stays ? MPI_IN_PLACE : out, call->count, MPI_INT, in, call->count, MPI_INT, call->root, WORLD);
    for (int from = 0; rank == call->root && from < size; from++)
        expect_block(call, from, from, 0);
}

static void allgather(const struct call *call)
{
    fill(call->in_place ? in : out, call, call->in_place ? rank : 0, 0);
    MPI_Allgather(call->in_place ? MPI_IN_PLACE : out, call->count, MPI_INT, in, call->count, MPI_INT, WORLD);
    for (int from = 0; from < size; from++)
        expect_block(call, from, from, 0);
}

// Blocks are whole, halved or empty, and lie in the reverse of the ranks' order.
static void allgatherv(const struct call *call)
{
    int counts[RANKS_MAX], starts[RANKS_MAX];
    for (int from = 0; from < size; from++) {
        counts[from] = call->count * ((from + call->root) % 3) / 2;
        starts[from] = (size - 1 - from) * call->count;
    }
    memset(in, 0xff, (size_t)size * (size_t)call->count * sizeof(int));
    for (int i = 0; i < counts[rank]; i++)
        (call->in_place ? in + starts[rank] : out)[i] = value(call, rank, 0, i);
    MPI_Allgatherv(call->in_place ? MPI_IN_PLACE : out, counts[rank], MPI_INT, in, counts, starts, MPI_INT,
                   WORLD);
    for (int from = 0; from < size; from++)
        for (int i = 0; i < call->count; i++)
            EXPECT_EQUAL(in[starts[from] + i], i < counts[from] ? value(call, from, 0, i) : -1);
}

static void alltoall(const struct call *call)
{
    for (int to = 0; to < size; to++)
        fill(call->in_place ? in : out, call, to, to);
    MPI_Alltoall(call->in_place ? MPI_IN_PLACE : out, call->count, MPI_INT, in, call->count, MPI_INT, WORLD);
    for (int from = 0; from < size; from++)
        expect_block(call, from, from, rank);
}

// Whole, halved or empty, and the same both ways.
static int count_between(const struct call *call, int from, int to)
{
    return call->count * ((from + to + call->number) % 3) / 2;
}

// Lays out this rank's blocks for the others, or its rooms for theirs, in the reverse of the ranks' order.
static void lay_out(const struct call *call, int *data, int is_sent, int *counts, int *starts)
{
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = count_between(call, rank, peer);
        starts[peer] = (size - 1 - peer) * call->count;
        for (int i = 0; i < call->count; i++)
            data[starts[peer] + i] = is_sent && i < counts[peer] ? value(call, rank, peer, i) : -1;
    }
}

static void expect_uneven(const struct call *call, int from)
{
    for (int i = 0; i < call->count; i++)
        EXPECT_EQUAL(in[(size - 1 - from) * call->count + i],
                     i < count_between(call, from, rank) ? value(call, from, rank, i) : -1);
}

static void alltoallv(const struct call *call)
{
    int counts[RANKS_MAX], starts[RANKS_MAX];
    lay_out(call, out, 1, counts, starts);
    lay_out(call, in, call->in_place, counts, starts);
    MPI_Alltoallv(call->in_place ? MPI_IN_PLACE : out, counts, starts, MPI_INT, in, counts, starts, MPI_INT,
                  WORLD);
    for (int from = 0; from < size; from++)
        expect_uneven(call, from);
}

static void gatherv(const struct call *call)
{
    int counts[RANKS_MAX], starts[RANKS_MAX], root = call->root;
    lay_out(call, out, 1, counts, starts);
    lay_out(call, in, 0, counts, starts);
    MPI_Gatherv(out + starts[root], counts[root], MPI_INT, in, counts, starts, MPI_INT, root, WORLD);
    for (int from = 0; rank == root && from < size; from++)
        expect_uneven(call, from);
}

static void scatterv(const struct call *call)
{
    int counts[RANKS_MAX], starts[RANKS_MAX], root = call->root;
    lay_out(call, out, 1, counts, starts);
    lay_out(call, in, 0, counts, starts);
    MPI_Scatterv(out, counts, starts, MPI_INT, in + starts[root], counts[root], MPI_INT, root, WORLD);
    expect_uneven(call, root);
}

// An element is a run of ranks, at its first and last int. Runs join only in rank order.
static void join_runs(void *left, void *right, int *count, MPI_Datatype *type)
{
    MPI_Aint lower = 0, extent = 0;
    MPI_Type_get_extent(*type, &lower, &extent);
    for (int i = 0, ints = (int)extent / (int)sizeof(int); i < *count; i++) {
        int *before = (int *)left + (size_t)i * ints, *after = (int *)right + (size_t)i * ints;
        EXPECT_EQUAL(before[ints - 1] + 1, after[0]);
        after[0] = before[0];
    }
}

// Elements of 8 bytes, of 12, and of 8 with a gap.
static void in_rank_order(const struct call *call)
{
    int shape = call->number % 3, ints = shape ? 3 : 2, count = call->count / ints,
        kind = call->number / 3 % 5;
    MPI_Datatype type;
    MPI_Op join;
    MPI_Type_vector(shape == 2 ? 2 : ints, 1, shape == 2 ? 2 : 1, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(join_runs, 1, &join);
    int in_place = call->in_place && (kind != 1 || rank == call->root), share = count / size;
    for (int i = 0; i < count * ints; i++)
        (in_place ? in : out)[i] = i / ints + rank;
    const void *from = in_place ? MPI_IN_PLACE : out;
    int last = kind == 2 ? rank : kind == 3 ? rank - 1 : size - 1, first = kind == 4 ? rank * share : 0;
    switch (kind) {
    case 0: MPI_Allreduce(from, in, count, type, join, WORLD); break;
    case 1: MPI_Reduce(from, in, count, type, join, call->root, WORLD); break;
    case 2: MPI_Scan(from, in, count, type, join, WORLD); break;
    case 3: MPI_Exscan(from, in, count, type, join, WORLD); break;
    default: MPI_Reduce_scatter_block(from, in, count = share, type, join, WORLD);
    }
    for (size_t i = 0; i < (size_t)count && last >= 0 && (kind != 1 || rank == call->root); i++)
        EXPECT(in[i * ints] == first + (int)i && in[i * ints + ints - 1] == first + (int)i + last);
    MPI_Op_free(&join);
    MPI_Type_free(&type);
}

// The padding of the result is the program's.
static void maxloc(const struct call *call)
{
    static struct {
        double value;
        int index, padding;
    } mine[INTS_MAX / 4], best[INTS_MAX / 4];
    int count = call->count / 4;
    for (int i = 0; i < count; i++) {
        mine[i].value = (rank + i) % size;
        mine[i].index = rank;
        best[i].padding = call->number;
    }
    MPI_Allreduce(mine, best, count, MPI_DOUBLE_INT, call->in_place ? MPI_MINLOC : MPI_MAXLOC, WORLD);
    for (int i = 0, winner = call->in_place ? 0 : size - 1; i < count; i++)
        EXPECT(best[i].value == winner && (best[i].index + i) % size == winner &&
               best[i].padding == call->number);
}

static void reduce(const struct call *call)
{
    int stays = call->in_place && rank == call->root;
    fill(stays ? in : out, call, 0, 0);
    MPI_Reduce(stays ? MPI_IN_PLACE : out, in, call->count, MPI_INT, MPI_SUM, call->root, WORLD);
    if (rank == call->root)
        expect_sum(call, size);
}

static void allreduce(const struct call *call)
{
    fill(call->in_place ? in : out, call, 0, 0);
    MPI_Allreduce(call->in_place ? MPI_IN_PLACE : out, in, call->count, MPI_INT, MPI_SUM, WORLD);
    expect_sum(call, size);
}

static void scan(const struct call *call)
{
    fill(call->in_place ? in : out, call, 0, 0);
    MPI_Scan(call->in_place ? MPI_IN_PLACE : out, in, call->count, MPI_INT, MPI_SUM, WORLD);
    expect_sum(call, rank + 1);
}

// Rank 0 gets nothing: it offers no room, or keeps what it had.
static void exscan(const struct call *call)
{
    fill(call->in_place ? in : out, call, 0, 0);
    MPI_Exscan(call->in_place ? MPI_IN_PLACE : out, rank > 0 || call->in_place ? in : NULL, call->count,
               MPI_INT, MPI_SUM, WORLD);
    if (rank > 0 || call->in_place)
        expect_sum(call, rank > 0 ? rank : 1);
}

static void run_calls(uint64_t seed, int calls, void (*const *kinds)(const struct call *),
                      uint64_t kind_count)
{
    static const int limits[] = {3, 12, 12, 12, 100, 100, 5000, 5000, 20000, INTS_MAX};
    EXPECT(size <= RANKS_MAX);
    for (int number = 0; number < calls; number++) {
        struct call call = {.number = number};
        call.count = (int)random_below(&seed, (uint64_t)limits[random_below(&seed, 10)]);
        call.root = (int)random_below(&seed, (uint64_t)size);
        call.in_place = (int)random_below(&seed, 2);
        kinds[random_below(&seed, kind_count)](&call);
    }
}

TEST(mixed_collectives_give_the_right_data)
{
    static void (*const kinds[])(const struct call *) = {
        bcast, scatter, gather,    allgather, allgatherv, alltoall, reduce,        allreduce,
        scan,  exscan,  alltoallv, gatherv,   scatterv,   maxloc,   in_rank_order, in_rank_order};
    run_calls(1, 800, kinds, 16);
}

TEST(senders_that_run_ahead_overwrite_nothing_unread)
{
    static void (*const kinds[])(const struct call *) = {bcast, scatter, gather,  reduce,
                                                         scan,  exscan,  gatherv, scatterv};
    run_calls(2, 400, kinds, 8);
    for (int number = 0; number < 300; number++)
        (number < 150 ? bcast : reduce)(&(struct call){.number = number, .count = 2});
}

// The scatters leave the ranks' halves out of step.
TEST(allreduces_of_a_few_lines_give_the_right_data)
{
    for (int count = 22; count < 262; count += 3) {
        allreduce(&(struct call){.number = count, .count = count, .in_place = count % 2});
        if (count % 7 == 0)
            scatter(&(struct call){.number = count, .count = 5000, .root = count % size});
    }
    long double _Complex terms[32], sums[32];
    for (int i = 0; i < 32; i++)
        terms[i] = rank + i;
    MPI_Allreduce(terms, sums, 32, MPI_C_LONG_DOUBLE_COMPLEX, MPI_SUM, WORLD);
    for (int i = 0; i < 32; i++)
        EXPECT(sums[i] == size * i + size * (size - 1) / 2.0);
}

// A rank that is late for a line that two ranks share or trade is found by its slot instead.
TEST(allreduces_within_a_line_give_the_right_data_whoever_is_late)
{
    uint64_t seed = 3;
    for (int number = 0; number < 600; number++) {
        struct call call = {number, 1 + (int)random_below(&seed, 16), 0, number % 3 == 0};
        if ((int)random_below(&seed, 8 * (uint64_t)size) == rank)
            usleep(50);
        fill(call.in_place ? in : out, &call, 0, 0);
        MPI_Allreduce(call.in_place ? MPI_IN_PLACE : out, in, call.count, MPI_INT, MPI_SUM, WORLD);
        expect_sum(&call, size);
    }
}

TEST(reducing_padded_pairs_leaves_their_padding_alone)
{
    struct {
        double value;
        int rank, padding;
    } mine[2] = {{rank, rank, 1}, {-rank, rank, 1}};
    for (int number = 0; number < 20; number++) {
        __typeof__(mine) best = {{-1, -1, 7}, {-1, -1, 7}};
        int count = 1 + number % 2;
        MPI_Allreduce(mine, best, count, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
        EXPECT(best[0].value == size - 1 && best[0].rank == size - 1 && best[0].padding == 7);
        EXPECT(best[1].rank == (count == 2 ? 0 : -1) && best[1].padding == 7);
    }
}

TEST(alltoalls_of_long_blocks_give_the_right_data)
{
    for (int count = 3001; count < INTS_MAX; count += 32000)
        for (int in_place = 0; in_place < 2; in_place++)
            alltoall(&(struct call){.number = count % 7 + in_place, .count = count, .in_place = in_place});
}

// Some ranks' blocks fit in one round, and others' take different numbers of rounds.
TEST(long_uneven_alltoalls_give_the_right_data)
{
    for (int count = 5003; count < INTS_MAX; count = count * 3 / 2)
        for (int in_place = 0; in_place < 2; in_place++)
            alltoallv(&(struct call){.number = count % 7 + in_place, .count = count, .in_place = in_place});
}

// Its blocks are too uneven for the segment and go as messages, while the other ranks' pass through it.
TEST(an_alltoallv_in_which_one_rank_has_one_long_block_gives_the_right_data)
{
    int sent[RANKS_MAX], received[RANKS_MAX], starts[RANKS_MAX];
    for (int number = 0; number < 6 * size; number++) {
        struct call call = {.number = number, .count = INTS_MAX};
        int heavy = number % size, target = (heavy + 1) % size, usual = number / size % 3 * 9000 + 1;
        for (int peer = 0; peer < size; peer++) {
            sent[peer] = rank != heavy ? usual : peer == target ? INTS_MAX : 2;
            received[peer] = peer != heavy ? usual : rank == target ? INTS_MAX : 2;
            starts[peer] = peer * INTS_MAX;
            fill(out, &call, peer, peer);
            in[starts[peer] + INTS_MAX - 1] = -1;
        }
        MPI_Alltoallv(out, sent, starts, MPI_INT, in, received, starts, MPI_INT, WORLD);
        for (int from = 0; from < size; from++) {
            for (int i = 0; i < received[from]; i++)
                EXPECT_EQUAL(in[starts[from] + i], value(&call, from, rank, i));
            EXPECT(received[from] == INTS_MAX || in[starts[from] + INTS_MAX - 1] == -1);
        }
    }
}

// Rounding makes the sum depend on the order.
TEST(all_ranks_get_the_same_floating_point_bits)
{
    static double data[20000], first[20000];
    for (int count = 2; count <= 20000; count *= 10) {
        uint64_t seed = (uint64_t)rank;
        for (int i = 0; i < count; i++)
            data[i] = 1.0 / (double)(1 + random_below(&seed, 1000000));
        MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_DOUBLE, MPI_SUM, WORLD);
        MPI_Bcast(rank == 0 ? data : first, count, MPI_DOUBLE, 0, WORLD);
        for (int i = 0; rank > 0 && i < count; i++)
            EXPECT(data[i] == first[i]);
    }
}

enum { SUMS_MAX = 40000 };

static void add_up(int kind, const void *terms, void *sums, int count, MPI_Datatype type, MPI_Comm comm)
{
    memset(sums, 0, (size_t)count * sizeof(double));
    switch (kind) {
    case 0: MPI_Allreduce(terms, sums, count, type, MPI_SUM, comm); break;
    case 1: MPI_Reduce(terms, sums, count, type, MPI_SUM, size / 2, comm); break;
    case 2: MPI_Scan(terms, sums, count, type, MPI_SUM, comm); break;
    case 3: MPI_Exscan(terms, sums, count, type, MPI_SUM, comm); break;
    default: MPI_Reduce_scatter_block(terms, sums, count / size, type, MPI_SUM, comm);
    }
}

// The sum of integers leaves a schedule in the cache that differs only in its algorithm.
TEST(a_communicators_first_sum_rounds_like_its_later_ones)
{
    static const int counts[] = {5, 300, 5000, SUMS_MAX};
    static double terms[SUMS_MAX], first[SUMS_MAX], later[SUMS_MAX];
    uint64_t seed = (uint64_t)rank;
    for (int i = 0; i < SUMS_MAX; i++)
        terms[i] = 1.0 / (double)(1 + random_below(&seed, 1000));
    for (int turn = 0; turn < 5 * 4; turn++) {
        int count = counts[turn % 4];
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        add_up(turn / 4, terms, first, count, MPI_UINT64_T, comm);
        add_up(turn / 4, terms, first, count, MPI_DOUBLE, comm);
        for (int i = 0; i < 5; i++)
            MPI_Barrier(comm);
        add_up(turn / 4, terms, later, count, MPI_DOUBLE, comm);
        for (int i = 0; i < count; i++)
            EXPECT(first[i] == later[i]);
        MPI_Comm_free(&comm);
    }
}

// Unsafe by the standard, but it works on other MPIs. The reader of the data waits until its writer is done.
TEST(a_rank_gets_a_hundred_short_collectives_ahead)
{
    static void (*const kinds[])(const struct call *) = {bcast, scatter, gather, reduce};
    static const int counts[] = {1, 32, 1024};
    for (int turn = 0; turn < 4 * 3; turn++) {
        int kind = turn / 3, writer = kind < 2 ? 0 : 1, count = counts[turn % 3];
        for (int i = 0; i < 4; i++)
            MPI_Barrier(WORLD);
        if (rank == !writer)
            MPI_Recv(NULL, 0, MPI_INT, writer, 0, WORLD, MPI_STATUS_IGNORE);
        for (int number = 0; number < 100; number++)
            kinds[kind](&(struct call){.number = number, .count = count});
        if (rank == writer)
            MPI_Send(NULL, 0, MPI_INT, !writer, 0, WORLD);
    }
}

// The root fills its slots, and then its queue, before the reader takes the first.
TEST(a_root_waits_before_it_overwrites_what_a_late_rank_has_not_read)
{
    for (int count = 2; count < 5000; count += 3001) {
        MPI_Barrier(WORLD);
        if (rank == 1)
            usleep(50000);
        for (int number = 0; number < 300; number++)
            bcast(&(struct call){.number = number, .count = count});
    }
}

TEST(persistent_requests_between_blocking_calls_keep_the_ranks_in_step)
{
    for (int number = 0; number < 4; number++) {
        MPI_Request request;
        for (int i = 0; i < 100 * number; i++) {
            MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request);
            MPI_Request_free(&request);
        }
        (number % 2 ? bcast : allreduce)(&(struct call){.number = number, .count = 20});
    }
}

// Two ranks pass up to 8 contiguous bytes in a line that they share. Each call here just misses that.
TEST(short_data_with_gaps_or_spare_room_is_passed_whole)
{
    MPI_Datatype apart, two;
    MPI_Type_vector(2, 1, 2, MPI_INT, &apart);
    MPI_Type_contiguous(2, MPI_INT, &two);
    MPI_Type_commit(&apart);
    MPI_Type_commit(&two);
    for (int turn = 0; turn < 200; turn++) {
        int mine[3] = {rank + turn, -2, 7};
        memset(in, 0xff, 3 * (size_t)size * sizeof(int));
        MPI_Allgather(mine, 2, MPI_INT, in, 1, apart, WORLD);
        EXPECT(in[3] == 1 + turn && in[4] == -1 && in[5] == -2);
        MPI_Allgather(mine, 1, apart, in, 2, MPI_INT, WORLD);
        EXPECT(in[2] == 1 + turn && in[3] == 7);
        MPI_Allreduce(mine, in, 1, two, MPI_SUM, WORLD);
        EXPECT_EQUAL(in[1], -2 * size);
        for (int i = 0; i < 2 * size; i++) {
            out[i] = 100 * rank + i;
            in[i] = -1;
        }
        MPI_Alltoall(out, 1, MPI_INT, in, 2, MPI_INT, WORLD);
        EXPECT(in[1] == -1 && in[2] == 100 + rank);
    }
    MPI_Type_free(&apart);
    MPI_Type_free(&two);
}

// Unsafe by the standard, but it works on other MPIs.
TEST(a_short_broadcast_returns_before_the_others_call_it)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int call = 0; call < 12; call++) {
        int data = rank == 0 ? call : -1;
        if (rank == 1)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        MPI_Bcast(&data, 1, MPI_INT, 0, comm);
        if (rank == 0)
            MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
        EXPECT_EQUAL(data, call);
        if (call == 7)
            MPI_Barrier(comm);
    }
    MPI_Comm_free(&comm);
}

static MPI_Comm well_used_communicator(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; i < 10; i++)
        MPI_Barrier(comm);
    return comm;
}

TEST(a_disagreement_fails_its_call_and_spares_the_next)
{
    MPI_Comm comm = well_used_communicator();
    for (int count = 1; count < INTS_MAX; count *= 200) {
        int sum = 1;
        EXPECT(MPI_Allreduce(out, in, count + (rank == size - 1), MPI_INT, MPI_SUM, comm) != MPI_SUCCESS);
        EXPECT(MPI_Allreduce(out, in, count, MPI_INT, rank == 1 ? MPI_MAX : MPI_SUM, comm) != MPI_SUCCESS);
        EXPECT_ERROR(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
        EXPECT_EQUAL(sum, size);
    }
    MPI_Comm_free(&comm);
}

// Its messages find it at once, and the ranks' old slots would show it again some calls later.
TEST(a_disagreement_in_a_scheduled_call_fails_no_later_one)
{
    MPI_Comm comm = well_used_communicator();
    EXPECT(MPI_Reduce_scatter_block(out, in, 0, MPI_INT, rank == 1 ? MPI_MAX : MPI_SUM, comm) != MPI_SUCCESS);
    for (int i = 0; i < 40; i++)
        EXPECT_ERROR(MPI_Bcast(in, 1, MPI_INT, 0, comm), MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

// Only the receiver can see it, and two ranks must still agree on which of their buffers each holds.
TEST(a_block_that_is_too_long_spoils_no_later_exchange)
{
    MPI_Comm comm = well_used_communicator();
    int counts[RANKS_MAX], rooms[RANKS_MAX], starts[RANKS_MAX];
    for (int turn = 0; turn < 20; turn++) {
        for (int peer = 0; peer < size; peer++) {
            counts[peer] = 100;
            rooms[peer] = 100 - (turn % 2 == 0 && rank == 1 && peer == 0);
            starts[peer] = 100 * peer;
            out[starts[peer]] = turn + rank;
        }
        usleep(rank == 1 ? 1000 : 0);
        int result = MPI_Alltoallv(out, counts, starts, MPI_INT, in, rooms, starts, MPI_INT, comm);
        EXPECT(turn % 2 == 0 ? rank != 1 || result != MPI_SUCCESS : result == MPI_SUCCESS);
        for (int peer = 0; turn % 2 && peer < size; peer++)
            EXPECT_EQUAL(in[starts[peer]], turn + peer);
    }
    MPI_Comm_free(&comm);
}

// Rank 0 dawdles, so it always finds the broadcast ready. Its noncontiguous message cannot leave without its
// help.
TEST(a_rank_that_never_has_to_wait_still_moves_its_messages)
{
    MPI_Datatype every_other;
    MPI_Type_vector(INTS_MAX, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    for (int i = 0; i < 8; i++)
        MPI_Barrier(WORLD);
    MPI_Request request = MPI_REQUEST_NULL;
    out[(size_t)2 * (INTS_MAX - 1)] = rank + 7;
    if (rank == 0)
        MPI_Isend(out, 1, every_other, 1, 0, WORLD, &request);
    if (rank == 1)
        MPI_Irecv(in, INTS_MAX, MPI_INT, 0, 0, WORLD, &request);
    int arrived = 0;
    for (int round = 0; round < 1000 && !arrived; round++) {
        usleep(rank == 0 ? 4000 : 1000);
        if (rank == 1)
            MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
        MPI_Bcast(&arrived, 1, MPI_INT, 1, WORLD);
    }
    EXPECT(arrived);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(rank != 1 || in[INTS_MAX - 1] == 7);
    MPI_Type_free(&every_other);
}
