// The hosts that a batch system gave to the job in which mpirun runs.
#include "mpirun/plan/hosts.h"

#include "base/memory.h"
#include "mpirun/plan/ranges.h"

#include <string.h>

static status malformed(const char *variable)
{
    return fail(MPI_ERR_ARG, "cannot understand %s=%.200s", variable, getenv(variable));
}

struct counts {
    int *of_host;
    int count;
};

// Such as "4(x2),3".
static bool expand_counts(struct counts *counts, char *at)
{
    while (*at) {
        long slots = strtol(at, &at, 10), repeats = text_after(at, "(x") ? strtol(at + 2, &at, 10) : 1;
        at += strspn(at, "),");
        if (slots < 1 || slots > RANKS_MAX || repeats < 1 || repeats > HOSTS_MAX - counts->count)
            return false;
        while (repeats--) {
            counts->of_host = room_for_one_more(counts->of_host, counts->count, sizeof *counts->of_host);
            counts->of_host[counts->count++] = (int)slots;
        }
    }
    return true;
}

static status read_slurm(struct plan *plan, struct host_list *list, const char *variable)
{
    const char *tasks = getenv("SLURM_TASKS_PER_NODE") ? "SLURM_TASKS_PER_NODE" : "SLURM_JOB_CPUS_PER_NODE";
    struct counts counts = {0};
    char *text = getenv(tasks);
    bool understood = !text || expand_counts(&counts, text);
    SCOPED int *slots = counts.of_host;
    SCOPED_STRINGS names = {0};
    if (!ranges_expand(&names, getenv(variable)))
        return malformed(variable);
    // Within a step, such as a shell that srun started, the counts are only of that step's hosts.
    const char *of_step = getenv("SLURM_STEP_NODELIST");
    if (slots && counts.count < names.count && of_step) {
        strings_free(&names);
        if (!ranges_expand(&names, of_step))
            return malformed("SLURM_STEP_NODELIST");
    }
    if (!understood || (text && counts.count < names.count))
        return malformed(tasks);
    for (int i = 0; i < names.count; i++)
        TRY(hosts_add(plan, list, names.items[i], slots ? slots[i] : 0, variable));
    return OK;
}

// Such as "node1 4 node2 4".
static status read_lsf(struct plan *plan, struct host_list *list, const char *variable)
{
    SCOPED_STRINGS words = text_split(getenv(variable), " \t");
    for (int i = 0, slots = 0; i < words.count; i += 2) {
        if (!words.items[i + 1] || !text_to_int(words.items[i + 1], 1, RANKS_MAX, &slots))
            return malformed(variable);
        TRY(hosts_add(plan, list, words.items[i], slots, variable));
    }
    return OK;
}

// PBS gives a line for each slot, and Grid Engine "HOST SLOTS QUEUE PROCESSORS".
static status read_line(void *context, char *line, const char *where)
{
    const struct reading *reading = context;
    SCOPED_STRINGS words = text_split(line, " \t");
    int slots = 1;
    if (words.count > 1 && !text_to_int(words.items[1], 1, RANKS_MAX, &slots))
        return fail(MPI_ERR_ARG, "%s: expected a host and its slots", where);
    return hosts_add(reading->plan, reading->list, words.items[0], slots, where);
}

static status read_file(struct plan *plan, struct host_list *list, const char *variable)
{
    return text_read_lines(getenv(variable), read_line, &(struct reading){plan, list});
}

static const struct {
    const char *variable;
    status (*read)(struct plan *plan, struct host_list *list, const char *variable);
} schedulers[] = {
    [SCHEDULER_SLURM] = {"SLURM_JOB_NODELIST", read_slurm},
    [SCHEDULER_PBS] = {"PBS_NODEFILE", read_file},
    [SCHEDULER_LSF] = {"LSB_MCPU_HOSTS", read_lsf},
    [SCHEDULER_GRID_ENGINE] = {"PE_HOSTFILE", read_file},
};

enum scheduler scheduler_in_use(void)
{
    for (enum scheduler scheduler = SCHEDULER_SLURM; scheduler < LENGTH(schedulers); scheduler++) {
        const char *value = getenv(schedulers[scheduler].variable);
        if (value && *value)
            return scheduler;
    }
    return SCHEDULER_NONE;
}

status hosts_read_allocation(struct plan *plan, struct host_list *list)
{
    enum scheduler scheduler = scheduler_in_use();
    return scheduler ? schedulers[scheduler].read(plan, list, schedulers[scheduler].variable) : OK;
}
