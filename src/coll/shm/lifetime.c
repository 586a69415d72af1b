// When and how a communicator gets its arena, and the last checks before that goes.
#include "base/memory.h"
#include "base/settings.h"
#include "coll/coll.h"
#include "coll/schedule.h"
#include "coll/shm/arena.h"
#include "coll/shm/shm.h"
#include "coll/shm/tree.h"
#include "transport/fabric.h"

enum { CALLS_BEFORE_ARENA = 4, ARENAS_MAX = 256, RADIX = 8, CROWDED_RADIX = 64 };

static struct list all_arenas = EMPTY_LIST(all_arenas);
static int arena_count;
static status unreported_failure;

static void keep_failure(status failure)
{
    if (!unreported_failure)
        unreported_failure = failure;
}

status coll_shm_check_leftovers(void)
{
    list_each(link, &all_arenas) {
        keep_failure(arena_verify_rest(container_of(link, struct arena, in_all)));
        keep_failure(arena_verify_last_call(container_of(link, struct arena, in_all)));
    }
    status result = unreported_failure;
    unreported_failure = OK;
    return result;
}

// The count of users takes the first line of the block.
static atomic_int *users_of(const struct arena *arena)
{
    return arena->block.memory;
}

static void leave_block(struct arena *arena)
{
    if (atomic_fetch_sub(users_of(arena), 1) == 1)
        shared_free(&arena->block);
    else
        shared_unmap(&arena->block);
}

static void destroy(struct comm_part *part)
{
    struct arena *arena = (struct arena *)part;
    if (arena->seats) {
        keep_failure(arena_verify_rest(arena));
        list_remove(&arena->in_all);
        arena_count--;
        leave_block(arena);
    }
    free(arena->children);
    free(arena->comm_ranks);
    free(arena);
}

static bool all_share_memory(const struct arena *arena)
{
    for (int rank = 0; rank < arena->size; rank++)
        if (!fabric_shares_memory(group_process(arena->comm->group, arena->comm_ranks[rank])))
            return false;
    return true;
}

// On a crowded host each level of a tree costs a round of context switches.
static int64_t chosen_radix(void)
{
    if (settings.collective_radix)
        return larger(2, settings.collective_radix);
    return job.crowded ? CROWDED_RADIX : RADIX;
}

static void find_children(struct arena *arena, int radix)
{
    place *places = allocate((size_t)arena->size * sizeof *places);
    for (int rank = 0; rank < arena->size; rank++)
        places[rank] = job.local_places[arena_local_rank(arena, rank)];
    arena->children = allocate((size_t)arena->size * sizeof *arena->children);
    arena->child_count = shm_tree_children(places, arena->size, radix, arena->rank, arena->children);
    free(places);
}

// A host's first rank makes the block, and the others learn where it is. Returns that rank's radix, or 0 if
// some rank of the communicator could not take part.
static int share_block(struct arena *arena, int host, size_t bytes)
{
    SCOPED struct {
        int64_t offset, radix;
    } *plans = allocate_zeroed((size_t)arena->host_count, sizeof *plans);
    bool willing = settings.shared_collectives && arena_count < ARENAS_MAX && all_share_memory(arena);
    if (arena->rank == 0 && willing && shared_allocate(bytes, &arena->block) == OK) {
        plans[host].offset = (int64_t)arena->block.offset;
        plans[host].radix = chosen_radix();
    }
    if (coll_allreduce(plans, 2 * (int64_t)arena->host_count, TYPE_INT64_T, OP_MAX, arena->comm) == OK &&
        arena->rank != 0 && willing && plans[host].offset)
        shared_map((uint64_t)plans[host].offset, bytes, &arena->block);
    int32_t everyone_has_it = arena->block.memory != NULL;
    if (everyone_has_it)
        atomic_fetch_add(users_of(arena), 1);
    if (coll_allreduce(&everyone_has_it, 1, TYPE_INT32_T, OP_MIN, arena->comm) == OK && everyone_has_it)
        return (int)plans[host].radix;
    if (arena->block.memory)
        leave_block(arena);
    return 0;
}

static void furnish(struct arena *arena, int host)
{
    enum { PAIR_LINE_OFFSET = 2 * CACHE_LINE, FRONT_BYTES = 4 * CACHE_LINE, PAGE = 4096 };
    size_t seats_end = (size_t)round_up(FRONT_BYTES + arena->size * (int64_t)sizeof(struct seat), PAGE);
    size_t halves_end = seats_end + (size_t)arena->size * 2 * HALF_BYTES;
    bool is_pair = arena->comm->size == 2;
    int radix = share_block(arena, host, halves_end + (is_pair ? 2 * HALF_BYTES : 0));
    if (!radix)
        return;
    if (arena->size > radix || arena_spans_hosts(arena))
        find_children(arena, radix);
    arena->seats = (struct seat *)(void *)((char *)arena->block.memory + FRONT_BYTES);
    arena->next_seat = &arena->seats[(arena->rank + 1) % arena->size];
    if (is_pair && !job.crowded) {
        arena->pair = (void *)((char *)arena->block.memory + PAIR_LINE_OFFSET);
        arena->traded = (char *)arena->block.memory + halves_end;
        arena->held = (uint32_t)arena->rank;
    }
    arena->buffers = (char *)arena->block.memory + seats_end;
    list_append(&all_arenas, &arena->in_all);
    arena_count++;
}

static struct arena *make_arena(const struct collective *call)
{
    struct comm *comm = call->comm;
    const struct hosts *hosts = hosts_of(comm);
    int host = host_of_rank(hosts, comm->rank), first = host_first(hosts, host);
    struct arena *arena = allocate(sizeof *arena);
    *arena = (struct arena){.part = {destroy},
                            .rank = position_of(hosts, comm->rank) - first,
                            .size = host_size(hosts, host),
                            .allowed = 2 * BATCH,
                            .next_sequence = call->sequence,
                            .comm = comm,
                            .host_count = hosts->count,
                            .smallest_host = hosts->smallest};
    arena->comm_ranks = allocate((size_t)arena->size * sizeof *arena->comm_ranks);
    for (int rank = 0; rank < arena->size; rank++)
        arena->comm_ranks[rank] = rank_at(hosts, first + rank);
    history_of(comm)->shm = &arena->part;
    uint32_t first_call = history_of(comm)->lanes[0].calls;
    if (hosts_are_shared(hosts))
        furnish(arena, host);
    history_hide_since(comm, first_call);
    return arena->seats ? arena : NULL;
}

// A schedule brackets a sum differently, and a program's first should round like its later ones.
struct arena *arena_make_early(const struct collective *call)
{
    const struct datatype *element = call->kind == COLL_ALLREDUCE ? call->send.type->element : NULL;
    bool rounds =
        element && element->arithmetic >= ARITHMETIC_REAL && element->arithmetic <= ARITHMETIC_BFLOAT;
    return rounds && call->comm->size > 2 ? make_arena(call) : NULL;
}

// Making an arena waits for all ranks, so it follows a call that has just done so: programs rely on a short
// broadcast returning at once.
void coll_shm_after_schedule(const struct collective *call)
{
    enum collective_kind kind = call->kind;
    if (!history_of(call->comm)->shm && call->sequence + 1 >= CALLS_BEFORE_ARENA && call->comm->size > 1 &&
        (kind == COLL_BARRIER ||
         (call->bytes > 0 && (kind == COLL_ALLREDUCE || kind == COLL_ALLGATHER || kind == COLL_ALLTOALL))))
        make_arena(call);
}
