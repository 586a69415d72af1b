// ranks: 1 2 3 7
// Reductions in every form, within a group and between two. An element is a pair: either two ints that are
// summed, or a map x -> ax + b that the program's operation composes, in either case with or without a gap.
#include "forms.h"

enum { RANKS_MAX = 64 };

static MPI_Datatype pair;
static MPI_Op op;
static int composes, stride, count, in_place;
static unsigned *out, *in;

static void apply(const unsigned *left, unsigned *right)
{
    right[1] += composes ? right[0] * left[1] : left[1];
    right[0] = composes ? left[0] * right[0] : left[0] + right[0];
}

static void compose(void *left, void *right, int *length,
                    MPI_Datatype *type) // NOLINT: the standard's signature
{
    EXPECT(*type == pair);
    for (long i = 0; i < *length; i++)
        apply((unsigned *)left + i * stride, (unsigned *)right + i * stride);
}

static void element(int world_rank, long i, unsigned *ints)
{
    ints[0] = 2 * (unsigned)(world_rank + i) + 3;
    ints[1] = (unsigned)(world_rank * 7919L + i);
}

static const void *fill(long length)
{
    for (long i = 0; i < length; i++)
        element(rank, i, (in_place ? in : out) + i * stride);
    return in_place ? MPI_IN_PLACE : out;
}

// The result of the world ranks first, first + step, ... below `end`, from element `start` on.
static void expect_result(int first, int step, int end, long start, long length)
{
    for (long i = 0; i < length; i++) {
        unsigned total[2], next[2];
        element(first, start + i, total);
        for (int from = first + step; from < end; from += step) {
            element(from, start + i, next);
            apply(total, next);
            memcpy(total, next, sizeof total);
        }
        EXPECT_EQUAL(in[i * stride], total[0]);
        EXPECT_EQUAL(in[i * stride + 1], total[1]);
        EXPECT(stride == 2 || in[i * stride + 2] == ~0U);
    }
}

static void in_every_way(int longest, void (*body)(void))
{
    const int counts[] = {0, 1, 5, 700, longest};
    for (int turn = 0; turn < 4; turn++) {
        MPI_Datatype two;
        composes = turn % 2;
        stride = 2 + turn / 2;
        MPI_Type_contiguous(2, MPI_UNSIGNED, &two);
        MPI_Type_create_resized(two, 0, stride * (MPI_Aint)sizeof(int), &pair);
        MPI_Type_commit(&pair);
        op = MPI_SUM;
        if (composes)
            MPI_Op_create(compose, 0, &op);
        for (int i = 0; i < 5 * 2; i++) {
            form = (turn + i) % FORMS;
            count = counts[i / 2];
            in_place = i % 2;
            out = (unsigned *)ints_new(2L * size * count * stride);
            in = (unsigned *)ints_new(2L * size * count * stride);
            body();
            free(out);
            free(in);
        }
        if (composes)
            MPI_Op_free(&op);
        MPI_Type_free(&two);
        MPI_Type_free(&pair);
    }
}

static void reduce(void)
{
    int root = (count + stride) % size;
    in_place &= rank == root;
    IN_FORM(Reduce, reduce, fill(count), rank == root ? in : NULL, count, pair, op, root, MPI_COMM_WORLD);
    if (rank == root)
        expect_result(0, 1, size, 0, count);
}

TEST(reduce_keeps_rank_order_for_any_root)
{
    in_every_way(20001, reduce);
}

static void allreduce(void)
{
    IN_FORM(Allreduce, allreduce, fill(count), in, count, pair, op, MPI_COMM_WORLD);
    expect_result(0, 1, size, 0, count);
}

TEST(allreduce_keeps_rank_order)
{
    in_every_way(70001, allreduce);
}

static void scan(void)
{
    IN_FORM(Scan, scan, fill(count), in, count, pair, op, MPI_COMM_WORLD);
    expect_result(0, 1, rank + 1, 0, count);
    IN_FORM(Exscan, exscan, fill(count), rank || in_place ? in : NULL, count, pair, op, MPI_COMM_WORLD);
    expect_result(0, 1, rank, 0, rank ? count : 0);
}

TEST(scans_cover_the_ranks_before)
{
    in_every_way(20001, scan);
}

static void reduce_scatter(void)
{
    int counts[RANKS_MAX] = {0}, start = 0, total = 0;
    IN_FORM(Reduce_scatter_block, reduce_scatter_block, fill((long)size * count), in, count, pair, op,
            MPI_COMM_WORLD);
    expect_result(0, 1, size, (long)rank * count, count);
    for (int i = 0; i < size; i++) {
        counts[i] = (i + 1) % 3 * count;
        start += i < rank ? counts[i] : 0;
        total += counts[i];
    }
    IN_FORM(Reduce_scatter, reduce_scatter, fill(total), in, counts, pair, op, MPI_COMM_WORLD);
    expect_result(0, 1, size, start, counts[rank]);
}

TEST(reduce_scatter_gives_each_rank_its_share)
{
    in_every_way(4500, reduce_scatter);
}

static MPI_Comm across;

static void reduce_across(void)
{
    int other = 1 - rank % 2, me = rank / 2, own_size = (size + other) / 2, remote_size = size - own_size;
    int root = other ? me == 0 ? MPI_ROOT : MPI_PROC_NULL : 0, share = count / 4 * remote_size;
    in_place = 0;
    IN_FORM(Reduce, reduce, fill(count), in, count, pair, op, root, across);
    expect_result(other, 2, size, 0, rank == 0 ? count : 0);
    IN_FORM(Allreduce, allreduce, out, in, count, pair, op, across);
    expect_result(other, 2, size, 0, count);
    IN_FORM(Reduce_scatter_block, reduce_scatter_block, fill((long)share * own_size), in, share, pair, op,
            across);
    expect_result(other, 2, size, (long)me * share, share);
}

TEST(each_group_gets_the_result_of_the_other)
{
    MPI_Comm half;
    if (size == 1)
        return;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &across);
    in_every_way(9001, reduce_across);
    MPI_Comm_free(&across);
    MPI_Comm_free(&half);
}

TEST(pairs_with_padding_find_the_lowest_rank_of_the_minimum)
{
    enum { LENGTH = 5000 };
    static struct {
        double value;
        int rank;
    } pairs[LENGTH];
    for (form = 0; form < FORMS; form++) {
        for (int i = 0; i < LENGTH; i++) {
            pairs[i].value = rank >= i % size ? -i : 1;
            pairs[i].rank = rank;
        }
        IN_FORM(Allreduce, allreduce, MPI_IN_PLACE, pairs, LENGTH, MPI_DOUBLE_INT, MPI_MINLOC,
                MPI_COMM_WORLD);
        for (int i = 0; i < LENGTH; i++)
            EXPECT(pairs[i].value == -i && pairs[i].rank == i % size);
    }
}

TEST(a_floating_point_sum_has_the_same_bits_on_every_rank_and_in_every_call)
{
    enum { LONGEST = 30000 };
    static double terms[LONGEST];
    static uint64_t sums[LONGEST], first[LONGEST];
    uint64_t seed = (uint64_t)rank;
    for (int i = 0; i < LONGEST; i++)
        terms[i] = (double)(1L << random_below(&seed, 40)) / (double)(1 + random_below(&seed, 1000));
    for (int length = 3; length <= LONGEST; length *= 100) {
        for (form = 0; form < FORMS; form++) {
            IN_FORM(Allreduce, allreduce, terms, first, length, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            MPI_Bcast(first, length, MPI_DOUBLE, 0, MPI_COMM_WORLD);
            IN_FORM(Allreduce, allreduce, terms, sums, length, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            EXPECT(memcmp(first, sums, (size_t)length * sizeof(double)) == 0);
        }
    }
}
