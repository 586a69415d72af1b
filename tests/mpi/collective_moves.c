// ranks: 1 2 3 7
// The collectives that move data, in every form, within a group and between two. Odd ranks keep their ints in
// every other slot, so that both ends of a message see different datatypes with the same signature.
#include "forms.h"

enum { RANKS_MAX = 64 };

static MPI_Comm comm;
static MPI_Datatype type;
static int stride, count, in_place, me, peers, is_inter, round_number;
static int *out, *in;

// Uneven blocks have 0, 1 or 2 times `count` ints, and lie in reverse order.
static int counts[RANKS_MAX], places[RANKS_MAX];

static void lay_out(int key_offset)
{
    for (int peer = 0; peer < peers; peer++) {
        counts[peer] = (peer + key_offset) % 3 * count;
        places[peer] = (peers - 1 - peer) * 2 * count;
    }
}

static int value(int from, int to, int i)
{
    return ((i * RANKS_MAX) + from) * RANKS_MAX + to;
}

static int *slot(int *ints, int place)
{
    return ints + (long)place * stride;
}

static void fill(int *ints, int place, int length, int to)
{
    for (int i = 0; i < length; i++)
        *slot(ints, place + i) = value(me, to, i);
}

static void expect_block(int *ints, int place, int length, int from, int to)
{
    for (int i = 0; i < length; i++) {
        EXPECT_EQUAL(*slot(ints, place + i), value(from, to, i));
        EXPECT(stride == 1 || slot(ints, place + i)[1] == -1);
    }
}

// Between groups, roots are in the group of the even world ranks.
static int root, root_argument, is_root, is_leaf;

static void run_on(MPI_Comm on, void (*body)(void))
{
    static const int sizes[] = {0, 1, 300, 20001};
    int own_size = 0;
    comm = on;
    MPI_Comm_test_inter(comm, &is_inter);
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &own_size);
    peers = own_size;
    if (is_inter)
        MPI_Comm_remote_size(comm, &peers);
    for (int turn = 0; turn < 4 * FORMS; turn++, round_number++) {
        int with_root = !is_inter || rank % 2 == 0;
        form = turn % FORMS;
        count = sizes[turn / FORMS];
        in_place = !is_inter && round_number / 12 % 2;
        root = turn % (with_root ? own_size : peers);
        is_root = with_root && me == root;
        is_leaf = !is_inter || !with_root;
        root_argument = is_leaf ? root : is_root ? MPI_ROOT : MPI_PROC_NULL;
        out = ints_new(2L * peers * count * stride);
        in = ints_new(2L * peers * count * stride);
        body();
        free(out);
        free(in);
    }
}

static void everywhere(void (*body)(void))
{
    MPI_Comm half, across;
    stride = 1 + rank % 2;
    round_number = 0;
    MPI_Type_create_resized(MPI_INT, 0, stride * (MPI_Aint)sizeof(int), &type);
    MPI_Type_commit(&type);
    run_on(MPI_COMM_WORLD, body);
    run_on(MPI_COMM_WORLD, body);
    if (size > 1) {
        MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &across);
        run_on(across, body);
        MPI_Comm_free(&across);
        MPI_Comm_free(&half);
    }
    MPI_Type_free(&type);
}

static void broadcast(void)
{
    if (is_root)
        fill(in, 0, count, 0);
    IN_FORM(Bcast, bcast, in, count, type, root_argument, comm);
    if (is_leaf)
        expect_block(in, 0, count, root, 0);
    IN_FORM(Barrier, barrier, comm);
}

TEST(bcast_gives_everyone_the_roots_data)
{
    everywhere(broadcast);
}

static void gather(void)
{
    int here = in_place && is_root;
    fill(here ? in : out, here ? me * count : 0, count, 0);
    IN_FORM(Gather, gather, here ? MPI_IN_PLACE : out, count, type, is_root ? in : NULL, count,
            is_root ? type : MPI_DATATYPE_NULL, root_argument, comm);
    for (int peer = 0; is_root && peer < peers; peer++)
        expect_block(in, peer * count, count, peer, 0);

    lay_out(1);
    fill(here ? in : out, here ? places[me] : 0, (me + 1) % 3 * count, 1);
    IN_FORM(Gatherv, gatherv, here ? MPI_IN_PLACE : out, (me + 1) % 3 * count, type, in,
            is_root ? counts : NULL, is_root ? places : NULL, type, root_argument, comm);
    for (int peer = 0; is_root && peer < peers; peer++)
        expect_block(in, places[peer], counts[peer], peer, 1);
}

TEST(gather_puts_each_block_in_its_place)
{
    everywhere(gather);
}

static void scatter(void)
{
    int here = in_place && is_root;
    for (int peer = 0; peer < peers; peer++)
        fill(out, peer * count, count, peer);
    IN_FORM(Scatter, scatter, is_root ? out : NULL, count, is_root ? type : MPI_DATATYPE_NULL,
            here ? MPI_IN_PLACE : in, count, type, root_argument, comm);
    if (is_leaf && !here)
        expect_block(in, 0, count, root, me);

    lay_out(1);
    for (int peer = 0; peer < peers; peer++)
        fill(out, places[peer], counts[peer], peer);
    IN_FORM(Scatterv, scatterv, out, counts, places, type, here ? MPI_IN_PLACE : in, (me + 1) % 3 * count,
            type, root_argument, comm);
    if (is_leaf && !here)
        expect_block(in, 0, (me + 1) % 3 * count, root, me);
}

TEST(scatter_gives_each_rank_its_block)
{
    everywhere(scatter);
}

static void allgather(void)
{
    fill(in_place ? in : out, in_place ? me * count : 0, count, 0);
    IN_FORM(Allgather, allgather, in_place ? MPI_IN_PLACE : out, count, type, in, count, type, comm);
    for (int peer = 0; peer < peers; peer++)
        expect_block(in, peer * count, count, peer, 0);

    lay_out(1);
    for (int peer = 0; form == NONBLOCKING && peer < peers; peer++)
        places[peer] = peer ? places[peer - 1] + counts[peer - 1] : 0;
    fill(in_place ? in : out, in_place ? places[me] : 0, (me + 1) % 3 * count, 1);
    IN_FORM(Allgatherv, allgatherv, in_place ? MPI_IN_PLACE : out, (me + 1) % 3 * count, type, in, counts,
            places, type, comm);
    for (int peer = 0; peer < peers; peer++)
        expect_block(in, places[peer], counts[peer], peer, 1);
}

TEST(allgather_gives_everyone_every_block)
{
    everywhere(allgather);
}

static void alltoall(void)
{
    int byte_places[RANKS_MAX];
    MPI_Datatype types[RANKS_MAX];
    const void *source = in_place ? MPI_IN_PLACE : out;
    for (int peer = 0; peer < peers; peer++)
        fill(in_place ? in : out, peer * count, count, peer);
    IN_FORM(Alltoall, alltoall, source, count, type, in, count, type, comm);
    for (int peer = 0; peer < peers; peer++)
        expect_block(in, peer * count, count, peer, me);

    for (int typed = 0; typed < 2; typed++) {
        lay_out(me + typed);
        for (int peer = 0; peer < peers; peer++) {
            fill(in_place ? in : out, places[peer], counts[peer], peer);
            byte_places[peer] = places[peer] * stride * (int)sizeof(int);
            types[peer] = counts[peer] ? type : MPI_DATATYPE_NULL;
        }
        if (typed)
            IN_FORM(Alltoallw, alltoallw, source, counts, byte_places, types, in, counts, byte_places, types,
                    comm);
        else
            IN_FORM(Alltoallv, alltoallv, source, counts, places, type, in, counts, places, type, comm);
        for (int peer = 0; peer < peers; peer++)
            expect_block(in, places[peer], counts[peer], peer, me);
    }
}

TEST(alltoall_swaps_blocks_between_every_two_ranks)
{
    everywhere(alltoall);
}

TEST(a_long_bcast_is_cut_inside_elements)
{
    enum { TRIPLES = 70001 };
    MPI_Datatype triple;
    int *ints = ints_new(5L * TRIPLES), spread = rank % 2;
    MPI_Type_vector(3, 1, 1 + spread, MPI_INT, &triple);
    MPI_Type_commit(&triple);
    for (int i = 0; rank == 0 && i < 3 * TRIPLES; i++)
        ints[i] = i;
    form = NONBLOCKING;
    IN_FORM(Bcast, bcast, ints, TRIPLES, triple, 0, MPI_COMM_WORLD);
    for (int i = 0; i < 3 * TRIPLES; i++)
        EXPECT_EQUAL(ints[spread ? i / 3 * 5 + i % 3 * 2 : i], i);
    MPI_Type_free(&triple);
    free(ints);
}

// A ring of one or two ranks has the same neighbour on both sides.
TEST(neighbours_get_what_was_sent_their_way)
{
    int dimensions[2] = {size, 1}, periodic[2] = {1, 0}, sent[4], ones[4] = {1, 1, 1, 1},
        reversed[4] = {3, 2, 1, 0};
    int below = (rank + size - 1) % size, above = (rank + 1) % size;
    MPI_Aint bytes[4] = {0, sizeof(int), 2 * sizeof(int), 3 * sizeof(int)};
    MPI_Datatype types[4] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    MPI_Comm ring;
    MPI_Cart_create(MPI_COMM_WORLD, 2, dimensions, periodic, 0, &ring);
    for (int i = 0; i < 4; i++)
        sent[i] = 10 * rank + i;
    for (form = 0; form < FORMS; form++) {
        int got[5][4];
        memset(got, 0xff, sizeof got);
        IN_FORM(Neighbor_allgather, neighbor_allgather, sent, 1, MPI_INT, got[0], 1, MPI_INT, ring);
        IN_FORM(Neighbor_allgatherv, neighbor_allgatherv, sent, 1, MPI_INT, got[1], ones, reversed, MPI_INT,
                ring);
        IN_FORM(Neighbor_alltoall, neighbor_alltoall, sent, 1, MPI_INT, got[2], 1, MPI_INT, ring);
        IN_FORM(Neighbor_alltoallv, neighbor_alltoallv, sent, ones, reversed, MPI_INT, got[3], ones, reversed,
                MPI_INT, ring);
        IN_FORM(Neighbor_alltoallw, neighbor_alltoallw, sent, ones, bytes, types, got[4], ones, bytes, types,
                ring);
        int wanted[5][4] = {{10 * below, 10 * above, -1, -1},
                            {-1, -1, 10 * above, 10 * below},
                            {10 * below + 1, 10 * above, -1, -1},
                            {-1, -1, 10 * above + 3, 10 * below + 2},
                            {10 * below + 1, 10 * above, -1, -1}};
        for (int i = 0; i < 20; i++)
            EXPECT_EQUAL(got[i / 4][i % 4], wanted[i / 4][i % 4]);
    }
    MPI_Comm_free(&ring);
}

TEST(persistent_collectives_start_in_any_order_and_often)
{
    int values[3] = {0};
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++)
        MPI_Bcast_init(&values[i], 1, MPI_INT, i % size, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[i]);
    for (int turn = 0; turn < 20; turn++) {
        for (int i = 0; i < 3; i++) {
            int next = (i + rank + turn) % 3;
            values[next] = rank == next % size ? 3 * turn + next : -1;
            MPI_Start(&requests[next]);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 3; i++)
            EXPECT_EQUAL(values[i], 3 * turn + i);
    }
    for (int i = 0; i < 3; i++)
        MPI_Request_free(&requests[i]);
}

TEST(many_nonblocking_collectives_outlive_their_communicator_and_datatype)
{
    enum { MANY = 300 };
    static int values[MANY][3];
    static MPI_Request requests[MANY];
    MPI_Datatype ends;
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    for (int i = 0; i < MANY; i++) {
        values[i][0] = values[i][2] = rank + i;
        MPI_Ibcast(values[i], 1, ends, i % size, copy, &requests[i]);
    }
    MPI_Type_free(&ends);
    MPI_Comm_free(&copy);
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MANY; i++)
        EXPECT(values[i][0] == i % size + i && values[i][1] == 0 && values[i][2] == values[i][0]);
}
