#include "base/memory.h"
#include "mpirun/plan/plan.h"
#include "mpirun/plan/ranges.h"

// A dry run starts no daemon, so every host is assumed to be like this one.
static void print_bindings(const struct launch_plan *plan, const int *ranks, int count, FILE *to)
{
    SCOPED char **cpus = allocate_zeroed((size_t)count, sizeof(char *));
    for (int i = 0; i < count; i++)
        cpus[i] = plan->ranks[ranks[i]].cpus;
    struct bindings bindings;
    die_on_error(bindings_compute(&bindings, &plan->placement, count, cpus));
    for (int i = 0; i < count; i++)
        fprintf(to, "    rank %d: %s\n", ranks[i], bindings.of_rank[i].description);
    bindings_free(&bindings, count);
}

void plan_print_map(const struct launch_plan *plan, FILE *to)
{
    SCOPED int *by_host = allocate_zeroed((size_t)plan->rank_count, sizeof(int));
    SCOPED int *next = allocate_zeroed((size_t)plan->host_count + 1, sizeof(int));
    for (int host = 0; host < plan->host_count; host++)
        next[host + 1] = next[host] + plan->hosts[host].rank_count;
    for (int rank = 0; rank < plan->rank_count; rank++)
        by_host[next[plan->ranks[rank].host]++] = rank;

    fprintf(to, "dunlin: map of %d rank%s\n", plan->rank_count, plan->rank_count == 1 ? "" : "s");
    for (const struct plan_app *app = plan->apps; plan->app_count > 1 && app < plan->apps + plan->app_count;
         app++)
        fprintf(to, "  %d from rank %d run %s\n", app->rank_count, app->first_rank, app->argv[0]);
    const int *ranks = by_host;
    for (const struct plan_host *host = plan->hosts; host < plan->hosts + plan->host_count; host++) {
        if (host->rank_count == 0)
            continue;
        fprintf(to, "  %s: rank%s ", host->name, host->rank_count == 1 ? "" : "s");
        ranges_print(ranks, host->rank_count, host->rank_count, to);
        fputc('\n', to);
        if (plan->options.dry_run)
            print_bindings(plan, ranks, host->rank_count, to);
        ranks += host->rank_count;
    }
    fflush(to);
}
