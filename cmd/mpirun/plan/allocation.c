// The hosts that a batch system gave to the job in which mpirun runs.
#include "mpirun/plan/hosts.h"

#include "base/memory.h"
#include "base/settings.h"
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

static status read_slurm(const struct reading *to, const char *variable)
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
        TRY(hosts_add(to, names.items[i], slots ? slots[i] : 0, variable));
    return OK;
}

// Such as "node1 4 node2 4".
static status read_lsf(const struct reading *to, const char *variable)
{
    SCOPED_STRINGS words = text_split(getenv(variable), " \t");
    for (int i = 0, slots = 0; i < words.count; i += 2) {
        if (!words.items[i + 1] || !text_to_int(words.items[i + 1], 1, RANKS_MAX, &slots))
            return malformed(variable);
        TRY(hosts_add(to, words.items[i], slots, variable));
    }
    return OK;
}

// PBS gives a line for each slot, and Grid Engine "HOST SLOTS QUEUE PROCESSORS".
static status read_line(void *to, char *line, const char *where)
{
    SCOPED_STRINGS words = text_split(line, " \t");
    int slots = 1;
    if (words.count > 1 && !text_to_int(words.items[1], 1, RANKS_MAX, &slots))
        return fail(MPI_ERR_ARG, "%s: expected a host and its slots", where);
    return hosts_add(to, words.items[0], slots, where);
}

static status read_file(const struct reading *to, const char *variable)
{
    return text_read_lines(getenv(variable), read_line, (void *)to);
}

static const struct {
    const char *variable;
    const char *ras, *plm; // Open MPI's components that read its hosts and that start daemons with it
    status (*read)(const struct reading *to, const char *variable);
} schedulers[] = {
    [SCHEDULER_SLURM] = {"SLURM_JOB_NODELIST", "slurm", "slurm", read_slurm},
    [SCHEDULER_PBS] = {"PBS_NODEFILE", "tm pbs", "tm", read_file},
    [SCHEDULER_LSF] = {"LSB_MCPU_HOSTS", "lsf", "lsf", read_lsf},
    [SCHEDULER_GRID_ENGINE] = {"PE_HOSTFILE", "gridengine", "rsh ssh", read_file},
};

static bool selects(const struct name_list *list, const char *components)
{
    for (int i = 0; i < list->count; i++)
        if (text_is_among(list->names[i], components))
            return !list->excludes;
    return list->count == 0 || list->excludes;
}

enum scheduler scheduler_in_use(void)
{
    for (enum scheduler scheduler = SCHEDULER_SLURM; scheduler < LENGTH(schedulers); scheduler++) {
        const char *value = getenv(schedulers[scheduler].variable);
        if (value && *value && selects(&settings.ras, schedulers[scheduler].ras))
            return scheduler;
    }
    return SCHEDULER_NONE;
}

bool scheduler_may_launch(enum scheduler scheduler)
{
    return scheduler && !settings.force_remote_shell && selects(&settings.plm, schedulers[scheduler].plm);
}

status allocation_read(const struct reading *to)
{
    enum scheduler scheduler = scheduler_in_use();
    TRY(schedulers[scheduler].read(to, schedulers[scheduler].variable));
    return to->list->count ? OK : malformed(schedulers[scheduler].variable);
}

// ---- Keeping a job inside its allocation

static struct {
    struct launch_plan plan;
    struct host_list list;
    struct alias {
        char *full_name;            // by which the user has named the host
        struct addrinfo *addresses; // once `resolved`
        bool resolved;
    } * of_host;
} allocated;

static status read_whole_allocation(void)
{
    struct reading to = {&allocated.plan, &allocated.list};
    TRY(allocation_read(&to));
    // From inside a step, the job's other hosts may be named too.
    SCOPED_STRINGS names = {0};
    if (scheduler_in_use() == SCHEDULER_SLURM)
        ranges_expand(&names, getenv("SLURM_JOB_NODELIST"));
    for (int i = 0; i < names.count; i++)
        if (!hosts_find(to.plan, names.items[i], false))
            TRY(hosts_add(&to, names.items[i], 0, "SLURM_JOB_NODELIST"));
    return OK;
}

// The user's a.site1 matches the allocation's a, and is remembered so that a.site2 does not match too.
static const struct plan_host *find_by_name(const char *name)
{
    const struct plan_host *host = hosts_find(&allocated.plan, name, true);
    if (!host || host->is_local || strlen(name) <= strlen(host->name))
        return host;
    char **full_name = &allocated.of_host[host - allocated.plan.hosts].full_name;
    if (!*full_name)
        *full_name = duplicate_string(name);
    return strcasecmp(*full_name, name) == 0 ? host : NULL;
}

static const struct plan_host *find_by_address(const char *name)
{
    struct addrinfo *wanted = host_resolve(name);
    if (!wanted)
        return NULL;
    int i = 0;
    for (; i < allocated.plan.host_count; i++) {
        struct alias *alias = &allocated.of_host[i];
        if (!alias->resolved)
            alias->addresses = host_resolve(allocated.plan.hosts[i].name);
        alias->resolved = true;
        if (host_addresses_overlap(wanted, alias->addresses))
            break;
    }
    freeaddrinfo(wanted);
    return i < allocated.plan.host_count ? &allocated.plan.hosts[i] : NULL;
}

status allocation_find(const char *name, const char *where, const struct plan_host **found)
{
    enum scheduler scheduler = scheduler_in_use();
    *found = NULL;
    if (!scheduler)
        return OK;
    if (!allocated.of_host) {
        TRY(read_whole_allocation());
        allocated.of_host = allocate_zeroed((size_t)allocated.plan.host_count, sizeof *allocated.of_host);
    }
    *found = find_by_name(name);
    // This host counts as allocated even if a container has renamed it, since a batch script runs on one of
    // its job's hosts. Only salloc's shell runs elsewhere.
    if (*found || (host_is_local(name) && (scheduler != SCHEDULER_SLURM || getenv("SLURMD_NODENAME"))))
        return OK;
    *found = find_by_address(name);
    const char *variable = schedulers[scheduler].variable;
    return *found ? OK
                  : fail(MPI_ERR_ARG, "%s: %.255s is not in this batch job's allocation (%s=%.200s)", where,
                         name, variable, getenv(variable));
}
