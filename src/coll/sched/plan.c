#include "coll/sched/plan.h"

#include "base/memory.h"

static struct span uneven_block(const struct plan *plan, int region)
{
    return (struct span){region, 0, plan->blocks[region - REGION_BLOCKS].bytes};
}

struct span send_block(const struct plan *plan, int index)
{
    if (plan->send_region)
        return uneven_block(plan, plan->send_region + index);
    return (struct span){REGION_SEND, index * plan->shape.sent, plan->shape.sent};
}

struct span receive_block(const struct plan *plan, int index)
{
    if (plan->receive_region)
        return uneven_block(plan, plan->receive_region + index);
    return (struct span){REGION_RECEIVE, index * plan->shape.room, plan->shape.room};
}

struct span plan_scratch(struct plan *plan, int64_t bytes)
{
    struct span span = {REGION_SCRATCH, plan->scratch_bytes, bytes};
    plan->scratch_bytes += round_up(bytes, CACHE_LINE);
    return span;
}

struct step *plan_step(struct plan *plan, enum action action)
{
    if (!plan->steps || plan->step_count == plan->step_capacity) {
        plan->step_capacity = 2 * plan->step_capacity + 6;
        plan->steps = reallocate(plan->steps, (size_t)plan->step_capacity, sizeof(struct step));
    }
    struct step *step = &plan->steps[plan->step_count++];
    *step = (struct step){.action = (uint8_t)action, .own_side = plan->on_own_side};
    return step;
}

int plan_send(struct plan *plan, struct span from, int rank)
{
    struct step *step = plan_step(plan, STEP_SEND);
    step->from = from;
    step->rank = rank;
    return ++plan->started;
}

int plan_receive_as(struct plan *plan, struct span to, int rank, enum size_rule size_rule)
{
    struct step *step = plan_step(plan, STEP_RECEIVE);
    step->to = to;
    step->rank = rank;
    step->size_rule = (uint8_t)size_rule;
    return ++plan->started;
}

int plan_receive(struct plan *plan, struct span to, int rank)
{
    return plan_receive_as(plan, to, rank, SIZE_RULE_EXACT);
}

void plan_wait_for(struct plan *plan, int transfers)
{
    if (transfers > plan->awaited)
        plan_step(plan, STEP_WAIT)->awaited = plan->awaited = transfers;
}

static bool same_start(struct span a, struct span b)
{
    return a.region == b.region && a.offset == b.offset;
}

static bool follows(struct span next, struct span previous)
{
    return same_start(next, span_part(previous, previous.bytes, 0));
}

void plan_copy_strided(struct plan *plan, struct span to, int64_t to_stride, struct span from,
                       int64_t from_stride, int repeats)
{
    to.bytes = from.bytes = smaller(to.bytes, from.bytes);
    if (to.bytes == 0 || repeats == 0)
        return;
    if (to_stride == to.bytes && from_stride == to.bytes) {
        to.bytes = from.bytes = to.bytes * repeats;
        repeats = 1;
    }
    struct step *step = plan->step_count ? &plan->steps[plan->step_count - 1] : NULL;
    if (repeats == 1 && step && step->action == STEP_COPY && step->repeats == 1 && to.region != from.region &&
        follows(to, step->to) && follows(from, step->from)) {
        step->to.bytes = step->from.bytes += to.bytes;
        return;
    }
    step = plan_step(plan, STEP_COPY);
    step->to = to;
    step->from = from;
    step->to_stride = to_stride;
    step->from_stride = from_stride;
    step->repeats = repeats;
}

void plan_copy(struct plan *plan, struct span to, struct span from)
{
    if (!same_start(to, from))
        plan_copy_strided(plan, to, 0, from, 0, 1);
}

void plan_gather_own_block(struct plan *plan)
{
    if (!plan->remote_size && !plan->shape.in_place)
        plan_copy(plan, receive_block(plan, plan->rank), send_block(plan, 0));
}

void plan_scatter_own_block(struct plan *plan)
{
    if (!plan->remote_size && !plan->shape.in_place)
        plan_copy(plan, receive_block(plan, 0), send_block(plan, plan->rank));
}

void plan_reduce(struct plan *plan, struct span out, struct span left, struct span right)
{
    if (out.bytes == 0)
        return;
    struct step *step = plan_step(plan, STEP_REDUCE);
    step->to = out;
    step->from = left;
    step->right = right;
}

// Reduces from the right, because a program's function leaves its result in the right operand.
void plan_combine(struct plan *plan, struct span out, const struct span *operands, int count, int own)
{
    struct span result = operands[count - 1];
    for (int i = count - 2; i >= 0; i--) {
        struct span target = i <= own ? out : result;
        plan_reduce(plan, target, operands[i], result);
        result = target;
    }
    plan_copy(plan, out, result);
}

// Short segments fill the pipeline soon, and long ones cost less for each byte. Two ranks have no pipeline,
// and cut a reduction only so that it stays in the cache.
int64_t pipeline_segment(const struct plan *plan, int64_t bytes)
{
    enum { SHORTEST = 32 << 10, LONGEST = 512 << 10, SEGMENTS_WANTED = 32 };
    int64_t length = plan->hosts.size <= 2 ? LONGEST : SHORTEST;
    while (length < LONGEST && length * SEGMENTS_WANTED < bytes)
        length *= 2;
    return round_up(length, plan->shape.unit);
}

struct schedule *schedule_build(struct plan *plan)
{
    plan->hosts = hosts_in_order(&plan->hosts, plan->shape.keeps_rank_order);
    plan->shape.algorithm(plan);
    plan_wait(plan);
    if (plan->shape.copies_input)
        plan_copy_short_inputs(plan);
    struct schedule schedule = {.shape = plan->shape,
                                .references = 1,
                                .step_count = plan->step_count,
                                .steps = plan->steps,
                                .scratch_bytes = plan->scratch_bytes};
    return duplicate(&schedule, sizeof schedule);
}
