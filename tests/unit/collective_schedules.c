// Every collective's schedules finish without buffering and put each element where it belongs, in the right
// order of operands: for every way of filling hosts with up to 12 ranks, in blocks and dealt round, for every
// assignment at all of up to 6, for seeded layouts of up to 4,096, and between two groups.
#include "simulator.h"

static const enum collective_kind kinds[] = {COLL_BARRIER,
                                             COLL_BCAST,
                                             COLL_GATHER,
                                             COLL_GATHERV,
                                             COLL_SCATTER,
                                             COLL_SCATTERV,
                                             COLL_ALLGATHER,
                                             COLL_ALLGATHERV,
                                             COLL_ALLTOALL,
                                             COLL_ALLTOALLV,
                                             COLL_REDUCE,
                                             COLL_ALLREDUCE,
                                             COLL_REDUCE_SCATTER_BLOCK,
                                             COLL_REDUCE_SCATTER,
                                             COLL_SCAN,
                                             COLL_EXSCAN};

// From one short message to many segments. Those for whole vectors come last.
static const struct {
    int64_t cells, grain;
} sizes[] = {{0, 8}, {1, 8}, {3, 128}, {3, 2 << 10}, {2, 32 << 10}, {11, 8 << 10}, {43, 32 << 10}};
enum { BLOCK_SIZES = 5 };

static uint64_t seed;
static long played;

static int below(int64_t limit)
{
    return (int)(hash_mix(++seed, 0) % (uint64_t)limit);
}

static bool has_blocks(enum collective_kind kind)
{
    return (kind > COLL_BCAST && !kind_reduces(kind)) || kind == COLL_REDUCE_SCATTER_BLOCK ||
           kind == COLL_REDUCE_SCATTER;
}

static int size_count(enum collective_kind kind)
{
    return kind == COLL_BARRIER ? 1 : has_blocks(kind) ? BLOCK_SIZES : (int)LENGTH(sizes);
}

// The root, and the choices that a program has, are drawn.
static void try_one(struct scenario scenario, enum collective_kind kind, int size_index)
{
    scenario.kind = kind;
    scenario.cells = sizes[size_index].cells;
    scenario.grain = sizes[size_index].grain;
    scenario.root = below(scenario.size);
    scenario.in_place = !scenario.remote_size && below(2);
    scenario.keeps_rank_order = below(3) > 0;
    scenario.has_gaps = below(2);
    // Scratch is played in cells, and after a bundle it is aligned only to a cache line.
    scenario.copies_input = below(2) && (scenario.grain <= CACHE_LINE || kind > COLL_ALLGATHERV);
    simulate(scenario);
    played++;
}

static void try_every_size(struct scenario scenario)
{
    for (size_t i = 0; i < LENGTH(kinds); i++)
        for (int size = 0; size < size_count(kinds[i]) && (!scenario.remote_size || kinds[i] < COLL_SCAN);
             size++)
            try_one(scenario, kinds[i], size);
}

static void try_some_size(struct scenario scenario)
{
    for (size_t i = 0; i < LENGTH(kinds); i++)
        try_one(scenario, kinds[i], below(size_count(kinds[i])));
}

// The same hosts, each taking one rank in turn for as long as it has room.
static void deal_round(const int *host_of, int size, int *dealt)
{
    for (int turn = 0, next = 0; next < size; turn++)
        for (int rank = turn; rank < size; rank++)
            if (host_of[rank - turn] == host_of[rank] &&
                (rank == turn || host_of[rank - turn - 1] != host_of[rank]))
                dealt[next++] = host_of[rank];
}

static void every_filling_of_hosts(int size)
{
    int host_of[12] = {0}, dealt[12];
    for (int breaks = 0; breaks < 1 << (size - 1); breaks++) {
        for (int rank = 1; rank < size; rank++)
            host_of[rank] = host_of[rank - 1] + (breaks >> (rank - 1) & 1);
        deal_round(host_of, size, dealt);
        bool thorough = size <= 7 || __builtin_popcount((unsigned)breaks) % (size - 1) <= 1;
        (thorough ? try_every_size : try_some_size)((struct scenario){.size = size, .host_of = host_of});
        (thorough ? try_every_size : try_some_size)((struct scenario){.size = size, .host_of = dealt});
    }
}

static void every_assignment(int *host_of, int placed, int hosts, int size)
{
    if (placed == size)
        try_every_size((struct scenario){.size = size, .host_of = host_of});
    for (int host = 0; placed < size && host <= hosts; host++) {
        host_of[placed] = host;
        every_assignment(host_of, placed + 1, hosts + (host == hosts), size);
    }
}

// Full hosts, ragged ones, ranks dealt round, or ranks anywhere.
static void draw_layout(int *host_of, int size)
{
    int each = 1 + below(smaller(size, 1 << below(8))), hosts = (size + each - 1) / each, style = below(4);
    for (int rank = 0, host = 0; rank < size; rank++) {
        host += rank > 0 && below(each) == 0;
        host_of[rank] = style == 0   ? rank / each
                        : style == 1 ? host
                        : style == 2 ? rank % hosts
                                     : below(hosts);
    }
}

// Where every rank has a block for every other, the work grows with the square of the ranks.
static void seeded_layout(int size)
{
    enum { BLOCKS_RANKS_MAX = 300 };
    SCOPED int *host_of = allocate((size_t)size * sizeof(int));
    struct scenario scenario = {.size = size, .host_of = host_of};
    draw_layout(host_of, size);
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (size <= BLOCKS_RANKS_MAX || !has_blocks(kinds[i]) || kinds[i] <= COLL_SCATTERV)
            try_one(scenario, kinds[i], below(size_count(kinds[i])));
}

static void two_groups(int size, int remote_size)
{
    SCOPED int *host_of = allocate((size_t)(size + remote_size) * sizeof(int));
    draw_layout(host_of, size + remote_size);
    try_every_size((struct scenario){.size = size, .remote_size = remote_size, .host_of = host_of});
}

int main(void)
{
    int host_of[6];
    for (int size = 1; size <= 12; size++)
        every_filling_of_hosts(size);
    for (int size = 1; size <= 6; size++)
        every_assignment(host_of, 0, 0, size);
    for (int round = 0; round < 100; round++)
        seeded_layout(13 + below(60));
    for (int round = 0; round < 10; round++) {
        seeded_layout(64 + below(237));
        seeded_layout(round ? 300 + below(3796) : 4096);
    }
    for (int size = 1; size <= 5; size++)
        for (int remote_size = 1; remote_size <= 5; remote_size++)
            two_groups(size, remote_size);
    two_groups(3, 41);
    two_groups(37, 18);
    printf("ok: %ld collectives\n", played);
    return 0;
}
