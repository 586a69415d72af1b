#include "p2p/workers.h"

#include "base/memory.h"
#include "base/settings.h"
#include "comm/create.h"
#include "engine/stand_ins.h"
#include "engine/threads.h"
#include "p2p/p2p.h"
#include "transport/fabric.h"

// A rank with one core gains nothing from a second worker, whose rings would only take memory. Otherwise it
// has twice as many workers as cores, so that threads with several communicators each seldom share one. UCC
// has a single context, and so allows one worker.
int workers_worth_having(void)
{
    if (calls_have_stand_ins() || settings.ucc || settings.hcoll)
        return 1;
    if (settings.workers > 0)
        return (int)settings.workers;
    int64_t cores = cores_of_this_rank();
    return job.oversubscribed || cores < 2 ? 1 : (int)smaller(2 * cores, WORKERS_MAX);
}

static int shared_worker_limit(const struct group *group)
{
    int64_t limit = WORKERS_MAX;
    for (int rank = 0; rank < group->size && limit > 1; rank++)
        limit = smaller(limit, fabric_worker_limit(group_process(group, rank)));
    return (int)limit;
}

static bool is_ready(struct worker *worker)
{
    if (worker->endpoint)
        return true;
    if (!worker->self)
        worker_prepare(worker);
    worker->endpoint = fabric_open_endpoint(worker);
    if (!worker->endpoint)
        return false;
    p2p_start_worker(worker);
    worker_start(worker);
    return true;
}

void comm_choose_worker(struct comm *comm)
{
    int limit = objects_are_shared && !comm_is_inter(comm) ? shared_worker_limit(comm->group) : 1;
    if (limit <= 1)
        return;
    struct worker *worker = &workers[context_ordinal(comm->context) % (unsigned)limit];
    if (worker == main_worker)
        return;
    bias_give_up();
    if (!is_ready(worker))
        return;
    // Build the group's lazy index now, with all workers held: other workers may share the group.
    group_rank_of(comm->group, this_process());
    comm->object.workers = worker->self;
    comm->peers = allocate_apart((size_t)comm->size * sizeof(struct peer *));
}
