// Copying a nonblocking collective's short inputs when it starts.
#include "base/memory.h"
#include "coll/sched/plan.h"

enum { BLOCK_BYTES_MAX = 8 << 10, TOTAL_BYTES_MAX = 256 << 10 };

static bool is_input(const struct plan *plan, int region)
{
    if (region == REGION_RECEIVE)
        return plan->shape.kind == COLL_BCAST && plan_is_root(plan);
    if (region < REGION_BLOCKS)
        return region == REGION_SEND;
    return plan->send_region && (!plan->receive_region || region < plan->receive_region);
}

// Gives the spans that a step reads, and returns how many.
static int sources_of(struct step *step, struct span *sources[2])
{
    sources[0] = step->action == STEP_PACK ? &step->to : &step->from;
    sources[1] = &step->right;
    if (step->action == STEP_REDUCE)
        return 2;
    return step->action == STEP_SEND || step->action == STEP_COPY || step->action == STEP_PACK;
}

static int64_t end_of(const struct step *step, const struct span *source)
{
    if (step->action == STEP_COPY)
        return source->offset + source->bytes + larger(0, (step->repeats - 1) * step->from_stride);
    return source->offset + source->bytes * (step->action == STEP_PACK ? step->count : 1);
}

void plan_copy_short_inputs(struct plan *plan)
{
    SCOPED struct step *steps = plan->steps;
    struct span *sources[2];
    int count = plan->step_count, regions = 0;
    for (int i = 0; i < count; i++)
        for (int n = sources_of(&steps[i], sources); n-- > 0;)
            regions = (int)larger(regions, sources[n]->region + 1);

    // By region: how much of it is read, and then where its copy is.
    SCOPED struct span *copies = allocate_zeroed((size_t)regions + 1, sizeof *copies);
    for (int i = 0; i < count; i++)
        for (int n = sources_of(&steps[i], sources); n-- > 0;)
            copies[sources[n]->region].bytes =
                larger(copies[sources[n]->region].bytes, end_of(&steps[i], sources[n]));

    plan->steps = NULL;
    plan->step_count = plan->step_capacity = 0;
    int64_t room = TOTAL_BYTES_MAX;
    for (int region = 0; region < regions; region++) {
        int64_t bytes = copies[region].bytes, block = region < REGION_BLOCKS ? plan->shape.sent : bytes;
        if (!is_input(plan, region) || bytes == 0 || block > BLOCK_BYTES_MAX || bytes > room)
            continue;
        room -= bytes;
        copies[region] = plan_scratch(plan, bytes);
        plan_copy(plan, copies[region], (struct span){region, 0, bytes});
    }

    for (int i = 0; i < count; i++) {
        for (int n = sources_of(&steps[i], sources); n-- > 0;)
            if (copies[sources[n]->region].region == REGION_SCRATCH)
                *sources[n] = span_part(copies[sources[n]->region], sources[n]->offset, sources[n]->bytes);
        *plan_step(plan, steps[i].action) = steps[i];
    }
}
