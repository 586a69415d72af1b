// How a communicator gets its segment, and gives it up.
#include "base/map.h"
#include "base/memory.h"
#include "base/settings.h"
#include "coll/sched/execution.h"
#include "coll/shm/pair.h"
#include "coll/shm/pool.h"
#include "coll/shm/shm.h"
#include "transport/fabric.h"

#include <unistd.h>

enum { RADIX = 8, OVERSUBSCRIBED_RADIX = 64 };

void shm_close(struct coll_state *state)
{
    if (state->segment && state->comm->failure)
        segment_free(state->segment);
    else if (state->segment)
        pool_keep(state->segment);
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
    return job.oversubscribed ? OVERSUBSCRIBED_RADIX : RADIX;
}

static void grow_trees(struct coll_segment *segment, int radix)
{
    SCOPED place *places = allocate((size_t)segment->size * sizeof *places);
    for (int rank = 0; rank < segment->size; rank++)
        places[rank] = job.local_places[segment_local_rank(segment, rank)];
    segment->tree = host_tree_new(places, segment->size, radix, segment->rank, false);
    segment->tree_in_rank_order = host_tree_new(places, segment->size, radix, segment->rank, true);
    segment->is_flat = segment->size <= radix && !segment_spans_hosts(segment);
}

static status take_largest(const struct collective *call, void *numbers, int64_t count)
{
    return sched_allreduce(call, 0, numbers, count * (int64_t)sizeof(int64_t), &builtin_types[TYPE_INT64_T],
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
    bool willing = pool_add(segment) && settings.shared_collectives && all_share_memory(segment);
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
                                     .name = hash_mix(call->comm->context, call->sequence),
                                     .host_count = hosts->count,
                                     .smallest_host = hosts->smallest};
    for (int rank = 0; rank < size; rank++)
        segment->comm_ranks[rank] = rank_at(hosts, first + rank);
    return segment;
}

// make_segment and reuse_segment set `*result` on all ranks or on none, unless they fail.
static status make_segment(const struct collective *call, const struct hosts *hosts, int host,
                           struct coll_segment **result)
{
    enum { PAIR_OFFSET = 2 * CACHE_LINE, FRONT_BYTES = PAIR_OFFSET + sizeof(struct pair_lines) };
    int radix = 0;
    struct coll_segment *segment = segment_new(call, hosts, host);
    size_t halves = (size_t)round_up(FRONT_BYTES + segment->size * (int64_t)sizeof(struct rank_area),
                                     sysconf(_SC_PAGESIZE));
    size_t queues = halves + (size_t)segment->size * 2 * HALF_BYTES;
    size_t traded = queues + (hosts->count == 1 ? (size_t)segment->size * QUEUE_BYTES : 0);
    bool is_pair = call->comm->size == 2;
    status error = share_block(segment, call, host, traded + (is_pair ? PAIR_BYTES : 0), &radix);
    // The block is unmapped but not freed: other ranks may have its offset and not yet count as its users.
    if (error && segment->block.memory)
        shared_unmap(&segment->block);
    if (!radix) {
        segment_free(segment);
        return error;
    }

    char *memory = segment->block.memory;
    grow_trees(segment, radix);
    segment->areas = (void *)(memory + FRONT_BYTES);
    segment->next_area = &segment->areas[(segment->rank + 1) % segment->size];
    segment->halves = memory + halves;
    segment->queues = memory + queues;
    if (is_pair && !job.oversubscribed) {
        segment->pair = (void *)(memory + PAIR_OFFSET);
        segment->traded = memory + traded;
        segment->held = segment->held_line = (uint32_t)segment->rank;
    }
    *result = segment;
    return OK;
}

// A spare segment goes on counting its calls, so nothing in it needs clearing. Once all ranks have got here
// with the same one, all have finished with it.
static status reuse_segment(const struct collective *call, uint64_t members, struct coll_segment **result)
{
    struct coll_segment *spare = pool_find(comm_worker(call->comm), members);
    int64_t token = spare ? (int64_t)(hash_mix(spare->name, spare->call) >> 1 | 1) : 0,
            extremes[] = {token, -token};
    if (spare)
        pool_take_back(spare);
    status error = take_largest(call, extremes, LENGTH(extremes));
    if (spare && !error && extremes[0] == -extremes[1])
        *result = spare;
    else if (spare)
        segment_free(spare);
    return error;
}

static uint64_t digest_of_members(const struct comm *comm, const struct hosts *hosts, int host)
{
    uint64_t digest =
        hash_mix(hash_mix((uint64_t)hosts->size, (uint64_t)hosts->count), (uint64_t)hosts->smallest);
    for (int position = host_first(hosts, host); position < host_first(hosts, host + 1); position++) {
        int rank = rank_at(hosts, position);
        digest = hash_mix(hash_mix(digest, (uint64_t)rank), group_process(comm->group, rank));
    }
    return digest;
}

void segment_set_up(const struct collective *call)
{
    struct coll_state *state = state_of(call);
    const struct hosts *hosts = hosts_of(call->comm);
    int host = host_of_rank(hosts, call->comm->rank);
    uint64_t members = digest_of_members(call->comm, hosts, host);
    struct coll_segment *segment = NULL;
    if (reuse_segment(call, members, &segment) || (!segment && make_segment(call, hosts, host, &segment)))
        return;
    state->segment = segment;
    state->segment_was_refused = !segment;
    if (!segment)
        return;
    segment->state = state;
    segment->members = members;
    segment->first_call = call->sequence / SERIES - segment->call;
    segment->audited = segment->call;
    memset(state->series[0].selections, 0, sizeof state->series[0].selections);
}
