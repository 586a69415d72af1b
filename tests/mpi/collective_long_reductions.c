// ranks: 2 4 13
// Blocking reductions of vectors that take several rounds through shared memory, between calls that use the
// same memory in other ways, and with the ranks of each host spread over the communicator.
#include "check.h"

#include <stdbool.h>

enum { LONGEST = 200003, RANKS_MAX = 64 };
static const int lengths[] = {2049, 8192, 16384, 65537, LONGEST};
static int64_t out[LONGEST], in[LONGEST];
static MPI_Comm comm;
static int me;

static const void *fill(int length, bool in_place)
{
    for (int i = 0; i < length; i++) {
        in[i] = -1;
        (in_place ? in : out)[i] = (int64_t)i * (me + 1) + me;
    }
    return in_place ? MPI_IN_PLACE : out;
}

static void expect_sums(int start, int length)
{
    int64_t ranks_from_one = size * (size + 1) / 2;
    for (int i = 0; i < length; i++)
        EXPECT_EQUAL(in[i], (start + i) * ranks_from_one + ranks_from_one - size);
}

// Its root writes into shared memory without waiting for anyone's call.
static void broadcast_at_once(int root)
{
    enum { LENGTH = 20000 };
    static int data[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        data[i] = me == root ? i : -1;
    MPI_Bcast(data, LENGTH, MPI_INT, root, comm);
    for (int i = 0; i < LENGTH; i++)
        EXPECT_EQUAL(data[i], i);
}

static void at_every_length(void (*body)(int length, bool in_place))
{
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank % 3, &comm);
    MPI_Comm_rank(comm, &me);
    for (int i = 0; i < 4; i++)
        MPI_Barrier(comm);
    for (int turn = 0; turn < 2 * (int)(sizeof lengths / sizeof *lengths); turn++) {
        body(lengths[turn / 2], turn % 2);
        broadcast_at_once(turn % size);
    }
    MPI_Comm_free(&comm);
}

static void allreduce(int length, bool in_place)
{
    MPI_Allreduce(fill(length, in_place), in, length, MPI_INT64_T, MPI_SUM, comm);
    expect_sums(0, length);
}

TEST(every_rank_gets_the_whole_sum)
{
    at_every_length(allreduce);
}

static void reduce(int length, bool in_place)
{
    int root = length % size;
    MPI_Reduce(fill(length, in_place && me == root), in, length, MPI_INT64_T, MPI_SUM, root, comm);
    if (me == root)
        expect_sums(0, length);
    else
        EXPECT(in[0] == -1 && in[length - 1] == -1);
}

TEST(only_the_root_gets_the_sum)
{
    at_every_length(reduce);
}

static void reduce_scatter(int length, bool in_place)
{
    int counts[RANKS_MAX] = {0}, each = length / size, start = 0, total = 0;
    MPI_Reduce_scatter_block(fill(length, in_place), in, each, MPI_INT64_T, MPI_SUM, comm);
    expect_sums(me * each, each);
    EXPECT(in_place || in[each] == -1);
    for (int i = 0; i < size; i++) {
        counts[i] = i % 3 * each;
        start += i < me ? counts[i] : 0;
        total += counts[i];
    }
    MPI_Reduce_scatter(fill(total, in_place), in, counts, MPI_INT64_T, MPI_SUM, comm);
    expect_sums(start, counts[me]);
}

TEST(each_rank_gets_its_own_part_of_the_sum)
{
    at_every_length(reduce_scatter);
}

// Even ranks have a gap after each element.
static void with_unlike_datatypes(int length, bool in_place)
{
    MPI_Datatype type;
    int stride = 2 - me % 2, count = in_place ? 1 + length % 5 : length / 2, each = count / size;
    MPI_Type_create_resized(MPI_INT64_T, 0, stride * (MPI_Aint)sizeof(int64_t), &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < count * stride; i++)
        in[i] = out[i] = i % stride ? -1 : i / stride + me;
    MPI_Allreduce(in_place ? MPI_IN_PLACE : out, in, count, type, MPI_MAX, comm);
    for (int i = 0; i < count * stride; i++)
        EXPECT_EQUAL(in[i], i % stride ? -1 : i / stride + size - 1);
    MPI_Reduce_scatter_block(out, in, each, type, MPI_MIN, comm);
    for (int i = 0; i < each * stride; i++)
        EXPECT_EQUAL(in[i], i % stride ? -1 : me * each + i / stride);
    MPI_Reduce(out, in, count, type, MPI_MIN, 0, comm);
    for (int i = 0; me == 0 && i < count * stride; i++)
        EXPECT_EQUAL(in[i], i % stride ? -1 : i / stride);
    MPI_Type_free(&type);
}

TEST(ranks_may_lay_the_same_elements_out_differently)
{
    at_every_length(with_unlike_datatypes);
}
