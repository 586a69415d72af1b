// How much data a call moves, and to whom.
#include "profile/recording.h"
#include "profile/rows.h"

int64_t size_of_data(int64_t count, const struct datatype *type)
{
    // No memory holds more, and a call that says so must not make the sums overflow.
    const int64_t most = INT64_C(1) << (SIZE_CLASSES - 1);
    int64_t bytes;
    return !type || count < 0 || __builtin_mul_overflow(count, type->size, &bytes) || bytes >= most ? 0
                                                                                                    : bytes;
}

static void count_traffic(uint16_t partner, int64_t bytes)
{
    if (profile_is_paused)
        return;
    job.ledger->partners[partner].messages++;
    job.ledger->partners[partner].bytes += bytes;
}

void count_data(enum data_kind kind, uint16_t partner, int64_t bytes)
{
    if (profile_is_paused)
        return;
    int bits = bytes ? 64 - __builtin_clzll((uint64_t)bytes) : 0;
    struct size_class *class = &job.ledger->sizes[kind][smaller(bits, SIZE_CLASSES - 1)];
    class->count++;
    class->bytes += bytes;
    if (partner)
        count_traffic(partner, bytes);
}

static void move(struct recording *recording, enum data_kind kind, uint16_t partner, int64_t bytes)
{
    recording->data_kind = kind;
    recording->call->bytes = bytes;
    if (!recording->persistent)
        count_data(kind, partner, bytes);
}

void recording_move(struct recording *recording, enum data_kind kind, int64_t bytes)
{
    move(recording, kind, 0, bytes);
}

void recording_send(struct recording *recording, enum data_kind kind, int rank, int64_t bytes)
{
    if (rank < 0 || rank >= recording->comm->peer_count)
        return;
    recording_await(recording, rank);
    move(recording, kind, recording->call->concern.partner, bytes);
}

static int64_t size_of_block(const struct portions *portions, int index)
{
    int64_t count = portions->counts.at ? numbers_get(portions->counts, index) : portions->count;
    return size_of_data(count,
                        count && portions->types.at ? datatypes_get(portions->types, index) : portions->type);
}

// A block that a rank keeps for itself is no traffic.
static int64_t send_block(const struct recording *recording, int rank, int64_t bytes)
{
    if (rank < 0 || (rank == recording->comm->rank && !comm_is_inter(recording->comm)))
        return 0;
    if (bytes && !recording->persistent)
        count_traffic(partner_row(recording->comm, rank), bytes);
    return bytes;
}

// To the listed ranks, or without a list to the first `count`.
static int64_t send_blocks(const struct recording *recording, const struct portions *portions,
                           const int *ranks, int count)
{
    int64_t total = 0;
    for (int i = 0; i < count; i++)
        total += send_block(recording, ranks ? ranks[i] : i, size_of_block(portions, i));
    return total;
}

void recording_contribute(struct recording *recording, enum audience audience, int root,
                          const struct portions *portions)
{
    const struct comm *comm = recording->comm;
    bool is_root = comm_is_inter(comm) ? root == MPI_ROOT : root == comm->rank;
    const struct neighbours *neighbours = audience == TO_EACH_NEIGHBOUR ? comm_neighbours(comm) : NULL;
    int64_t bytes;
    if (audience == TO_THE_COLLECTIVE && root != MPI_PROC_NULL)
        bytes = size_of_block(portions, comm->rank);
    else if (audience == TO_EACH_RANK || (audience == FROM_THE_ROOT && is_root))
        bytes = send_blocks(recording, portions, NULL, comm->peer_count);
    else if (audience == TO_THE_ROOT && !is_root && root >= 0)
        bytes = send_block(recording, root, size_of_block(portions, 0));
    else if (neighbours)
        bytes = send_blocks(recording, portions, neighbours->destinations, neighbours->destination_count);
    else
        return;
    recording_move(recording, DATA_COLLECTIVE, bytes);
}
