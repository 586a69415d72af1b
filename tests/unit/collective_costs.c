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
    {"gather", COLL_GATHER, 100000, 8, 1.5, 1.1, 0},
    {"scatter", COLL_SCATTER, 100000, 8, 1.5, 1.1, 0},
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

int main(void)
{
    bool good = true;
    for (size_t i = 0; i < LENGTH(rows); i++)
        good &= meets_limits(&rows[i]);
    return !good;
}
