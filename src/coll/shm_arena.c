#include "coll/shm_arena.h"

#include "base/memory.h"
#include "base/settings.h"
#include "coll/coll.h"
#include "coll/shm.h"
#include "coll/shm_tree.h"
#include "transport/fabric.h"

enum { CALLS_BEFORE_ARENA = 4, ARENAS_MAX = 256, RADIX = 8, CROWDED_RADIX = 64 };

// A rank looks at the others every BATCH calls, and waits until they are within BATCH calls of it. It is
// then under two batches ahead, and their checks are under two batches behind them.
enum { BATCH = POSTS / 4 };

static struct list all_arenas = EMPTY_LIST(all_arenas);
static int arena_count;
static status unreported_failure;

static int local_rank_of(const struct arena *arena, int rank)
{
    return job.local_rank_of[process_rank(group_process(arena->comm->group, rank))];
}

// ---- Waiting

struct waiter {
    struct arena *arena;
    const struct collective *call;
    int next, end;
    mark wanted;
};

void arena_wake_waiters(const struct arena *arena)
{
    for (int rank = 0; rank < arena->size; rank++) {
        int local_rank = local_rank_of(arena, rank);
        if (doorbell_is_armed(local_rank) &&
            atomic_load_explicit(&arena->seats[rank].awaited, memory_order_relaxed) == arena->rank)
            doorbell_wake(local_rank);
    }
}

static bool note_awaited(const struct waiter *waiter)
{
    const struct arena *arena = waiter->arena;
    atomic_store_explicit(&arena->seats[arena->rank].awaited, waiter->next, memory_order_relaxed);
    return false;
}

static void describe(void *subject, FILE *out)
{
    const struct waiter *waiter = subject;
    signature_describe(waiter->call->signature, waiter->call->comm, waiter->call->sequence, out);
}

static void await(struct waiter *waiter, bool (*is_over)(void *waiter))
{
    if (is_over(waiter))
        return;
    p2p_expect_everyone(true);
    engine_wait(&(struct wait){.is_over = is_over, .describe = describe, .subject = waiter});
    p2p_expect_everyone(false);
}

static bool posts_are_in(void *subject)
{
    struct waiter *waiter = subject;
    const struct arena *arena = waiter->arena;
    for (; waiter->next < waiter->end; waiter->next++) {
        if (waiter->next == arena->rank)
            continue;
        if (!has_posted(arena, waiter->next))
            return history_failure(waiter->call) || note_awaited(waiter);
        if (unlikely(!signatures_equal(post_of(arena, waiter->next)->signature, waiter->call->signature)))
            break;
    }
    return true;
}

status arena_await_posts_slowly(struct arena *arena, const struct collective *call, int first, int end,
                                int *differing)
{
    struct waiter waiter = {arena, call, first, end, 0};
    await(&waiter, posts_are_in);
    *differing = waiter.next < end ? waiter.next : MPI_UNDEFINED;
    return waiter.next < end && !has_posted(arena, waiter.next) ? history_failure(call) : OK;
}

static bool marks_are_reached(void *subject)
{
    struct waiter *waiter = subject;
    const struct arena *arena = waiter->arena;
    for (; waiter->next < waiter->end; waiter->next++) {
        mark reached = atomic_load_explicit(&arena->seats[waiter->next].mark, memory_order_acquire);
        if (waiter->next != arena->rank && !mark_reaches(reached, waiter->wanted))
            return note_awaited(waiter);
    }
    return true;
}

void arena_await_rank(struct arena *arena, const struct collective *call, int rank, mark wanted)
{
    await(&(struct waiter){arena, call, rank, rank + 1, wanted}, marks_are_reached);
}

void arena_await_all(struct arena *arena, const struct collective *call, mark wanted)
{
    if (mark_reaches(arena->passed_by_all, wanted))
        return;
    await(&(struct waiter){arena, call, 0, arena->size, wanted}, marks_are_reached);
    arena->passed_by_all = wanted;
}

char *arena_take_half(struct arena *arena, const struct collective *call, int64_t step)
{
    uint32_t half = arena->half;
    arena_await_all(arena, call, arena->half_is_free[half]);
    arena->half_is_free[half] = mark_at(arena, step);
    arena->half ^= 1;
    return arena->buffers + (2 * (int64_t)arena->rank + half) * HALF_BYTES;
}

// ---- Disagreements

struct disagreement arena_disagreement(const struct arena *arena, const struct collective *call, int rank)
{
    return (struct disagreement){call->comm, call->sequence, rank, call->signature,
                                 post_of(arena, rank)->signature};
}

static void verify_against(struct arena *arena, const struct post *mine, int rank, bool sizes_too)
{
    uint32_t at = arena->verified % POSTS;
    const struct post *theirs = &arena->seats[rank].posts[at];
    if (is_stamped(theirs, arena->verified) && !arena->late_failure &&
        unlikely(sizes_too && signature_bytes(theirs->signature) > 0
                     ? !signatures_equal(mine->signature, theirs->signature)
                     : !signatures_equal_but_for_size(mine->signature, theirs->signature)))
        arena->late_failure = disagreement_error(&(struct disagreement){
            arena->comm, arena->sequences[at], rank, mine->signature, theirs->signature});
}

// A rank that passed a call by had no room, so those who send to it must have sent nothing. One with spare
// room for its own block posts no size, and its messages are judged instead.
static void verify_senders(struct arena *arena, const struct post *mine, int next)
{
    enum collective_kind kind = signature_kind(mine->signature);
    int root = (int)(mine->signature.words[1] >> SIGNATURE_ROOT_SHIFT);
    if (kind != COLL_GATHER)
        verify_against(arena, mine, kind == COLL_BCAST || kind == COLL_SCATTER ? root : next, true);
    for (int rank = 0; kind == COLL_GATHER && root == arena->rank && rank < arena->size; rank++)
        verify_against(arena, mine, rank, true);
}

// Ranks that only send, such as two that both believe themselves the root, read nobody's post at the time.
// So each compares its old posts with the next rank's. Sizes are for whoever takes the data to judge.
static void verify_until(struct arena *arena, uint32_t end)
{
    int next = (arena->rank + 1) % arena->size;
    for (; (int32_t)(end - arena->verified) > 0; arena->verified++) {
        uint32_t at = arena->verified % POSTS;
        const struct post *mine = &arena->seats[arena->rank].posts[at];
        if (is_stamped(mine, arena->verified) && !(arena->reported >> at & 1)) {
            verify_against(arena, mine, next, false);
            if (mine->half == PASSED_BY)
                verify_senders(arena, mine, next);
        }
        arena->reported &= ~(1U << at);
    }
}

// Calls that did not come here still take their numbers, so ranks that disagreed about one stay in step.
static void skip_calls(struct arena *arena, uint32_t count)
{
    uint32_t next = arena->call + (uint32_t)smaller(count, POSTS);
    if ((int32_t)(next - arena->allowed) > 0) {
        // The new mark lets the next rank overwrite its old posts, so this is the last chance to read them.
        verify_until(arena, arena->call);
        arena->verified = arena->allowed = next;
    }
    arena->call = next;
    arena_advance(arena, 0);
}

void arena_catch_up(struct arena *arena, const struct collective *call)
{
    skip_calls(arena, (call->sequence - arena->next_sequence) % LANE_LENGTH);
    if (arena->call != arena->allowed)
        return;
    // A rank that always comes last never waits, and its messages must move all the same.
    engine_progress();
    arena_await_all(arena, call, (mark)(arena->call - BATCH) << 32);
    // Calls whose agreement is seen at the time need no second look, but only once the older ones have had
    // it.
    bool all_are_here = mark_reaches(arena->passed_by_all, mark_at(arena, 0) - ((mark)1 << 32));
    verify_until(arena, all_are_here ? arena->call : arena->call - BATCH);
    arena->allowed = arena->call + BATCH;
    // Marks compare modulo 2^64, so these must not fall 2^31 calls behind.
    for (int half = 0; half < 2; half++)
        if (mark_reaches(arena->passed_by_all, arena->half_is_free[half]))
            arena->half_is_free[half] = arena->passed_by_all;
}

static void verify_rest(struct arena *arena)
{
    verify_until(arena, arena->call);
    if (!unreported_failure)
        unreported_failure = arena->late_failure;
    arena->late_failure = OK;
}

// Once all ranks are in MPI_Finalize, a post that is missing will never come.
static void verify_last_call(const struct arena *arena)
{
    uint32_t last = arena->call - 1;
    const struct post *mine = &arena->seats[arena->rank].posts[last % POSTS];
    mark theirs = atomic_load_explicit(&arena->next_seat->mark, memory_order_acquire);
    char call[SIGNATURE_TEXT_BYTES], label[COMM_LABEL_BYTES];
    if (!unreported_failure && !mark_reaches(theirs, mark_at(arena, 0)))
        unreported_failure = fail(
            MPI_ERR_NOT_SAME, "collective %u on %s was %s on this rank, but rank %d never called it",
            collective_number(arena->comm, arena->sequences[last % POSTS]), comm_label(arena->comm, label),
            signature_text(mine->signature, call), (arena->rank + 1) % arena->size);
}

status coll_shm_check_leftovers(void)
{
    list_each(link, &all_arenas) {
        verify_rest(container_of(link, struct arena, in_all));
        verify_last_call(container_of(link, struct arena, in_all));
    }
    status result = unreported_failure;
    unreported_failure = OK;
    return result;
}

// ---- Making and freeing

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
        verify_rest(arena);
        list_remove(&arena->in_all);
        arena_count--;
        leave_block(arena);
    }
    free(arena->children);
    free(arena);
}

static bool all_share_memory(const struct comm *comm)
{
    for (int rank = 0; rank < comm->size; rank++)
        if (!fabric_shares_memory(group_process(comm->group, rank)))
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
        places[rank] = job.local_places[local_rank_of(arena, rank)];
    arena->children = allocate((size_t)arena->size * sizeof *arena->children);
    arena->child_count = shm_tree_children(places, arena->size, radix, arena->rank, arena->children);
    free(places);
}

// Any failure leaves the communicator without an arena, on every rank.
static void share(struct arena *arena)
{
    enum { PAIR_LINE_OFFSET = 2 * CACHE_LINE, FRONT_BYTES = 4 * CACHE_LINE, PAGE = 4096 };
    size_t seats_end = (size_t)round_up(FRONT_BYTES + arena->size * (int64_t)sizeof(struct seat), PAGE);
    size_t halves_end = seats_end + (size_t)arena->size * 2 * HALF_BYTES;
    size_t bytes = halves_end + (arena->size == 2 ? 2 * HALF_BYTES : 0);
    bool willing = arena_count < ARENAS_MAX;
    struct {
        uint64_t offset;
        int64_t radix;
    } plan = {0, chosen_radix()};
    if (arena->rank == 0 && willing && shared_allocate(bytes, &arena->block) == OK)
        plan.offset = arena->block.offset;
    if (coll_bcast(&plan, sizeof plan, 0, arena->comm) == OK && arena->rank != 0 && willing && plan.offset)
        shared_map(plan.offset, bytes, &arena->block);
    int32_t everyone_has_it = arena->block.memory != NULL;
    if (everyone_has_it)
        atomic_fetch_add(users_of(arena), 1);
    if (coll_allreduce(&everyone_has_it, 1, TYPE_INT32_T, OP_MIN, arena->comm) != OK || !everyone_has_it) {
        if (arena->block.memory)
            leave_block(arena);
        return;
    }
    if (arena->size > plan.radix)
        find_children(arena, (int)plan.radix);
    arena->seats = (struct seat *)(void *)((char *)arena->block.memory + FRONT_BYTES);
    arena->next_seat = &arena->seats[(arena->rank + 1) % arena->size];
    if (arena->size == 2 && !job.crowded) {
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
    struct arena *arena = allocate(sizeof *arena);
    *arena = (struct arena){.part = {destroy},
                            .rank = comm->rank,
                            .size = comm->size,
                            .allowed = 2 * BATCH,
                            .next_sequence = call->sequence,
                            .comm = comm};
    history_of(comm)->shm = &arena->part;
    uint32_t first = history_of(comm)->lanes[0].calls;
    if (settings.shared_collectives && all_share_memory(comm))
        share(arena);
    history_hide_since(comm, first);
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
