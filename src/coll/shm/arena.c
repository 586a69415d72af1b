#include "coll/shm/arena.h"

#include "coll/shm/shm.h"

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
        int local_rank = arena_local_rank(arena, rank);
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
    waiter->arena->waiting = waiter->call;
    p2p_expect_everyone(true);
    engine_wait(&(struct wait){.is_over = is_over, .describe = describe, .subject = waiter});
    p2p_expect_everyone(false);
    waiter->arena->waiting = NULL;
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

static bool has_failed(void *subject)
{
    const struct waiter *waiter = subject;
    return history_failure(waiter->call);
}

status arena_await_failure(struct arena *arena, const struct collective *call)
{
    await(&(struct waiter){.arena = arena, .call = call}, has_failed);
    return history_failure(call);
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

status arena_take_all_buffers(struct arena *arena, const struct collective *call)
{
    arena->half_is_free[0] = arena->half_is_free[1] = (mark)(arena->call + 1) << 32;
    arena_post(arena, call->signature, 0);
    return arena_await_everyone(arena, call);
}

// ---- Disagreements

struct disagreement arena_disagreement(const struct arena *arena, const struct collective *call, int rank)
{
    return (struct disagreement){call->comm, call->sequence, arena->comm_ranks[rank], call->signature,
                                 post_of(arena, rank)->signature};
}

bool coll_shm_fail_waiting_call(const struct history *history, int tag)
{
    struct arena *arena = (struct arena *)history->shm;
    if (!arena || !arena->waiting || tag_of(arena->waiting->sequence) != tag)
        return false;
    arena->must_fail = true;
    return true;
}

static const uint32_t HAS_FAILED = UINT32_MAX;

void coll_shm_note_failure(const struct history *history, int tag)
{
    struct arena *arena = (struct arena *)history->shm;
    for (int at = 0; arena && at < POSTS; at++)
        if (arena->sequences[at] == (uint32_t)tag)
            arena->sequences[at] = HAS_FAILED;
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
            arena->comm, arena->sequences[at], arena->comm_ranks[rank], mine->signature, theirs->signature});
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
        if (is_stamped(mine, arena->verified) && arena->sequences[at] != HAS_FAILED) {
            verify_against(arena, mine, next, false);
            if (mine->half == PASSED_BY)
                verify_senders(arena, mine, next);
        }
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
    arena->waiting = call;
    engine_progress();
    arena->waiting = NULL;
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

status arena_verify_rest(struct arena *arena)
{
    verify_until(arena, arena->call);
    status failure = arena->late_failure;
    arena->late_failure = OK;
    return failure;
}

status arena_verify_last_call(const struct arena *arena)
{
    uint32_t last = arena->call - 1;
    const struct post *mine = &arena->seats[arena->rank].posts[last % POSTS];
    mark theirs = atomic_load_explicit(&arena->next_seat->mark, memory_order_acquire);
    char call[SIGNATURE_TEXT_BYTES], label[COMM_LABEL_BYTES];
    if (mark_reaches(theirs, mark_at(arena, 0)))
        return OK;
    return fail(MPI_ERR_NOT_SAME, "collective %u on %s was %s on this rank, but rank %d never called it",
                collective_number(arena->comm, arena->sequences[last % POSTS]),
                comm_label(arena->comm, label), signature_text(mine->signature, call),
                arena->comm_ranks[(arena->rank + 1) % arena->size]);
}
