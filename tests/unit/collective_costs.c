// On hosts of 128 ranks, each collective's critical path stays within a small factor of the lower bound for
// ranks that send one message at a time: log2(ranks) steps for short data, and for long data the bytes that
// one rank, and one host, cannot avoid passing on.
#include "simulator.h"

enum { RANKS_PER_HOST = 128 };
#define KB INT64_C(1024)
#define MB (KB * KB)

// A limit of 0 is not checked: steps do not matter for long data, nor bytes for short.
static const struct row {
    const char *name;
    enum collective_kind kind;
    int ranks;
    int64_t bytes; // of a block
    double steps, path_bytes, network_bytes;
} rows[] = {
    {"barrier", COLL_BARRIER, 128, 0, 3, 0, 0},
    {"bcast", COLL_BCAST, 100000, 8, 1.5, 0, 0},
    {"reduce", COLL_REDUCE, 100000, 8, 1.5, 0, 0},
    {"allreduce", COLL_ALLREDUCE, 100000, 8, 2, 0, 0},
    {"scan", COLL_SCAN, 4096, 8, 1, 0, 0},
    {"gather", COLL_GATHER, 100000, 8, 1.5, 1.3, 0},
    {"scatter", COLL_SCATTER, 100000, 8, 1.5, 1.3, 0},
    {"allgather", COLL_ALLGATHER, 16384, 8, 3, 6, 1.1},
    {"alltoall", COLL_ALLTOALL, 2048, 8, 1, 0, 0},
    {"reduce_scatter", COLL_REDUCE_SCATTER_BLOCK, 2048, 8, 2, 0, 0},
    {"bcast", COLL_BCAST, 1024, 64 * MB, 0, 4.5, 2},
    {"reduce", COLL_REDUCE, 1024, 64 * MB, 0, 4.5, 1},
    {"allreduce", COLL_ALLREDUCE, 128, 4 * MB, 0, 1.1, 0},
    {"allreduce", COLL_ALLREDUCE, 2048, 32 * MB, 0, 1.1, 1.1},
    {"allreduce", COLL_ALLREDUCE, 17 * 128, 16 * MB, 0, 1.1, 1.6},
    {"allreduce", COLL_ALLREDUCE, 1000, 16 * MB, 0, 6, 1.1},
    {"scan", COLL_SCAN, 256, 256 * MB, 0, 1.6, 1},
    {"allgather", COLL_ALLGATHER, 384, 64 * KB, 0, 1.1, 1.5},
    {"alltoall", COLL_ALLTOALL, 256, 64 * KB, 0, 1.6, 1},
    {"reduce_scatter", COLL_REDUCE_SCATTER_BLOCK, 512, 16 * KB, 0, 2.1, 2.1},
};

// What the busiest of `count` equal parties must send or receive, when each holds `each` ranks.
static double least_bytes(const struct row *row, double count, double each)
{
    double bytes = (double)row->bytes, others = (count - 1) * each;
    switch (row->kind) {
    case COLL_ALLREDUCE: return 2 * bytes * (count - 1) / count;
    case COLL_BCAST:
    case COLL_REDUCE:
    case COLL_SCAN: return bytes;
    case COLL_ALLTOALL: return bytes * others * each;
    default: return bytes * others;
    }
}

static bool is_within(const char *what, double cost, double least, double limit)
{
    if (limit > 0)
        printf("  %s %5.2f", what, cost / least);
    return limit == 0 || (cost >= least && cost <= limit * least);
}

static bool meets_limits(const struct row *row)
{
    SCOPED int *host_of = allocate((size_t)row->ranks * sizeof(int));
    for (int rank = 0; rank < row->ranks; rank++)
        host_of[rank] = rank / RANKS_PER_HOST;
    struct outcome outcome = simulate((struct scenario){.kind = row->kind,
                                                        .size = row->ranks,
                                                        .host_of = host_of,
                                                        .root = row->ranks / 3,
                                                        .cells = row->bytes / 8,
                                                        .grain = 8,
                                                        .without_data = true});
    int hosts = host_of[row->ranks - 1] + 1, least_steps = 32 - __builtin_clz((unsigned)row->ranks - 1);
    printf("%-14s %6d ranks %9lld bytes, times the bound:", row->name, row->ranks, (long long)row->bytes);
    bool good = is_within("steps", (double)outcome.path.steps, least_steps, row->steps);
    good &= is_within("bytes", (double)outcome.path.bytes, least_bytes(row, row->ranks, 1), row->path_bytes);
    good &= is_within("network", (double)outcome.network_bytes, least_bytes(row, hosts, RANKS_PER_HOST),
                      row->network_bytes);
    puts(good ? "" : "  OUT OF BOUNDS");
    return good;
}

// Some collectives are too much to play on 100,000 ranks, but a few ranks' schedules can be built. With
// blocks of 8 bytes, none passes more than `messages` times log2(ranks), or needs more than a fixed multiple
// of a block for each rank. A bundle's room is for the longest blocks, of which only what arrives is touched.
enum { MANY_RANKS = 100000, LOG_OF_MANY = 17 };
enum { WHOLE_ROOM = 2 * BUNDLED_BYTES_MAX / 8, BUNDLE_ROOM = WHOLE_ROOM / WIDE_RADIX };

static const struct burden {
    enum collective_kind kind;
    int messages, blocks_of_scratch;
    bool between_groups;
} burdens[] = {
    {COLL_BARRIER, 3, 0, false},
    {COLL_GATHERV, 2, BUNDLE_ROOM + 2, false},
    {COLL_SCATTERV, 2, BUNDLE_ROOM, false},
    {COLL_ALLGATHER, 6, 0, false},
    {COLL_ALLTOALL, 2, 3, false},
    {COLL_REDUCE_SCATTER_BLOCK, 4, 5, false},
    {COLL_SCAN, 2, 1, false},
    {COLL_GATHER, 2, WHOLE_ROOM + 2, true},
    {COLL_ALLGATHER, 4, WHOLE_ROOM + 4, true},
    {COLL_REDUCE_SCATTER_BLOCK, 9, 3, true},
};

static bool spares_every_rank(const struct burden *burden)
{
    static struct buffer blocks[MANY_RANKS];
    static int host_of[MANY_RANKS];
    for (int rank = 0; rank < MANY_RANKS; rank++) {
        blocks[rank].bytes = 8;
        host_of[rank] = rank / RANKS_PER_HOST;
    }
    SCOPED struct hosts *hosts = hosts_new(host_of, MANY_RANKS, MANY_RANKS);
    enum collective_kind kind = burden->kind;
    int64_t bytes = kind == COLL_BARRIER ? 0 : kind == COLL_REDUCE_SCATTER_BLOCK ? 8 * MANY_RANKS : 8;
    int64_t messages = 0, scratch = 0;
    const int ranks[] = {0, 1, RANKS_PER_HOST, 195 * RANKS_PER_HOST, MANY_RANKS / 2, MANY_RANKS - 1};
    for (size_t i = 0; i < LENGTH(ranks); i++) {
        struct plan plan = {.shape = {.kind = kind, .bytes = bytes, .unit = 8, .sent = 8, .room = 8},
                            .hosts = *hosts,
                            .rank = ranks[i],
                            .remote_size = burden->between_groups ? MANY_RANKS : 0,
                            .send_region = kind == COLL_SCATTERV && ranks[i] == 0 ? REGION_BLOCKS : 0,
                            .receive_region = kind == COLL_GATHERV && ranks[i] == 0 ? REGION_BLOCKS : 0,
                            .blocks = blocks};
        plan.shape.algorithm = select_schedule(&plan);
        schedule_release(schedule_build(&plan));
        messages = larger(messages, plan.started);
        scratch = larger(scratch, plan.scratch_bytes);
    }
    bool good = messages <= (int64_t)burden->messages * LOG_OF_MANY &&
                scratch <= (int64_t)burden->blocks_of_scratch * 8 * MANY_RANKS;
    printf("kind %2d%s: %lld messages and %lld bytes of scratch on the busiest rank%s\n", kind,
           burden->between_groups ? " between groups" : "", (long long)messages, (long long)scratch,
           good ? "" : "  OUT OF BOUNDS");
    return good;
}

int main(void)
{
    bool good = true;
    for (size_t i = 0; i < LENGTH(rows); i++)
        good &= meets_limits(&rows[i]);
    for (size_t i = 0; i < LENGTH(burdens); i++)
        good &= spares_every_rank(&burdens[i]);
    return !good;
}
