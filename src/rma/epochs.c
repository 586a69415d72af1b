#include "rma/epochs.h"

#include "base/memory.h"
#include "coll/coll.h"
#include "rma/batch.h"
#include "rma/lock.h"
#include "rma/origin.h"

// ---- What may follow what

// The call that would end this rank's access epoch, or NULL if none is open. Fence epochs do not count.
static const char *awaited_call(const struct window *window)
{
    if (window->started.list)
        return "MPI_Win_complete";
    if (window->lock_all != EPOCH_NONE)
        return "MPI_Win_unlock_all";
    return window->locks > 0 ? "MPI_Win_unlock" : NULL;
}

static status still_open(const struct window *window, const char *call)
{
    return fail(MPI_ERR_RMA_SYNC, "an epoch is still open on %s: %s must come first", window_label(window),
                call);
}

static status not_open(const struct window *window, const char *call)
{
    return fail(MPI_ERR_RMA_SYNC, "no epoch of %s is open on %s", call, window_label(window));
}

static status not_locked(const struct window *window, int rank)
{
    return fail(MPI_ERR_RMA_SYNC, "this rank has no lock on rank %d in %s", rank, window_label(window));
}

// A fence opens an epoch only if accesses follow it, before any other epoch does.
static status make_way_for_epoch(struct window *window)
{
    const char *call = window->used_fence ? "MPI_Win_fence" : awaited_call(window);
    if (call)
        return still_open(window, call);
    window->fenced = false;
    return OK;
}

static status check_only_fenced(const struct window *window)
{
    const char *call = window->posted.list ? "MPI_Win_wait" : awaited_call(window);
    return call ? still_open(window, call) : OK;
}

// ---- Completing accesses. A call that ends an epoch ends it for all targets, even after an error.

static status finish_accesses(struct window_member *target, enum completion where)
{
    if (!target->outgoing.contacted)
        return target->window->comm->failure;
    if (where == AT_TARGET)
        origin_confirm(target);
    TRY(origin_await(target, "for accesses to"));
    return target->window->comm->failure;
}

static bool is_quiet(const struct outgoing *outgoing)
{
    return outgoing->operations == 0 && outgoing->writes == 0 && !outgoing->unconfirmed && !outgoing->error;
}

// Keeps later flushes from visiting targets with nothing pending. A dropped target keeps its link, so that
// another thread that is waiting for it can go on through the list.
static void drop_quiet_targets(struct window *window)
{
    for (struct window_member **link = &window->contacted; *link;) {
        struct outgoing *outgoing = &(*link)->outgoing;
        outgoing->contacted = !is_quiet(outgoing);
        if (outgoing->contacted)
            link = &outgoing->next_contacted;
        else
            *link = outgoing->next_contacted;
    }
}

static status finish_all_accesses(struct window *window, enum completion where)
{
    status error = OK;
    for (struct window_member *target = window->contacted; target && where == AT_TARGET;
         target = target->outgoing.next_contacted)
        origin_confirm(target);
    for (struct window_member *target = window->contacted; target; target = target->outgoing.next_contacted)
        keep_first_error(&error, finish_accesses(target, AT_ORIGIN));
    drop_quiet_targets(window);
    epoch_sync();
    return error ? error : window->comm->failure;
}

status epochs_end(struct window *window)
{
    TRY(check_only_fenced(window));
    return finish_all_accesses(window, AT_TARGET);
}

// ---- Post, start, complete, wait

static status ranks_of(const struct window *window, const struct group *group, struct ranks *ranks)
{
    int *list = allocate((size_t)group->size * sizeof *list);
    for (int i = 0; i < group->size; i++) {
        list[i] = group_rank_of(window->comm->group, group_process(group, i));
        if (list[i] == MPI_UNDEFINED) {
            free(list);
            return fail(MPI_ERR_GROUP, "rank %d of the group is no member of %s", i, window_label(window));
        }
    }
    *ranks = (struct ranks){list, group->size};
    return OK;
}

static void ranks_clear(struct ranks *ranks)
{
    free(ranks->list);
    *ranks = (struct ranks){0};
}

// Waits until the packets have left, since the program may now compute for long.
static status signal_all(struct window *window, struct ranks ranks, enum rma_kind kind)
{
    status error = OK;
    for (int i = 0; i < ranks.count; i++)
        origin_signal(window_member(window, ranks.list[i]), kind, EPOCH_STARTED);
    for (int i = 0; i < ranks.count; i++)
        keep_first_error(&error, origin_await(window->members[ranks.list[i]], "to reach"));
    return error;
}

// A wait for some members to make a call.
struct group_wait {
    const struct window *window;
    struct ranks ranks;
    const char *call;
    bool (*has_called)(const struct window_member *member);
    int arrived; // how many of `ranks`, from the first, are known to have called
};

static bool has_posted(const struct window_member *target)
{
    return target->incoming.posts > 0;
}

static bool has_completed(const struct window_member *origin)
{
    return !origin->incoming.posted;
}

static const struct window_member *first_absent(struct group_wait *group)
{
    for (; group->arrived < group->ranks.count; group->arrived++) {
        const struct window_member *member = group->window->members[group->ranks.list[group->arrived]];
        if (!group->has_called(member))
            return member;
    }
    return NULL;
}

static bool all_have_called(void *subject)
{
    const struct window_member *absent = first_absent(subject);
    return !absent || member_peer(absent)->failure || absent->window->comm->failure;
}

static void describe_group_wait(void *subject, FILE *out)
{
    struct group_wait *group = subject;
    const struct window_member *absent = first_absent(group);
    if (absent)
        fprintf(out, "for the %s of rank %d, %s", group->call, absent->rank, window_label(group->window));
}

// Waits if `over` is NULL, and otherwise only tests.
static status await_group(struct group_wait group, bool *over)
{
    struct wait wait = {.is_over = all_have_called, .describe = describe_group_wait, .subject = &group};
    if (over)
        *over = engine_poll(&wait);
    else
        engine_wait(&wait);
    const struct window_member *absent = first_absent(&group);
    TRY(group.window->comm->failure);
    return absent ? member_peer(absent)->failure : OK;
}

status epoch_post(struct window *window, const struct group *origins, bool unchecked)
{
    if (window->posted.list)
        return still_open(window, "MPI_Win_wait");
    struct ranks ranks = {0};
    TRY(ranks_of(window, origins, &ranks));
    window->posted = ranks;
    for (int i = 0; i < ranks.count; i++)
        window_member(window, ranks.list[i])->incoming.posted = true;
    return unchecked ? OK : signal_all(window, ranks, RMA_POST);
}

static status reach_all(struct window *window, const int *ranks, int count)
{
    struct window_member *target;
    for (int i = 0; i < count; i++)
        TRY(window_reach(window, ranks[i], &target));
    return OK;
}

status epoch_start(struct window *window, const struct group *targets, bool unchecked)
{
    struct ranks ranks = {0};
    TRY(make_way_for_epoch(window));
    TRY(ranks_of(window, targets, &ranks));
    status error = reach_all(window, ranks.list, ranks.count);
    if (!error && !unchecked)
        error = await_group((struct group_wait){window, ranks, "MPI_Win_post", has_posted, 0}, NULL);
    if (error) {
        ranks_clear(&ranks);
        return error;
    }
    for (int i = 0; i < ranks.count; i++) {
        struct window_member *target = window->members[ranks.list[i]];
        target->incoming.posts -= has_posted(target);
        target->epoch = EPOCH_STARTED;
    }
    window->started = ranks;
    return OK;
}

status epoch_complete(struct window *window)
{
    if (!window->started.list)
        return not_open(window, "MPI_Win_start");
    // Once a target sees RMA_COMPLETE it may reuse its memory, so the replies to gets must have arrived
    // first. Only in a dynamic window can the target refuse an access that the origin accepted, so there the
    // origin also waits for confirmation, to report the error from this call.
    enum completion where = window->flavor == MPI_WIN_FLAVOR_DYNAMIC ? AT_TARGET : AT_ORIGIN;
    status error = finish_all_accesses(window, where);
    keep_first_error(&error, signal_all(window, window->started, RMA_COMPLETE));
    for (int i = 0; i < window->started.count; i++)
        window->members[window->started.list[i]]->epoch = EPOCH_NONE;
    ranks_clear(&window->started);
    return error;
}

status epoch_test(struct window *window, bool *over)
{
    if (!window->posted.list)
        return not_open(window, "MPI_Win_post");
    status error =
        await_group((struct group_wait){window, window->posted, "MPI_Win_complete", has_completed, 0}, over);
    if (!over || *over)
        ranks_clear(&window->posted);
    return error;
}

status epoch_wait(struct window *window)
{
    return epoch_test(window, NULL);
}

// ---- Fences

static bool has_fenced(const struct window_member *member)
{
    return member->incoming.fences > 0;
}

// With two ranks, RMA_FENCE follows the accesses in order and no third rank can overtake them, so they need
// no confirmation. The exceptions are RDMA, which is not ordered with packets, and a dynamic window, whose
// target may refuse an access.
static status fence_pair(struct window *window, bool last)
{
    int rank = !window->comm->rank;
    struct ranks ranks = {&rank, 1};
    struct window_member *other = window_member(window, rank);
    bool confirms = other->rdma || window->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    status error = finish_all_accesses(window, confirms ? AT_TARGET : AT_ORIGIN);
    window->exposed_by_fence |= !last;
    keep_first_error(&error, signal_all(window, ranks, RMA_FENCE));
    keep_first_error(&error,
                     await_group((struct group_wait){window, ranks, "MPI_Win_fence", has_fenced, 0}, NULL));
    other->incoming.fences -= has_fenced(other);
    return error;
}

static status fence_all(struct window *window, bool last)
{
    status error = finish_all_accesses(window, AT_TARGET);
    // An origin that leaves the barrier first may access this rank while it is still inside.
    window->exposed_by_fence |= !last;
    keep_first_error(&error, coll_barrier(window->comm));
    return error;
}

status epoch_fence(struct window *window, bool last)
{
    TRY(check_only_fenced(window));
    status error = (window->size == 2 && window->local_count == 1 ? fence_pair : fence_all)(window, last);
    window->exposed_by_fence = window->fenced = !last;
    window->used_fence = false;
    return error;
}

// ---- Locks

static status lock(struct window_member *target, enum epoch epoch)
{
    target->locking = true;
    bool may_return_early =
        target->window->lock_all == EPOCH_NONE && target->window->flavor != MPI_WIN_FLAVOR_SHARED;
    status error =
        epoch == EPOCH_UNCHECKED ? OK : lock_take(target, epoch == EPOCH_EXCLUSIVE, may_return_early);
    target->locking = false;
    target->epoch = error ? EPOCH_NONE : epoch;
    return error;
}

static status unlock(struct window_member *target)
{
    enum epoch epoch = target->epoch;
    target->epoch = EPOCH_NONE;
    return epoch == EPOCH_UNCHECKED ? OK : lock_release(target, epoch == EPOCH_EXCLUSIVE);
}

status epoch_lock(struct window *window, int rank, enum epoch epoch)
{
    struct window_member *target;
    if (window->locks == 0)
        TRY(make_way_for_epoch(window));
    TRY(window_reach(window, rank, &target));
    if (target->epoch != EPOCH_NONE || target->locking)
        return fail(MPI_ERR_RMA_SYNC, "this rank has already locked rank %d in %s", rank,
                    window_label(window));
    TRY(lock(target, epoch));
    window->locks++;
    return OK;
}

status epoch_unlock(struct window *window, int rank)
{
    struct window_member *target = window->members[rank];
    if (window->lock_all != EPOCH_NONE)
        return still_open(window, "MPI_Win_unlock_all");
    if (!target || !epoch_is_passive(target->epoch))
        return not_locked(window, rank);
    status error = OK;
    if (batch_holds_lock(target))
        origin_confirm(target);
    else
        error = finish_accesses(target, AT_TARGET);
    keep_first_error(&error, unlock(target));
    window->locks--;
    epoch_sync();
    return error;
}

static status lock_as_one_of_all(struct window_member *target)
{
    struct window *window = target->window;
    TRY(lock(target, window->lock_all));
    target->next_locked = window->locked;
    window->locked = target;
    return OK;
}

// Local members are locked now, since the program may load and store their memory. Others are locked at their
// first access: a rank of a large job talks to few of them.
status epoch_lock_all(struct window *window, bool unchecked)
{
    TRY(make_way_for_epoch(window));
    TRY(reach_all(window, window->local_members, window->local_count));
    window->lock_all = unchecked ? EPOCH_UNCHECKED : EPOCH_SHARED;
    for (int i = 0; i < window->local_count; i++)
        TRY(lock_as_one_of_all(window->members[window->local_members[i]]));
    // In a shared window, the program may also load and store the memory of members in other jobs.
    for (int rank = 0; window->flavor == MPI_WIN_FLAVOR_SHARED && rank < window->size; rank++)
        if (!window_is_local(window, rank))
            TRY(lock_as_one_of_all(window_member(window, rank)));
    return OK;
}

status epoch_unlock_all(struct window *window)
{
    if (window->lock_all == EPOCH_NONE)
        return not_open(window, "MPI_Win_lock_all");
    status error = finish_all_accesses(window, AT_TARGET);
    for (; window->locked; window->locked = window->locked->next_locked)
        keep_first_error(&error, unlock(window->locked));
    window->lock_all = EPOCH_NONE;
    return error;
}

status epoch_flush_slowly(struct window *window, int rank, enum completion where)
{
    struct window_member *target = window->members[rank];
    if (!target || !epoch_is_passive(target->epoch))
        return window->lock_all != EPOCH_NONE ? OK : not_locked(window, rank);
    status error = finish_accesses(target, where);
    epoch_sync();
    return error;
}

status epoch_flush_all(struct window *window, enum completion where)
{
    if (window->lock_all == EPOCH_NONE && window->locks == 0)
        return not_open(window, "MPI_Win_lock or MPI_Win_lock_all");
    return finish_all_accesses(window, where);
}

static bool is_not_locking(void *target)
{
    return !((struct window_member *)target)->locking;
}

status epoch_for_access(struct window_member *target, struct rma_span span, enum epoch *epoch)
{
    struct window *window = target->window;
    if (window->lock_all != EPOCH_NONE) {
        // Another thread may be locking this target.
        engine_wait(&(struct wait){.is_over = is_not_locking, .subject = target});
        *epoch = window->lock_all;
        return target->epoch == EPOCH_NONE ? lock_as_one_of_all(target) : OK;
    }
    if (window->started.list)
        return span_outside_epoch(target, span, "that rank is not in the group of MPI_Win_start");
    if (window->locks > 0)
        return span_outside_epoch(target, span, "that rank is not locked");
    if (!window->fenced)
        return span_outside_epoch(target, span, "call MPI_Win_fence, MPI_Win_start or MPI_Win_lock first");
    window->used_fence = true;
    *epoch = EPOCH_FENCE;
    return OK;
}
