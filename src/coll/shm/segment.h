// The collective segment: the shared memory of one communicator's ranks on one host. Here a rank is a number
// among those.
//
//   segment     | users, pair lines | rank areas ... | halves of each rank ... | queue of each rank ... |
//   rank area   | progress counter | awaited rank | slot 0 | slot 1 | ... | slot 511 |
//   slot        | stamp | step | place | signature | data, 96 bytes |         two cache lines
//   halves      | 128 KB | 128 KB |
//   queue       | 64 KB chunk | ... | 64 KB chunk |                           512 KB, used as a ring
//
// A rank writes only its own areas, except where ranks add into one sum. For call n it publishes slot n %
// 512, with the call's signature and, if it fits, the data. Short data for or from a root goes into the
// sender's queue, so that the sender can run far ahead of its readers. Longer data goes through its two
// halves in turn. A rank's progress counter gives the call and step that it has reached, and thus what it has
// written and has finished reading.
//
// Everything is indexed by call, so a call that fails leaves nothing for the next to misread. A rank that
// aborts a call withdraws its slot before its counter moves on. The others then expect no data from it, and
// wait for the abort word.
#pragma once

#include "coll/check/check.h"
#include "coll/shm/algorithms.h"
#include "coll/shm/tree.h"
#include "engine/spin.h"
#include "transport/shm/copier.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/heap.h"

// Every BATCH calls, a rank waits until no other is more than LEAD calls behind, and audits its slots against
// the next rank's. No rank is thus LEAD + BATCH calls ahead of another. The audit stays AUDIT_LAG calls
// behind, well away from the lines that are being written or prefetched.
enum { SLOTS = 512, LEAD = 176, BATCH = 16, AUDIT_LAG = LEAD + 4 * BATCH };
_Static_assert(LEAD + AUDIT_LAG + 2 * BATCH < SLOTS, "a slot is audited before it is reused");

// With SHORT_BYTES_MAX in each, a hundred calls fit in the queue with a chunk to spare.
enum { SHORT_BYTES_MAX = 4 << 10, QUEUED_BYTES_MAX = 16 << 10 };
enum { QUEUE_CHUNKS = 8, QUEUE_CHUNK_BYTES = 64 << 10, QUEUE_BYTES = QUEUE_CHUNKS * QUEUE_CHUNK_BYTES };

struct slot {
    _Alignas(2 * CACHE_LINE) _Atomic uint32_t stamp; // the call's number plus one
    _Atomic uint32_t step;                           // see segment_publish_step
    int32_t place; // where the data is: its first half, its offset in the queue, or a value below
    struct signature signature;
    _Alignas(32) char data[SLOT_DATA_BYTES];
};
enum { BY_MESSAGE = -1, IN_WATCHED_BLOCK = -2 };

// For each rank of a pair, after the traded buffers: see engine/spin.h.
enum { WATCHED_BLOCKS = 16, PAIR_BYTES = 2 * (HALF_BYTES + WATCHED_BLOCKS * WATCHED_BYTES_MAX) };

// A call's number in the high 32 bits, and a step within it in the low. It only grows, modulo 2^64.
typedef uint64_t progress;
static const progress ONE_CALL = (progress)1 << 32;

struct rank_area {
    _Alignas(2 * CACHE_LINE) _Atomic progress progress;
    _Alignas(2 * CACHE_LINE) atomic_int awaited; // the rank whose progress should wake this one
    _Atomic uint32_t released_before;            // the slots of earlier calls have lost their pages
    struct slot slots[SLOTS];
};

enum buffer_use { USE_HALF, USE_QUEUE, USE_TRADED, USE_SLOTS, BUFFER_USES };

// One rank's view of the segment.
struct coll_segment {
    struct list link; // in its pool
    struct rank_area *areas;
    struct pair_lines *pair; // for two ranks with a core each, and otherwise NULL
    int rank, size;
    bool is_flat; // all ranks read one another's slots directly
    struct host_tree *tree, *tree_in_rank_order;
    uint32_t call;    // the number of the current call, from 0 for the one that made the segment
    uint32_t audited; // calls before this have been compared with the next rank's
    uint32_t allowed; // calls before this may publish without looking at the other ranks
    uint32_t half;    // the one to fill next
    int32_t queue_end;
    progress passed_by_all;
    progress overdue;                   // what segment_has_room_soon last waited for in vain
    progress free_at[2 + QUEUE_CHUNKS]; // each half and chunk may be reused once all ranks have got this far
    const struct rank_area *next_area;
    char *halves, *queues;
    char *traded;                 // two further buffers, if there is a `pair`: see segment_take_for_swap
    uint32_t held;                // which of them this rank holds
    uint32_t held_line;           // likewise, of the pair's traded lines
    uint32_t swaps;               // how many rounds have ended; a pair's ranks count alike
    int32_t watched_bytes;        // what this rank has put into a watched block in this round
    uint32_t reads, failed_looks; // for segment_let_lead
    struct copier copier;
    int64_t used[BUFFER_USES]; // how much of each kind of buffer may have pages
    struct coll_state *state;  // NULL while the segment is spare
    struct worker *worker;
    uint64_t first_call;           // where call 0 falls in the communicator's series, modulo 2^64
    uint64_t name, members;        // the same on all its ranks; a digest of who they are
    int host_count, smallest_host; // of the whole communicator
    struct shared_block block;
    int comm_ranks[];
};

// Collective over the communicator, inside a blocking call. Sets the state's `segment` or
// `segment_was_refused` on all ranks, unless the call is aborted.
COLD void segment_set_up(const struct collective *call);

// The count of users takes the first line of the block.
static inline atomic_int *users_of(const struct coll_segment *segment)
{
    return segment->block.memory;
}

static inline bool segment_spans_hosts(const struct coll_segment *segment)
{
    return segment->host_count > 1;
}

static inline int segment_local_rank(const struct coll_segment *segment, int rank)
{
    return job
        .local_rank_of[process_rank(group_process(segment->state->comm->group, segment->comm_ranks[rank]))];
}

static inline struct slot *slot_ahead(const struct coll_segment *segment, int rank, uint32_t calls)
{
    return &segment->areas[rank].slots[(segment->call + calls) % SLOTS];
}

static inline struct slot *slot_of(const struct coll_segment *segment, int rank)
{
    return slot_ahead(segment, rank, 0);
}

static ALWAYS_INLINE void copy_slot_data(char *to, const char *from, int64_t bytes)
{
    if (bytes <= CACHE_LINE)
        copy_short(to, from, (size_t)bytes);
    else
        copy_both_ends(to, from, (size_t)bytes, SLOT_DATA_BYTES / 2);
}

// This rank's slot of a few calls ahead, which is the one to prefetch now.
static inline const struct slot *later_slot(const struct coll_segment *segment)
{
    enum { CALLS_AHEAD = 8 };
    return slot_ahead(segment, segment->rank, CALLS_AHEAD);
}

static inline bool is_stamped(const struct slot *slot, uint32_t call)
{
    return atomic_load_explicit(&slot->stamp, memory_order_acquire) == call + 1;
}

static inline progress progress_at(const struct coll_segment *segment, int64_t step)
{
    return segment->call * ONE_CALL + (progress)step;
}

static inline bool progress_reaches(progress reached, progress wanted)
{
    return (int64_t)(reached - wanted) >= 0;
}

// ---- Every call enters, publishes its slot unless it fails first, and leaves

status segment_catch_up(struct coll_segment *segment, const struct collective *call);

static inline status segment_enter(struct coll_segment *segment, const struct collective *call)
{
    return unlikely((int32_t)(segment->call - segment->allowed) >= 0) ? segment_catch_up(segment, call) : OK;
}

void segment_wake_waiters(const struct coll_segment *segment);

static inline void segment_announce(const struct coll_segment *segment)
{
    if (doorbell_anyone_sleeps())
        segment_wake_waiters(segment);
}

// The slot's data, if any, is already in place.
static inline void segment_publish(struct coll_segment *segment, struct signature signature, int32_t place)
{
    struct slot *slot = slot_of(segment, segment->rank);
    slot->place = place;
    slot->signature = signature;
    atomic_store_explicit(&slot->step, 0, memory_order_relaxed);
    atomic_store_explicit(&slot->stamp, segment->call + 1, memory_order_release);
    segment_announce(segment);
}

// Tells of data that was written after the slot was published. Unlike the progress counter, this costs a
// reader no line but the slot's.
static inline void segment_publish_step(struct coll_segment *segment, int64_t step)
{
    atomic_store_explicit(&slot_of(segment, segment->rank)->step, (uint32_t)step, memory_order_release);
    segment_announce(segment);
}

static inline void segment_advance(struct coll_segment *segment, int64_t step)
{
    atomic_store_explicit(&segment->areas[segment->rank].progress, progress_at(segment, step),
                          memory_order_release);
    segment_announce(segment);
}

// Call this once all ranks are known to have published the same signature. They have then finished the call
// before, and this one needs no audit.
static inline void segment_note_agreement(struct coll_segment *segment)
{
    segment->passed_by_all = progress_at(segment, 0);
    segment->audited += segment->audited == segment->call;
}

static inline void segment_leave(struct coll_segment *segment)
{
    // Prefetch the next rank's slot that will soon be audited.
    if (segment->audited != ++segment->call)
        __builtin_prefetch(&segment->next_area->slots[(segment->call - AUDIT_LAG) % SLOTS]);
    // Take a later slot back from the caches of its old readers now, so that the stores to it do not wait.
    prefetch_for_writing(later_slot(segment));
    segment_advance(segment, 0);
    segment->worker->activity++;
}

// ---- Waits. Each fails once the abort word is set.

status segment_await_slot_slowly(struct coll_segment *segment, const struct collective *call, int rank,
                                 int64_t step);

// Spins for as many of `looks` as it needs, and then waits in the engine.
static ALWAYS_INLINE status segment_await_slot(struct coll_segment *segment, const struct collective *call,
                                               int rank, int *looks)
{
    const struct slot *slot = slot_of(segment, rank);
    // The data's last line is prefetched, so that it arrives together with the stamp's.
    const char *end = (uint64_t)call->bytes - 1 < SLOT_DATA_BYTES ? &slot->data[call->bytes - 1] : slot->data;
    for (;; spin_pause()) {
        __builtin_prefetch(end);
        if (is_stamped(slot, segment->call))
            return OK;
        if (--*looks < 0)
            return segment_await_slot_slowly(segment, call, rank, 0);
    }
}

static inline int segment_looks(void)
{
    return job.oversubscribed ? 0 : PAUSED_LOOKS;
}

// True if this rank's recent slots match both neighbours', so that no audit needs them any more. All ranks
// must have left this rank's last call.
bool segment_agrees_with_neighbours(const struct coll_segment *segment);

void segment_fall_behind(struct coll_segment *segment, int rank);

// Call this before reading the slot of a rank that does not wait for this one. In a run of such calls it
// keeps the reader well behind the writer. Close behind, the reader would take each line away while it is
// being written, and every call would wait for a line to cross between the cores.
static inline void segment_let_lead(struct coll_segment *segment, int rank)
{
    if (unlikely(++segment->reads >= (uint32_t)BATCH << segment->failed_looks))
        segment_fall_behind(segment, rank);
}

struct mismatch segment_sides(const struct coll_segment *segment, const struct collective *call, int rank);
COLD status segment_mismatch(const struct coll_segment *segment, const struct collective *call, int rank);

// Waits for the slots of the ranks from `first` to below `end`, this rank's own aside. One that differs from
// the call is an error.
static ALWAYS_INLINE status segment_await_agreement(struct coll_segment *segment,
                                                    const struct collective *call, int first, int end)
{
    int looks = segment_looks();
    for (int rank = first; rank < end; rank++) {
        if (rank == segment->rank)
            continue;
        const struct slot *slot = slot_of(segment, rank);
        TRY(segment_await_slot(segment, call, rank, &looks));
        if (unlikely(!signatures_equal(slot->signature, call->signature)))
            return segment_mismatch(segment, call, rank);
    }
    return OK;
}

static inline status segment_await_everyone(struct coll_segment *segment, const struct collective *call)
{
    TRY(segment_await_agreement(segment, call, 0, segment->size));
    segment_note_agreement(segment);
    return OK;
}

static inline bool has_step(const struct slot *slot, int64_t step)
{
    return atomic_load_explicit(&slot->step, memory_order_acquire) >= step;
}

// Waits until `rank` has published the same signature, and then `step`.
static inline status segment_await_step(struct coll_segment *segment, const struct collective *call, int rank,
                                        int64_t step)
{
    TRY(segment_await_agreement(segment, call, rank, rank + 1));
    for (int looks = segment_looks(); !has_step(slot_of(segment, rank), step); spin_pause())
        if (--looks < 0)
            return segment_await_slot_slowly(segment, call, rank, step);
    return OK;
}

// These wait for progress. Only a rank that has seen the others' slots agree may rely on their data.
status segment_await_rank(struct coll_segment *segment, const struct collective *call, int rank,
                          progress wanted);
status segment_await_all(struct coll_segment *segment, const struct collective *call, progress wanted);

static inline char *watched_block_of(const struct coll_segment *segment, int rank)
{
    enum { STRIDE = 5 }; // or the processors would fetch ahead by themselves
    size_t block = (size_t)rank * WATCHED_BLOCKS + segment->swaps * STRIDE % WATCHED_BLOCKS;
    return segment->traded + (size_t)2 * HALF_BYTES + block * WATCHED_BYTES_MAX;
}

// For a call's first round: see segment_take_for_swap.
static inline void segment_publish_swap(struct coll_segment *segment, const struct collective *call)
{
    segment_publish(segment, call->signature,
                    segment->watched_bytes ? IN_WATCHED_BLOCK : (int32_t)segment->half ^ 1);
}

// Waits for all ranks' slots. A rank of a pair meanwhile prefetches the other's watched block, whose size it
// guesses from its own.
static inline status segment_await_swap(struct coll_segment *segment, const struct collective *call)
{
    int64_t bytes = segment->watched_bytes;
    segment->watched_bytes = 0;
    for (int looks = bytes ? PAUSED_LOOKS : 0; looks > 0; looks--) {
        spin_watch(watched_block_of(segment, !segment->rank),
                   smaller(2 * bytes + CACHE_LINE, WATCHED_BYTES_MAX));
        if (is_stamped(slot_of(segment, !segment->rank), segment->call))
            break;
        spin_pause();
    }
    return segment_await_everyone(segment, call);
}

// For rounds in which all ranks write and then all read: tells the others that this rank has written, and
// waits until they have. Steps count from 1, and the first publishes the call.
static inline status segment_meet(struct coll_segment *segment, const struct collective *call, int64_t step)
{
    if (step == 1) {
        segment_publish_swap(segment, call);
        return segment_await_swap(segment, call);
    }
    segment_advance(segment, step);
    return segment_await_all(segment, call, progress_at(segment, step));
}

// ---- Buffers

// May take the pages of the worker's other segments away, to stay within its budget.
COLD void pool_count_use(struct coll_segment *segment, enum buffer_use use, int64_t bytes);

// The first `bytes` of such a buffer are about to be written.
static inline void segment_use(struct coll_segment *segment, enum buffer_use use, int64_t bytes)
{
    if (unlikely(bytes > segment->used[use]))
        pool_count_use(segment, use, bytes);
}

// Waits until this rank's next half is free. Its new `bytes` are needed until all ranks have passed `step`.
status segment_take_half(struct coll_segment *segment, const struct collective *call, int64_t step,
                         int64_t bytes, char **half);

// Waits for room in this rank's queue, which is needed until all ranks have left the call.
status segment_take_queued(struct coll_segment *segment, const struct collective *call, int64_t bytes,
                           int32_t *offset);

// Whether room for `bytes`, at most HALF_BYTES, is free or becomes so after a short wait: in the queue if
// they are few enough, and otherwise in the next half.
bool segment_has_room_soon(struct coll_segment *segment, const struct collective *call, int64_t bytes);

// Publishes the call, and waits for everyone. The call may then use all ranks' halves as it likes.
status segment_take_all_halves(struct coll_segment *segment, const struct collective *call);

static inline char *queue_of(const struct coll_segment *segment, int rank)
{
    return segment->queues + (int64_t)rank * QUEUE_BYTES;
}

// Where `rank` has put the data of this call's round.
static inline char *half_of(const struct coll_segment *segment, int rank, int64_t round)
{
    return segment->halves + (2 * (int64_t)rank + ((slot_of(segment, rank)->place + round) & 1)) * HALF_BYTES;
}

// As segment_take_half, for rounds in which all ranks write and all read. Two ranks trade their buffers after
// each round, so each writes where it has just read, which is in its cache. Rounds count from 0.
static inline status segment_take_for_swap(struct coll_segment *segment, const struct collective *call,
                                           int64_t round, int64_t bytes, char **buffer)
{
    if (!segment->traded)
        return segment_take_half(segment, call, round + 2, bytes, buffer);
    if (round == 0 && bytes > 0 && bytes <= WATCHED_BYTES_MAX) {
        segment->watched_bytes = (int32_t)bytes;
        *buffer = watched_block_of(segment, segment->rank);
        spin_claim(slot_of(segment, segment->rank), *buffer, bytes);
        return OK;
    }
    segment_use(segment, USE_TRADED, bytes);
    *buffer = segment->traded + (size_t)segment->held * HALF_BYTES;
    return OK;
}

// The size of a round in a call that has several. A traded buffer must still be in the core's own cache when
// it is filled again.
static inline int64_t segment_swap_bytes(const struct coll_segment *segment)
{
    return segment->traded ? 64 << 10 : HALF_BYTES;
}

static inline const char *swapped_by(const struct coll_segment *segment, int rank, int64_t round)
{
    if (!segment->traded)
        return half_of(segment, rank, round);
    return round == 0 && slot_of(segment, rank)->place == IN_WATCHED_BLOCK
               ? watched_block_of(segment, rank)
               : segment->traded + (size_t)!segment->held * HALF_BYTES;
}

// Trades the buffers. Call it only after a round on which both ranks agreed, or they would hold the same one.
static inline void segment_end_swap(struct coll_segment *segment)
{
    segment->held ^= 1;
    segment->swaps++;
}
