#include "rma/accumulate_lock.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "comm/failure.h"

#include <sched.h>

// These waits last microseconds, unless the other rank is descheduled or stopped. They may run inside a
// packet handler, so they cannot use engine_wait. Yields are few, since on a busy host each costs a time
// slice.
enum { SPINS = 5000, YIELDS = 50 };

struct spin_wait {
    const struct window_member *target;
    const atomic_int *culprit;
    int64_t rounds;
};

static COLD void warn(const struct spin_wait *spin)
{
    SCOPED char *message = format_string(
        "has waited %g s for rank %d to finish an accumulate on rank %d in %s; is that process stopped?",
        settings.stall_time, atomic_load(spin->culprit), spin->target->rank,
        window_label(spin->target->window));
    boot_warn(message);
}

// One step of a wait. It counts sleeps, because the clock runs on while the whole job is suspended. Returns
// false if the window has failed: the update then goes ahead, and the next synchronisation fails.
static bool pass_time(struct spin_wait *spin)
{
    int64_t sleeps = ++spin->rounds - SPINS - YIELDS;
    struct window *window = spin->target->window;
    if (sleeps > 0 && comm_note_deaths(window->comm)) {
        window->members[spin->target->rank]->direct = false;
        return false;
    }
    if (sleeps > 0) {
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        if (sleeps == (int64_t)(settings.stall_time * (double)SECOND) / MILLISECOND)
            warn(spin);
    } else if (spin->rounds > SPINS) {
        sched_yield();
    }
    return true;
}

static bool await_end_of(uint64_t sequence, const struct window_member *target)
{
    struct spin_wait spin = {target, &target->control->accumulate_holder, 0};
    while (atomic_load(&target->control->accumulate_sequence) == sequence)
        if (!pass_time(&spin))
            return false;
    return true;
}

void accessor_enter(struct window_member *target)
{
    struct window_control *control = target->control;
    if (!target->accessor) {
        target->accessor = &control->accessors[atomic_fetch_add(&control->accessor_count, 1)];
        atomic_store(&target->accessor->rank, target->window->comm->rank);
    }
    for (;;) {
        atomic_store(&target->accessor->state, ACCESSOR_ACTIVE);
        uint64_t sequence = atomic_load(&control->accumulate_sequence);
        if (sequence % 2 == 0)
            return;
        atomic_store(&target->accessor->state, sequence);
        for (int spins = 0; spins < SPINS; spins++)
            if (atomic_load(&control->accumulate_sequence) != sequence)
                return;
        // An accessor that gives up its core must not keep the next holder waiting.
        accessor_leave(target);
        if (!await_end_of(sequence, target))
            return;
    }
}

static void await_accessor(struct atomic_accessor *accessor, uint64_t sequence,
                           const struct window_member *target)
{
    struct spin_wait spin = {target, &accessor->rank, 0};
    for (uint64_t seen; (seen = atomic_load(&accessor->state)) != ACCESSOR_IDLE && seen != sequence;)
        if (!pass_time(&spin))
            return;
}

void accumulate_lock(const struct window_member *target)
{
    struct window_control *control = target->control;
    uint64_t before;
    while ((before = atomic_load(&control->accumulate_sequence)) % 2 == 1 ||
           !atomic_compare_exchange_weak(&control->accumulate_sequence, &before, before + 1))
        if (before % 2 == 1 && !await_end_of(before, target))
            return;
    atomic_store_explicit(&control->accumulate_holder, target->window->comm->rank, memory_order_relaxed);
    for (int i = 0, count = atomic_load(&control->accessor_count); i < count; i++)
        await_accessor(&control->accessors[i], before + 1, target);
}

void accumulate_unlock(const struct window_member *target)
{
    _Atomic uint64_t *sequence = &target->control->accumulate_sequence;
    atomic_store_explicit(sequence, atomic_load_explicit(sequence, memory_order_relaxed) + 1,
                          memory_order_release);
}
