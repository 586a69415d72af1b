#include "coll/shm/segment.h"

#include "base/clock.h"
#include "coll/shm/shm.h"

#include <inttypes.h>

// ---- Waiting

struct segment_waiter {
    struct coll_segment *segment;
    const struct collective *call;
    int next, end;
    progress wanted; // or the step that a slot should have published
};

void segment_wake_waiters(const struct coll_segment *segment)
{
    for (int rank = 0; rank < segment->size; rank++) {
        int local_rank = segment_local_rank(segment, rank);
        if (doorbell_is_armed(local_rank) &&
            atomic_load_explicit(&segment->areas[rank].awaited, memory_order_relaxed) == segment->rank)
            doorbell_wake(local_rank);
    }
}

// Publishes which rank the waiter now waits for, and returns whether the abort word is set.
static bool is_aborted(const struct segment_waiter *waiter)
{
    const struct coll_segment *segment = waiter->segment;
    atomic_int *awaited = &segment->areas[segment->rank].awaited;
    if (atomic_load_explicit(awaited, memory_order_relaxed) != waiter->next) {
        atomic_store_explicit(awaited, waiter->next, memory_order_relaxed);
        // That rank may have advanced before it saw `awaited`, and would then not wake this one.
        engine_limit_sleep(MILLISECOND);
    }
    return segment->state->abort;
}

static void describe(void *subject, FILE *out)
{
    const struct segment_waiter *waiter = subject;
    signature_describe(waiter->call->signature, waiter->call->comm, waiter->call->sequence, out);
}

static ALWAYS_INLINE status await(struct segment_waiter *waiter, bool (*is_over)(void *waiter))
{
    if (!is_over(waiter)) {
        p2p_expect_everyone(true);
        engine_wait(&(struct wait){.is_over = is_over, .describe = describe, .subject = waiter});
        p2p_expect_everyone(false);
    }
    return waiter->segment->state->abort;
}

// Success is recorded in `next`, so the wait stays over even if the slot is then withdrawn.
static bool slot_is_in(void *subject)
{
    struct segment_waiter *waiter = subject;
    const struct slot *slot = waiter->next < waiter->end ? slot_of(waiter->segment, waiter->next) : NULL;
    if (slot && is_stamped(slot, waiter->segment->call) && has_step(slot, (int64_t)waiter->wanted))
        waiter->next++;
    return waiter->next == waiter->end || is_aborted(waiter);
}

status segment_await_slot_slowly(struct coll_segment *segment, const struct collective *call, int rank,
                                 int64_t step)
{
    return await(&(struct segment_waiter){segment, call, rank, rank + 1, (progress)step}, slot_is_in);
}

static bool leads_by(const struct coll_segment *segment, int rank, uint32_t calls)
{
    return is_stamped(slot_ahead(segment, rank, calls), segment->call + calls);
}

// If the writer is well ahead, its next slots are prefetched together. Otherwise the reader pauses for 2.5
// µs. A writer that gains no lead meanwhile is computing or awaits a reply, so such pauses become ever rarer.
void segment_fall_behind(struct coll_segment *segment, int rank)
{
    enum { FETCHED = BATCH + 4, PAUSES = 100, FAILURES_MAX = 7 };
    segment->reads = 0;
    if (job.oversubscribed)
        return;
    bool leads = leads_by(segment, rank, 2 * BATCH);
    for (uint32_t calls = 1; leads && calls < FETCHED; calls++)
        spin_watch((const char *)slot_ahead(segment, rank, calls), sizeof(struct slot));
    for (int i = 0; !leads && i < PAUSES; i++)
        spin_pause();
    leads = leads || leads_by(segment, rank, BATCH / 2);
    segment->failed_looks = leads ? 0 : (uint32_t)smaller(segment->failed_looks + 1, FAILURES_MAX);
}

// The counter of a rank that has left the call is past all its steps. The rank has really done them only if
// it has not withdrawn its slot.
static bool has_reached(const struct coll_segment *segment, int rank, progress wanted)
{
    progress reached = atomic_load_explicit(&segment->areas[rank].progress, memory_order_acquire);
    progress start = progress_at(segment, 0);
    return progress_reaches(reached, wanted) &&
           (progress_reaches(start, wanted) || !progress_reaches(reached, start + ONE_CALL) ||
            is_stamped(slot_of(segment, rank), segment->call));
}

static bool progress_is_reached(void *subject)
{
    struct segment_waiter *waiter = subject;
    for (; waiter->next < waiter->end; waiter->next++)
        if (waiter->next != waiter->segment->rank &&
            !has_reached(waiter->segment, waiter->next, waiter->wanted))
            return is_aborted(waiter);
    return true;
}

status segment_await_rank(struct coll_segment *segment, const struct collective *call, int rank,
                          progress wanted)
{
    return await(&(struct segment_waiter){segment, call, rank, rank + 1, wanted}, progress_is_reached);
}

status segment_await_all(struct coll_segment *segment, const struct collective *call, progress wanted)
{
    if (progress_reaches(segment->passed_by_all, wanted))
        return OK;
    TRY(await(&(struct segment_waiter){segment, call, 0, segment->size, wanted}, progress_is_reached));
    segment->passed_by_all = wanted;
    return OK;
}

// ---- Buffers

status segment_take_half(struct coll_segment *segment, const struct collective *call, int64_t step,
                         int64_t bytes, char **half)
{
    segment_use(segment, USE_HALF, bytes);
    TRY(segment_await_all(segment, call, segment->free_at[segment->half]));
    segment->free_at[segment->half] = progress_at(segment, step);
    *half = segment->halves + (2 * (int64_t)segment->rank + segment->half) * HALF_BYTES;
    segment->half ^= 1;
    return OK;
}

// An empty queue starts again at its front, so a program that does not run ahead touches few of its pages.
static uint32_t place_in_queue(const struct coll_segment *segment, int64_t bytes)
{
    uint32_t at = (uint32_t)segment->queue_end;
    if (at > 0 &&
        progress_reaches(segment->passed_by_all, segment->free_at[2 + (at - 1) / QUEUE_CHUNK_BYTES]))
        return 0;
    if (at % QUEUE_CHUNK_BYTES + bytes > QUEUE_CHUNK_BYTES)
        at += QUEUE_CHUNK_BYTES - at % QUEUE_CHUNK_BYTES;
    return at % QUEUE_BYTES;
}

status segment_take_queued(struct coll_segment *segment, const struct collective *call, int64_t bytes,
                           int32_t *offset)
{
    enum { CLAIMED_BYTES_MAX = 768, CLAIMED_BYTES_AHEAD = 2048 };
    uint32_t at = place_in_queue(segment, bytes);
    progress *free_at = &segment->free_at[2 + at / QUEUE_CHUNK_BYTES];
    if (at % QUEUE_CHUNK_BYTES == 0)
        TRY(segment_await_all(segment, call, *free_at));
    *free_at = progress_at(segment, 0) + ONE_CALL;
    *offset = (int32_t)at;
    segment->queue_end = (int32_t)(at + round_up(bytes, 2 * (int64_t)CACHE_LINE));
    segment_use(segment, USE_QUEUE, segment->queue_end);
    // In a run of calls, the stores would otherwise wait for lines that the readers still have.
    if (at > 0 && bytes <= CLAIMED_BYTES_MAX && at + CLAIMED_BYTES_AHEAD + bytes <= QUEUE_BYTES)
        spin_claim(slot_of(segment, segment->rank),
                   queue_of(segment, segment->rank) + at + CLAIMED_BYTES_AHEAD, bytes);
    return OK;
}

struct hurried_waiter {
    struct segment_waiter waiter;
    struct task timer;
};

static void do_nothing(UNUSED struct task *timer)
{
}

static bool is_reached_or_overdue(void *subject)
{
    struct hurried_waiter *hurried = subject;
    return progress_is_reached(&hurried->waiter) || !hurried->timer.queued;
}

bool segment_has_room_soon(struct coll_segment *segment, const struct collective *call, int64_t bytes)
{
    bool is_queued = bytes <= QUEUED_BYTES_MAX;
    uint32_t at = is_queued ? place_in_queue(segment, bytes) : 0;
    progress wanted = segment->free_at[is_queued ? 2 + at / QUEUE_CHUNK_BYTES : segment->half];
    if (at % QUEUE_CHUNK_BYTES != 0 || progress_reaches(segment->passed_by_all, wanted))
        return true;
    struct hurried_waiter hurried = {{segment, call, 0, segment->size, wanted},
                                     {.run = do_nothing, .worker = segment->worker}};
    if (!progress_is_reached(&hurried.waiter) && segment->overdue != wanted) {
        engine_queue_at(&hurried.timer, clock_now() + 20 * MILLISECOND);
        await(&hurried.waiter, is_reached_or_overdue);
        engine_unqueue(&hurried.timer);
    }
    bool has_room = hurried.waiter.next == segment->size;
    if (has_room)
        segment->passed_by_all = wanted;
    else
        segment->overdue = wanted;
    return has_room;
}

status segment_take_all_halves(struct coll_segment *segment, const struct collective *call)
{
    segment_use(segment, USE_HALF, HALF_BYTES);
    segment->free_at[0] = segment->free_at[1] = progress_at(segment, 0) + ONE_CALL;
    return segment_meet(segment, call, 1);
}

// ---- Mismatches

struct mismatch segment_sides(const struct coll_segment *segment, const struct collective *call, int rank)
{
    return (struct mismatch){call->comm, call->sequence, segment->comm_ranks[rank], call->signature,
                             slot_of(segment, rank)->signature};
}

status segment_mismatch(const struct coll_segment *segment, const struct collective *call, int rank)
{
    struct mismatch sides = segment_sides(segment, call, rank);
    return mismatch_error(&sides);
}

static uint64_t sequence_of(const struct coll_segment *segment, uint32_t call)
{
    uint64_t calls = segment->state->series[0].calls;
    return (calls - (uint32_t)(calls - segment->first_call - call)) * SERIES;
}

static int next_comm_rank(const struct coll_segment *segment)
{
    return segment->comm_ranks[(segment->rank + 1) % segment->size];
}

static bool next_has_left(const struct coll_segment *segment, uint32_t call)
{
    return progress_reaches(atomic_load_explicit(&segment->next_area->progress, memory_order_acquire),
                            (call + 1) * ONE_CALL);
}

static bool slots_disagree(const struct slot *mine, const struct slot *theirs, uint32_t call)
{
    return is_stamped(theirs, call) && unlikely(!signatures_equal(mine->signature, theirs->signature)) &&
           is_stamped(mine, call) && !signatures_agree(mine->signature, theirs->signature);
}

// Moves `first` past the slots whose pages that rank has released, since reading one would allocate its page.
static uint32_t kept_since(const struct coll_segment *segment, const struct rank_area *area, uint32_t first)
{
    uint32_t released_before = atomic_load(&area->released_before);
    return released_before - first <= segment->call - first ? released_before : first;
}

bool segment_agrees_with_neighbours(const struct coll_segment *segment)
{
    const struct rank_area *own = &segment->areas[segment->rank];
    uint32_t first = kept_since(segment, own, segment->call - AUDIT_LAG - 2 * BATCH);
    for (int side = -1; side <= 1; side += 2) {
        const struct rank_area *other =
            &segment->areas[(segment->rank + side + segment->size) % segment->size];
        for (uint32_t call = kept_since(segment, other, first); call != segment->call; call++)
            if (slots_disagree(&own->slots[call % SLOTS], &other->slots[call % SLOTS], call))
                return false;
    }
    return true;
}

// Ranks that only send, such as two that both believe themselves the root, read no slot during the call. So
// each compares its old slots with the next rank's, as far as that rank has come. Stops after a mismatch.
static status audit(struct coll_segment *segment, uint32_t end)
{
    if ((int32_t)(segment->call - segment->audited) > 0)
        segment->audited = kept_since(segment, segment->next_area, segment->audited);
    while ((int32_t)(end - segment->audited) > 0) {
        uint32_t call = segment->audited;
        const struct slot *mine = &segment->areas[segment->rank].slots[call % SLOTS],
                          *theirs = &segment->next_area->slots[call % SLOTS];
        if (!is_stamped(theirs, call) && !next_has_left(segment, call))
            break;
        segment->audited++;
        if (slots_disagree(mine, theirs, call))
            return mismatch_error(&(struct mismatch){segment->state->comm, sequence_of(segment, call),
                                                     next_comm_rank(segment), mine->signature,
                                                     theirs->signature});
    }
    return OK;
}

static void audit_and_fail(struct coll_segment *segment, uint32_t end)
{
    for (status failure; (failure = audit(segment, end));)
        check_fail(segment->state, sequence_of(segment, segment->audited - 1), failure, false);
}

void shm_audit_and_fail(struct coll_state *state)
{
    if (state->segment)
        audit_and_fail(state->segment, state->segment->call);
}

status shm_audit(struct coll_state *state, bool is_final)
{
    struct coll_segment *segment = state->segment;
    char call[SIGNATURE_TEXT_BYTES], label[COMM_LABEL_BYTES];
    if (!segment)
        return OK;
    TRY(audit(segment, segment->call));
    const struct slot *mine = &segment->areas[segment->rank].slots[segment->audited % SLOTS];
    if (!is_final || segment->audited == segment->call || !is_stamped(mine, segment->audited))
        return OK;
    return fail(MPI_ERR_NOT_SAME,
                "collective %" PRIu64 " on %s was %s on this rank, but rank %d never called it",
                collective_number(sequence_of(segment, segment->audited)), comm_label(state->comm, label),
                signature_text(mine->signature, call), next_comm_rank(segment));
}

// ---- From call to call

// Learns from the slots that all ranks have reached `call`. Polling their progress counters instead would
// make every store to those a cache miss.
static void look_for_slots_of(struct coll_segment *segment, uint32_t call)
{
    int looks = segment_looks();
    for (int rank = 0; rank < segment->size; rank++)
        for (; !is_stamped(&segment->areas[rank].slots[call % SLOTS], call); spin_pause())
            if (--looks < 0)
                return;
    segment->passed_by_all = call * ONE_CALL;
}

status segment_catch_up(struct coll_segment *segment, const struct collective *call)
{
    // A rank that always comes last never waits, and its messages must move all the same.
    engine_progress();
    progress wanted = progress_at(segment, 0) - LEAD * ONE_CALL;
    if (!progress_reaches(segment->passed_by_all, wanted))
        look_for_slots_of(segment, segment->call - LEAD);
    TRY(segment_await_all(segment, call, wanted));
    bool are_in_step = progress_reaches(segment->passed_by_all, progress_at(segment, 0) - 2 * ONE_CALL);
    audit_and_fail(segment, are_in_step ? segment->call : segment->call - AUDIT_LAG);
    // Progress compares modulo 2^64, so a buffer that is not used must not fall 2^31 calls behind.
    if ((segment->allowed ^ (segment->call + BATCH)) >> 16)
        for (size_t i = 0; i < LENGTH(segment->free_at); i++)
            if (progress_reaches(segment->passed_by_all, segment->free_at[i]))
                segment->free_at[i] = segment->passed_by_all;
    segment->allowed = segment->call + BATCH;
    if (unlikely(segment->used[USE_SLOTS] < (int64_t)sizeof(struct slot[SLOTS]))) {
        uint32_t calls = segment->call - atomic_load(&segment->areas[segment->rank].released_before);
        segment_use(segment, USE_SLOTS, smaller(calls, SLOTS) * (int64_t)sizeof(struct slot));
    }
    return OK;
}

void shm_skip(const struct collective *call)
{
    struct coll_segment *segment = state_of(call)->segment;
    if (!segment || segment->call != (uint32_t)(call->sequence / SERIES - segment->first_call))
        return;
    // Moving on without a wait lets the next rank reuse old slots, which can then no longer be audited.
    shm_audit_and_fail(segment->state);
    if (segment->call - segment->audited > AUDIT_LAG)
        segment->audited = segment->call - AUDIT_LAG;
    segment_leave(segment);
}
