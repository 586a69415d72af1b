// Whether each host, taken alone, can be logged in to and can run a job on all its slots.
#include "base/memory.h"
#include "base/settings.h"
#include "dunlin/doctor/checks.h"

// With shared memory off, two ranks of a host open its network as they would in a larger job.
static const char *const over_the_network[] = {"--mca", "shared_memory", "0", NULL};

void check_hosts(struct checked_host **hosts, int count)
{
    SCOPED struct trial *trials = allocate_zeroed((size_t)count, sizeof *trials);
    for (int i = 0; i < count; i++) {
        int slots = hosts[i]->host->slots;
        trials[i] = (struct trial){.task = "facts",
                                   .hosts = &hosts[i],
                                   .host_count = 1,
                                   .ranks_each = slots == 1 && settings.tcp_port_range != 1 ? 2 : slots,
                                   .options = count > 1 ? over_the_network : NULL};
        // This host goes alone, or its ranks would compete for ports with other trials' mpiruns.
        if (hosts[i]->host->is_local)
            trials_run(&trials[i], 1, "checking this host");
    }
    trials_run(trials, count, "checking hosts");

    int working = 0;
    for (int i = 0; i < count; i++) {
        hosts[i]->facts = json_incref(json_array_get(trials[i].records, 0));
        hosts[i]->works = trials[i].succeeded;
        working += trials[i].succeeded;
        if (!trials[i].succeeded)
            diagnose_failure(&trials[i]);
        trial_reset(&trials[i]);
    }
    printf("hosts:   %d of %d can run a job with Dunlin " DUNLIN_VERSION "\n", working, count);
}
