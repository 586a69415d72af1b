// How much data a call moves, and to whom.
#include "profile/measurement.h"
#include "profile/rows.h"

int64_t size_of_data(int64_t count, const struct datatype *type)
{
    // A size that no memory could hold counts as 0, so that a bad call cannot make the sums overflow.
    const int64_t most = INT64_C(1) << (SIZE_CLASSES - 1);
    int64_t bytes;
    return !type || count < 0 || __builtin_mul_overflow(count, type->size, &bytes) || bytes >= most ? 0
                                                                                                    : bytes;
}

static void count_traffic(uint16_t partner, int64_t bytes)
{
    if (profile_is_paused)
        return;
    job.profile->partners[partner].messages++;
    job.profile->partners[partner].bytes += bytes;
}

void count_data(enum data_kind kind, uint16_t partner, int64_t bytes)
{
    if (profile_is_paused)
        return;
    int bits = bytes ? 64 - __builtin_clzll((uint64_t)bytes) : 0;
    struct size_class *class = &job.profile->sizes[kind][smaller(bits, SIZE_CLASSES - 1)];
    class->count++;
    class->bytes += bytes;
    if (partner)
        count_traffic(partner, bytes);
}

static void move(struct measurement *measurement, enum data_kind kind, uint16_t partner, int64_t bytes)
{
    measurement->data_kind = kind;
    measurement->call->bytes = bytes;
    if (!measurement->persistent)
        count_data(kind, partner, bytes);
}

void measurement_move(struct measurement *measurement, enum data_kind kind, int64_t bytes)
{
    move(measurement, kind, 0, bytes);
}

void measurement_send(struct measurement *measurement, enum data_kind kind, int rank, int64_t bytes)
{
    if (rank < 0 || rank >= measurement->comm->peer_count)
        return;
    measurement_await(measurement, rank);
    move(measurement, kind, measurement->call->concern.partner, bytes);
}

static int64_t size_of_block(const struct portions *portions, int index)
{
    int64_t count = portions->counts.at ? numbers_get(portions->counts, index) : portions->count;
    return size_of_data(count,
                        count && portions->types.at ? datatypes_get(portions->types, index) : portions->type);
}

// A block that a rank keeps for itself is no traffic.
static int64_t send_block(const struct measurement *measurement, int rank, int64_t bytes)
{
    if (rank < 0 || (rank == measurement->comm->rank && !comm_is_inter(measurement->comm)))
        return 0;
    if (bytes && !measurement->persistent)
        count_traffic(partner_row(measurement->comm, rank), bytes);
    return bytes;
}

// To the listed ranks, or without a list to the first `count`.
static int64_t send_blocks(const struct measurement *measurement, const struct portions *portions,
                           const int *ranks, int count)
{
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += send_block(measurement, ranks ? ranks[i] : i, size_of_block(portions, i));
    return total;
}

void measurement_contribute(struct measurement *measurement, enum audience audience, int root,
                            const struct portions *portions)
{
    const struct comm *comm = measurement->comm;
    bool is_root = comm_is_inter(comm) ? root == MPI_ROOT : root == comm->rank;
    const struct neighbours *neighbours = audience == TO_EACH_NEIGHBOUR ? comm_neighbours(comm) : NULL;
    int64_t bytes;
    if (audience == TO_THE_COLLECTIVE && root != MPI_PROC_NULL)
        bytes = size_of_block(portions, comm->rank);
    else if (audience == TO_EACH_RANK || (audience == FROM_THE_ROOT && is_root))
        bytes = send_blocks(measurement, portions, NULL, comm->peer_count);
    else if (audience == TO_THE_ROOT && !is_root && root >= 0)
        bytes = send_block(measurement, root, size_of_block(portions, 0));
    else if (neighbours)
        bytes = send_blocks(measurement, portions, neighbours->destinations, neighbours->destination_count);
    else
        return;
    measurement_move(measurement, DATA_COLLECTIVE, bytes);
}
