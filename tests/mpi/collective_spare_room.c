// ranks: 2 3 6
// Where a collective only moves data, a receiver may offer more room than is sent, under any error handler.
// It gets what was sent, and the rest of its room stays as it was. Within a group, the ranks of an allgather
// must still have the same rooms, and those of an alltoall send the same size. The sizes are seeded.
#include "forms.h"

enum kind { BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, KINDS };
enum { RANKS_MAX = 80 };

// Ranks here are those of MPI_COMM_WORLD.
static struct {
    uint64_t seed;
    enum kind kind;
    int root, longest, across;
} scene;

static int draw(int subject, int one, int other, int limit)
{
    uint64_t mixed = scene.seed << 32 | (uint64_t)(subject << 16 | one << 8 | other);
    for (int i = 0; i < 3; i++)
        mixed = (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9U;
    return (int)((mixed >> 32) % (uint64_t)limit);
}

// A third of the calls have equal sends, and a third mostly so.
static int sent(int from, int to)
{
    int by_target = scene.kind == SCATTERV || scene.kind == ALLTOALLV, odds = draw(1, 0, 0, 3);
    if (odds == 0 || (scene.kind == ALLTOALL && !scene.across) ||
        (odds == 1 && draw(2, from, to * by_target, 4) > 0))
        return scene.longest;
    int lengths[] = {0, scene.longest > 0, scene.longest / 2, scene.longest};
    return lengths[draw(3, from, to * by_target, 4)];
}

static int room(int to, int from)
{
    int by_source = scene.kind == GATHERV || scene.kind == ALLGATHERV || scene.kind == ALLTOALLV;
    int spare[] = {0, 0, 0, 1, 3, 300};
    int least = by_source || scene.kind == SCATTERV ? sent(from, to) : scene.longest;
    if ((scene.kind == ALLGATHER || scene.kind == ALLGATHERV) && !scene.across)
        to = 0;
    return least + spare[draw(4, 0, 0, 3) ? draw(5, to, from * by_source, 6) : 0];
}

static int value(int from, int to, int index)
{
    int personal = scene.kind == SCATTER || scene.kind == SCATTERV || scene.kind >= ALLTOALL;
    return (index * RANKS_MAX + from) * RANKS_MAX + to * personal;
}

// The blocks of one side, one after the other.
struct side {
    int counts[RANKS_MAX], starts[RANKS_MAX + 1], *data;
};

static int call(const struct side *out, struct side *in, int root, MPI_Comm comm)
{
#define EVEN(side) (side)->data, (side)->counts[0], MPI_INT
#define UNEVEN(side) (side)->data, (side)->counts, (side)->starts, MPI_INT
    const struct side *only = rank == scene.root ? out : in;
    switch (scene.kind) {
    case BCAST: return IN_FORM(Bcast, bcast, EVEN(only), root, comm);
    case GATHER: return IN_FORM(Gather, gather, EVEN(out), EVEN(in), root, comm);
    case GATHERV: return IN_FORM(Gatherv, gatherv, EVEN(out), UNEVEN(in), root, comm);
    case SCATTER: return IN_FORM(Scatter, scatter, EVEN(out), EVEN(in), root, comm);
    case SCATTERV: return IN_FORM(Scatterv, scatterv, UNEVEN(out), EVEN(in), root, comm);
    case ALLGATHER: return IN_FORM(Allgather, allgather, EVEN(out), EVEN(in), comm);
    case ALLGATHERV: return IN_FORM(Allgatherv, allgatherv, EVEN(out), UNEVEN(in), comm);
    case ALLTOALL: return IN_FORM(Alltoall, alltoall, EVEN(out), EVEN(in), comm);
    default: return IN_FORM(Alltoallv, alltoallv, UNEVEN(out), UNEVEN(in), comm);
    }
}

// This rank's peers are the `count` from `first` on. `root` is as the call takes it.
static void try_scene(int first, int count, int root, MPI_Comm comm)
{
    int from_root = scene.kind == BCAST || scene.kind == SCATTER || scene.kind == SCATTERV;
    int gets_data = scene.kind >= ALLGATHER || (from_root ? root >= 0 : rank == scene.root);
    struct side out = {0}, in = {0};
    for (int i = 0; i < count; i++) {
        out.starts[i + 1] = out.starts[i] + (out.counts[i] = sent(rank, first + i));
        in.starts[i + 1] = in.starts[i] + (in.counts[i] = room(rank, from_root ? scene.root : first + i));
    }
    out.data = ints_new(out.starts[count]);
    for (int i = 0; i < count; i++)
        for (int index = 0; index < out.counts[i]; index++)
            out.data[out.starts[i] + index] = value(rank, first + i, index);

    for (int turn = 0; turn < 2; turn++) {
        MPI_Comm_set_errhandler(comm, turn ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL);
        in.data = ints_new(in.starts[count]);
        EXPECT_EQUAL(call(&out, &in, root, comm), MPI_SUCCESS);
        for (int i = 0; gets_data && i < (from_root ? scene.kind != BCAST || rank != scene.root : count);
             i++) {
            int from = from_root ? scene.root : first + i, length = sent(from, rank);
            for (int index = 0; index < in.counts[i]; index++)
                EXPECT_EQUAL(in.data[in.starts[i] + index], index < length ? value(from, rank, index) : -1);
        }
        free(in.data);
    }
    free(out.data);
}

// Lengths on both sides of each change of algorithm. Among many ranks there is time for fewer.
static int next_scene(int round, int peers)
{
    static const int longest[] = {2, 0, 300, 20, 20000};
    int lengths = size > 16 ? 3 : 5;
    scene.seed++;
    scene.kind = round % KINDS;
    scene.longest = longest[round / KINDS % lengths];
    scene.root = draw(6, 0, 0, size);
    // A persistent request cannot ask for an empty block that is left out.
    form = draw(7, 0, 0, scene.kind == ALLTOALLV && peers > 16 ? PERSISTENT : FORMS);
    return round < KINDS * lengths * (size > 16 ? 1 : 2);
}

// The barriers give a communicator on one host its shared memory.
TEST(spare_room_stays_as_it_was_within_a_group)
{
    for (int round = 0; next_scene(round, size); round++) {
        try_scene(0, size, scene.root, MPI_COMM_WORLD);
        if (round > 2 * KINDS)
            MPI_Barrier(MPI_COMM_WORLD);
    }
}

TEST(spare_room_stays_as_it_was_between_two_groups)
{
    int cut = size == 3 ? 2 : 1 + size / 32, upper = rank >= cut, first = upper ? 0 : cut;
    MPI_Comm own, across;
    scene.across = 1;
    MPI_Comm_split(MPI_COMM_WORLD, upper, 0, &own);
    MPI_Intercomm_create(own, 0, MPI_COMM_WORLD, first, 0, &across);
    for (int round = 0; next_scene(round, size - cut); round++) {
        scene.root *= draw(8, 0, 0, 2);
        int root = rank == scene.root             ? MPI_ROOT
                   : (scene.root >= cut) == upper ? MPI_PROC_NULL
                                                  : scene.root - first;
        try_scene(first, upper ? cut : size - cut, root, across);
    }
    MPI_Comm_free(&across);
    MPI_Comm_free(&own);
}

// The root is soon further ahead than it remembers.
TEST(a_root_may_run_far_ahead_with_empty_broadcasts)
{
    int data = -1;
    form = NONBLOCKING;
    for (int i = 0; i < (size > 16 ? 0 : 40); i++)
        IN_FORM(Bcast, bcast, &data, rank % 2, MPI_INT, 0, MPI_COMM_WORLD);
    EXPECT_EQUAL(data, -1);
}
