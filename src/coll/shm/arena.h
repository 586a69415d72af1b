// The shared memory of one communicator's ranks on one host. Here a rank is a number among those.
//
// Each rank writes only its own seat. For every blocking collective it makes one post there: a cache line
// with the call's signature and, if it fits, the data. Longer data goes through the two halves of the seat's
// buffer in turn, and the rank's mark says how far into which call it has got. Everything is indexed by
// call, so a call that fails leaves nothing behind for the next to misread.
#pragma once

#include "coll/history.h"
#include "transport/shm/copier.h"
#include "transport/shm/doorbell.h"
#include "transport/shm/heap.h"

enum { POSTS = 32, POST_DATA_BYTES = 40, HALF_BYTES = 128 << 10 };

// About a microsecond, in which a rank watches the one line that it needs and serves nothing else.
enum { LOOKS_BEFORE_WAITING = 2048 };

struct post {
    _Alignas(2 * CACHE_LINE) char data[POST_DATA_BYTES];
    struct signature signature;
    uint32_t half;          // where the call's first round of data is, or one of the following
    _Atomic uint32_t stamp; // the call's number plus one
};

enum {
    PASSED_BY = 2, // the call had no data on this rank, which left without reading the others' posts
    BY_MESSAGE,    // the root sends its data by a schedule
    GAVE_UP,       // the rank left a reduction in rings without doing its part
};

// A call's number above a step within it. Marks only grow, modulo 2^64.
typedef uint64_t mark;

struct seat {
    _Alignas(2 * CACHE_LINE) _Atomic mark mark;
    _Alignas(2 * CACHE_LINE) atomic_int awaited; // the rank whose progress should wake this one
    struct post posts[POSTS];
};

struct arena {
    struct comm_part part;
    struct seat *seats;     // NULL if the communicator has no arena, or none yet
    struct pair_line *pair; // for two ranks with a core each, and otherwise NULL
    int rank, size;
    int *children; // in the tree for short reductions; NULL if all ranks read one another directly
    int child_count;
    uint32_t call;          // the number of the current call
    uint32_t next_sequence; // of the call after it, unless that one does not come here
    uint32_t verified;      // calls before this have been compared with the next rank's
    uint32_t allowed;       // calls before this may post without looking at the other ranks
    uint32_t half;          // the one to fill next
    mark passed_by_all;
    mark half_is_free[2];      // once everyone has got this far
    uint32_t sequences[POSTS]; // of each post's call, until that is known to have failed
    status late_failure;       // of an earlier call
    bool must_fail;            // see coll_shm_fail_waiting_call
    const struct seat *next_seat;
    char *buffers;
    char *traded;  // two further buffers, if there is a `pair`: see arena_take_for_swap
    uint32_t held; // which of them this rank holds
    struct copier copier;
    struct comm *comm;
    int host_count, smallest_host; // of the whole communicator
    int *comm_ranks;
    const struct collective *waiting; // the current call, while other ranks' news can reach it
    struct shared_block block;
    struct list in_all;
};

struct arena *arena_make_early(const struct collective *call);

// The arena of the call's communicator, or NULL.
static inline struct arena *arena_of(const struct collective *call)
{
    struct arena *arena = (struct arena *)history_of(call->comm)->shm;
    if (unlikely(!arena))
        return arena_make_early(call);
    return arena->seats ? arena : NULL;
}

static inline bool arena_spans_hosts(const struct arena *arena)
{
    return arena->host_count > 1;
}

static inline int arena_local_rank(const struct arena *arena, int rank)
{
    return job.local_rank_of[process_rank(group_process(arena->comm->group, arena->comm_ranks[rank]))];
}

static inline struct post *post_of(const struct arena *arena, int rank)
{
    return &arena->seats[rank].posts[arena->call % POSTS];
}

static inline bool is_stamped(const struct post *post, uint32_t call)
{
    return atomic_load_explicit(&post->stamp, memory_order_acquire) == call + 1;
}

static inline bool has_posted(const struct arena *arena, int rank)
{
    return is_stamped(post_of(arena, rank), arena->call);
}

static inline mark mark_at(const struct arena *arena, int64_t step)
{
    return ((mark)arena->call << 32) + (mark)step;
}

static inline bool mark_reaches(mark reached, mark wanted)
{
    return (int64_t)(reached - wanted) >= 0;
}

// A rank looks at the others every BATCH calls, and waits until they are within BATCH calls of it. It is
// then under two batches ahead, and their checks are under two batches behind them.
enum { BATCH = POSTS / 4 };

// The first disagreement among calls that have returned, if any is still to be reported.
status arena_verify_rest(struct arena *arena);

// Once all ranks are in MPI_Finalize, a post that is missing will never come.
status arena_verify_last_call(const struct arena *arena);

void arena_catch_up(struct arena *arena, const struct collective *call);
void arena_wake_waiters(const struct arena *arena);

static inline void arena_announce(const struct arena *arena)
{
    if (doorbell_anyone_sleeps())
        arena_wake_waiters(arena);
}

// Every call begins, posts once unless it fails first, and ends.
static inline void arena_begin(struct arena *arena, const struct collective *call)
{
    if (unlikely(arena->call == arena->allowed || call->sequence != arena->next_sequence))
        arena_catch_up(arena, call);
    arena->next_sequence = call->sequence + 1;
    arena->sequences[arena->call % POSTS] = call->sequence;
}

// The post's data, if any, is already in place.
static inline void arena_post(struct arena *arena, struct signature signature, uint32_t half)
{
    struct post *post = post_of(arena, arena->rank);
    post->half = half;
    post->signature = signature;
    atomic_store_explicit(&post->stamp, arena->call + 1, memory_order_release);
    arena_announce(arena);
}

static inline void arena_advance(struct arena *arena, int64_t step)
{
    atomic_store_explicit(&arena->seats[arena->rank].mark, mark_at(arena, step), memory_order_release);
    arena_announce(arena);
}

// All ranks have posted this call alike. They have thus finished the one before.
static inline void arena_note_agreement(struct arena *arena)
{
    arena->passed_by_all = mark_at(arena, 0);
    arena->verified += arena->verified == arena->call;
}

static inline void arena_end(struct arena *arena)
{
    // By the time the next rank's post is verified, it is then at hand.
    if (arena->verified != ++arena->call)
        __builtin_prefetch(&arena->next_seat->posts[(arena->call - 3) % POSTS]);
    arena_advance(arena, 0);
    engine_notify();
}

status arena_await_posts_slowly(struct arena *arena, const struct collective *call, int first, int end,
                                int *differing);

// Waits for the posts of the ranks from `first` to below `end`, this rank's own aside. It stops at
// one that differs from the call, and gives its rank; otherwise MPI_UNDEFINED. It fails if some rank has
// given the call up.
static ALWAYS_INLINE status arena_await_posts(struct arena *arena, const struct collective *call, int first,
                                              int end, int *differing)
{
    int looks = job.crowded ? 0 : LOOKS_BEFORE_WAITING;
    for (int rank = first; rank < end; rank++) {
        if (rank == arena->rank)
            continue;
        const struct post *post = post_of(arena, rank);
        while (!is_stamped(post, arena->call) && looks > 0)
            looks--;
        if (!is_stamped(post, arena->call) || !signatures_equal(post->signature, call->signature))
            return arena_await_posts_slowly(arena, call, rank, end, differing);
    }
    *differing = MPI_UNDEFINED;
    return OK;
}

struct disagreement arena_disagreement(const struct arena *arena, const struct collective *call, int rank);

// The same, where a post that differs is an error.
static inline status arena_await_agreement(struct arena *arena, const struct collective *call, int first,
                                           int end)
{
    int differing = 0;
    TRY(arena_await_posts(arena, call, first, end, &differing));
    if (likely(differing == MPI_UNDEFINED))
        return OK;
    struct disagreement sides = arena_disagreement(arena, call, differing);
    return disagreement_error(&sides);
}

static inline status arena_await_everyone(struct arena *arena, const struct collective *call)
{
    TRY(arena_await_agreement(arena, call, 0, arena->size));
    arena_note_agreement(arena);
    return OK;
}

// For a rank that has learnt through the arena that the call failed: waits to be told why.
COLD status arena_await_failure(struct arena *arena, const struct collective *call);

// These wait for a mark. Only a rank that has seen the others' posts agree may rely on their data.
void arena_await_rank(struct arena *arena, const struct collective *call, int rank, mark wanted);
void arena_await_all(struct arena *arena, const struct collective *call, mark wanted);

static inline void arena_meet(struct arena *arena, const struct collective *call, int64_t step)
{
    arena_advance(arena, step);
    arena_await_all(arena, call, mark_at(arena, step));
}

// Waits until the next half of this rank's buffer is free. Its new contents are needed until everyone has
// passed `step` of this call.
char *arena_take_half(struct arena *arena, const struct collective *call, int64_t step);

// Posts, and waits for everyone. All ranks' buffers are then the call's, to use as it likes.
status arena_take_all_buffers(struct arena *arena, const struct collective *call);

// Where `rank` has put the data of this call's round.
static inline char *half_of(const struct arena *arena, int rank, int64_t round)
{
    return arena->buffers + (2 * (int64_t)rank + (post_of(arena, rank)->half + round) % 2) * HALF_BYTES;
}

// The same for collectives in which all ranks write and all read. Two ranks trade their buffers after each
// round, so each writes where it has just read, which is in its cache.
static inline char *arena_take_for_swap(struct arena *arena, const struct collective *call, int64_t step)
{
    return arena->traded ? arena->traded + (size_t)arena->held * HALF_BYTES
                         : arena_take_half(arena, call, step);
}

// The most for one of several rounds: a traded buffer must still be in the core's own cache when it is filled
// again.
static inline int64_t arena_swap_bytes(const struct arena *arena)
{
    return arena->traded ? 32 << 10 : HALF_BYTES;
}

static inline const char *swapped_by(const struct arena *arena, int rank, int64_t round)
{
    return arena->traded ? arena->traded + (size_t)!arena->held * HALF_BYTES : half_of(arena, rank, round);
}

// Only after a round on which both ranks agreed, or they would hold the same buffer.
static inline void arena_end_swap(struct arena *arena)
{
    arena->held ^= 1;
}
