#include "rma/turns.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"

#include <sched.h>

// These waits are for microseconds, unless the other rank has lost its core or has been stopped. They may be
// inside a packet's handler, so they cannot be the engine's.
// On a busy host each yield costs a time slice, so there are few.
enum { SPINS = 5000, YIELDS = 50 };

struct delay {
    const struct member *target;
    const atomic_int *culprit;
    int64_t rounds;
};

static COLD void warn(const struct delay *delay)
{
    SCOPED char *message = format_string(
        "has waited %g s for rank %d to finish an accumulate on rank %d in %s; is that process stopped?",
        settings.stall_time, atomic_load(delay->culprit), delay->target->rank,
        window_label(delay->target->window));
    boot_warn(message);
}

// Naps are counted and the clock is not read, since the whole job may have been suspended.
static void pass_time(struct delay *delay)
{
    int64_t naps = ++delay->rounds - SPINS - YIELDS;
    if (naps > 0) {
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        if (naps == (int64_t)(settings.stall_time * (double)SECOND) / MILLISECOND)
            warn(delay);
    } else if (delay->rounds > SPINS) {
        sched_yield();
    }
}

static void await_end_of(uint64_t turn, const struct member *target)
{
    struct delay delay = {target, &target->control->turn_holder, 0};
    while (atomic_load(&target->control->turn) == turn)
        pass_time(&delay);
}

void visit_begin(struct member *target)
{
    struct control *control = target->control;
    if (!target->visitor) {
        target->visitor = &control->visitors[atomic_fetch_add(&control->visitor_count, 1)];
        atomic_store(&target->visitor->rank, target->window->comm->rank);
    }
    for (;;) {
        atomic_store(&target->visitor->presence, VISITOR_PRESENT);
        uint64_t turn = atomic_load(&control->turn);
        if (turn % 2 == 0)
            return;
        atomic_store(&target->visitor->presence, turn);
        for (int spins = 0; spins < SPINS; spins++)
            if (atomic_load(&control->turn) != turn)
                return;
        // A visitor that gives up its core must not keep the next turn waiting.
        visit_end(target);
        await_end_of(turn, target);
    }
}

static void await_visitor(struct visitor *visitor, uint64_t turn, const struct member *target)
{
    struct delay delay = {target, &visitor->rank, 0};
    for (uint64_t seen; (seen = atomic_load(&visitor->presence)) != VISITOR_ABSENT && seen != turn;)
        pass_time(&delay);
}

void turn_begin(const struct member *target)
{
    struct control *control = target->control;
    uint64_t before;
    while ((before = atomic_load(&control->turn)) % 2 == 1 ||
           !atomic_compare_exchange_weak(&control->turn, &before, before + 1))
        if (before % 2 == 1)
            await_end_of(before, target);
    atomic_store_explicit(&control->turn_holder, target->window->comm->rank, memory_order_relaxed);
    for (int i = 0, count = atomic_load(&control->visitor_count); i < count; i++)
        await_visitor(&control->visitors[i], before + 1, target);
}

void turn_end(const struct member *target)
{
    _Atomic uint64_t *turn = &target->control->turn;
    atomic_store_explicit(turn, atomic_load_explicit(turn, memory_order_relaxed) + 1, memory_order_release);
}
