#include "rma/turns.h"

#include "base/clock.h"
#include "engine/blocked.h"

#include <sched.h>

// These waits are for microseconds, unless the other rank has lost its core or has been stopped. They may be
// inside a packet's handler, so they cannot be the engine's.
enum { SPINS = 2000, YIELDS = 20000 };

struct delay {
    const struct member *target;
    const atomic_int *culprit;
    int64_t rounds;
};

static void describe(void *subject, FILE *out)
{
    const struct delay *delay = subject;
    fprintf(out, "for rank %d to finish an accumulate on rank %d, %s", atomic_load(delay->culprit),
            delay->target->rank, window_label(delay->target->window));
}

static void pass_time(struct delay *delay)
{
    if (++delay->rounds <= SPINS)
        return;
    if (delay->rounds <= SPINS + YIELDS) {
        sched_yield();
        return;
    }
    if (current_call.name)
        blocked_tick(&(struct wait){.describe = describe, .subject = delay, .external = true});
    nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
}

static void end_delay(const struct delay *delay)
{
    if (unlikely(delay->rounds > SPINS + YIELDS))
        blocked_resume();
}

static void await_end_of(uint64_t turn, const struct member *target)
{
    struct delay delay = {target, &target->control->turn_holder, 0};
    while (atomic_load(&target->control->turn) == turn)
        pass_time(&delay);
    end_delay(&delay);
}

void visit_begin(struct member *target)
{
    struct control *control = target->control;
    if (!target->visitor) {
        target->visitor = &control->visitors[atomic_fetch_add(&control->visitor_count, 1)];
        atomic_store(&target->visitor->rank, target->window->comm->rank);
    }
    atomic_store(&target->visitor->presence, VISITOR_PRESENT);
    uint64_t turn = atomic_load(&control->turn);
    if (turn % 2 == 0)
        return;
    atomic_store(&target->visitor->presence, turn);
    await_end_of(turn, target);
}

static void await_visitor(struct visitor *visitor, uint64_t turn, const struct member *target)
{
    struct delay delay = {target, &visitor->rank, 0};
    for (uint64_t seen; (seen = atomic_load(&visitor->presence)) != VISITOR_ABSENT && seen != turn;)
        pass_time(&delay);
    end_delay(&delay);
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
