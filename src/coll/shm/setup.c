// How a communicator gets its segment, and gives it up.
#include "base/memory.h"
#include "base/settings.h"
#include "coll/sched/execution.h"
#include "coll/shm/segment.h"
#include "coll/shm/shm.h"
#include "coll/shm/tree.h"
#include "transport/fabric.h"

enum { SEGMENTS_MAX = 256, RADIX = 8, OVERSUBSCRIBED_RADIX = 64 };

// The limit is the process's.
static atomic_int segment_count;

// The count of users takes the first line of the block.
static atomic_int *users_of(const struct coll_segment *segment)
{
    return segment->block.memory;
}

static void segment_free(struct coll_segment *segment)
{
    if (segment->block.memory && atomic_fetch_sub(users_of(segment), 1) == 1)
        shared_free(&segment->block);
    else if (segment->block.memory)
        shared_unmap(&segment->block);
    segment_count--;
    free(segment->children);
    free(segment);
}

void shm_close(struct coll_state *state)
{
    if (state->segment)
        segment_free(state->segment);
}

static bool all_share_memory(const struct coll_segment *segment)
{
    for (int rank = 0; rank < segment->size; rank++)
        if (!fabric_shares_memory(group_process(segment->state->comm->group, segment->comm_ranks[rank])))
            return false;
    return true;
}

// Where ranks share cores, each level of a tree costs a round of context switches.
static int64_t chosen_radix(void)
{
    if (settings.collective_radix)
        return larger(2, settings.collective_radix);
    return job.crowded ? OVERSUBSCRIBED_RADIX : RADIX;
}

static void find_children(struct coll_segment *segment, int radix)
{
    SCOPED place *places = allocate((size_t)segment->size * sizeof *places);
    for (int rank = 0; rank < segment->size; rank++)
        places[rank] = job.local_places[segment_local_rank(segment, rank)];
    segment->children = allocate((size_t)segment->size * sizeof *segment->children);
    segment->child_count = shm_tree_children(places, segment->size, radix, segment->rank, segment->children);
}

static status take_largest(const struct collective *call, void *numbers, int64_t count)
{
    return sched_allreduce(call, 0, (struct side){numbers, count, &builtin_types[TYPE_INT64_T], NULL},
                           &builtin_ops[OP_MAX]);
}

// A host's first rank makes the block, and the others learn where it is. Gives that rank's radix, or 0 if
// some rank of the communicator could not take part.
static status share_block(struct coll_segment *segment, const struct collective *call, int host, size_t bytes,
                          int *radix)
{
    SCOPED struct {
        int64_t offset, radix;
    } *blocks = allocate_zeroed((size_t)segment->host_count, sizeof *blocks);
    bool willing = settings.shared_collectives && segment_count <= SEGMENTS_MAX && all_share_memory(segment);
    if (segment->rank == 0 && willing && shared_allocate(bytes, &segment->block) == OK) {
        blocks[host].offset = (int64_t)segment->block.offset;
        blocks[host].radix = chosen_radix();
        atomic_fetch_add(users_of(segment), 1);
    }
    TRY(take_largest(call, blocks, 2 * (int64_t)segment->host_count));
    if (segment->rank != 0 && willing && blocks[host].radix &&
        shared_map((uint64_t)blocks[host].offset, bytes, &segment->block) == OK)
        atomic_fetch_add(users_of(segment), 1);
    int64_t some_rank_lacks_it = !segment->block.memory;
    TRY(take_largest(call, &some_rank_lacks_it, 1));
    *radix = some_rank_lacks_it ? 0 : (int)blocks[host].radix;
    return OK;
}

static struct coll_segment *segment_new(const struct collective *call, const struct hosts *hosts, int host)
{
    int first = host_first(hosts, host), size = host_size(hosts, host);
    struct coll_segment *segment = allocate(sizeof *segment + (size_t)size * sizeof(int));
    *segment = (struct coll_segment){.rank = position_of(hosts, call->comm->rank) - first,
                                     .size = size,
                                     .allowed = BATCH,
                                     .state = state_of(call),
                                     .worker = comm_worker(call->comm),
                                     .first_call = call->sequence / SERIES,
                                     .host_count = hosts->count,
                                     .smallest_host = hosts->smallest};
    for (int rank = 0; rank < size; rank++)
        segment->comm_ranks[rank] = rank_at(hosts, first + rank);
    segment_count++;
    return segment;
}

void segment_set_up(const struct collective *call)
{
    enum { PAIR_LINE_OFFSET = 2 * CACHE_LINE, FRONT_BYTES = 4 * CACHE_LINE, PAGE = 4096 };
    struct coll_state *state = state_of(call);
    const struct hosts *hosts = hosts_of(call->comm);
    int host = host_of_rank(hosts, call->comm->rank), radix = 0;
    struct coll_segment *segment = segment_new(call, hosts, host);
    size_t halves = (size_t)round_up(FRONT_BYTES + segment->size * (int64_t)sizeof(struct rank_area), PAGE);
    size_t queues = halves + (size_t)segment->size * 2 * HALF_BYTES;
    size_t traded = queues + (hosts->count == 1 ? (size_t)segment->size * QUEUE_BYTES : 0);
    bool is_pair = call->comm->size == 2;
    status result = hosts_are_shared(hosts)
                        ? share_block(segment, call, host, traded + (is_pair ? 2 * HALF_BYTES : 0), &radix)
                        : OK;
    if (!radix) {
        state->segment_was_refused = result == OK;
        segment_free(segment);
        return;
    }

    char *memory = segment->block.memory;
    if (segment->size > radix || segment_spans_hosts(segment))
        find_children(segment, radix);
    segment->areas = (void *)(memory + FRONT_BYTES);
    segment->next_area = &segment->areas[(segment->rank + 1) % segment->size];
    segment->halves = memory + halves;
    segment->queues = memory + queues;
    if (is_pair && !job.crowded) {
        segment->pair = (void *)(memory + PAIR_LINE_OFFSET);
        segment->traded = memory + traded;
        segment->held = (uint32_t)segment->rank;
    }
    state->segment = segment;
    memset(state->series[0].selections, 0, sizeof state->series[0].selections);
}
