// The CPU time that a container or a batch system allows, which the affinity mask does not show.
#include "base/kernel_file.h"
#include "base/memory.h"
#include "base/text.h"
#include "mpirun/plan/topology.h"

// "max" and -1 are no quota.
static double quota_of(const char *folder, bool unified)
{
    struct kernel_line line = kernel_file_read("%s/%s", folder, unified ? "cpu.max" : "cpu.cfs_quota_us");
    char *rest = NULL;
    double time = strtod(line.text, &rest), period = strtod(rest, NULL);
    if (!unified && time > 0) {
        line = kernel_file_read("%s/cpu.cfs_period_us", folder);
        period = strtod(line.text, NULL);
    }
    return time > 0 && period > 0 ? time / period : 0;
}

// A line is "ID:CONTROLLERS:PATH". The limit of every ancestor holds too.
static status read_membership(void *context, char *line, const char *where UNUSED)
{
    double *least = context;
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line || (*controllers && !text_is_among(controllers, "cpu cpu,* *,cpu *,cpu,*")))
        return OK;
    const char *root = *controllers ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
    SCOPED char *folder = format_string("%s%s", root, strcmp(line, "/") == 0 ? "" : line);
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
        double quota = quota_of(folder, !*controllers);
        if (quota > 0 && (*least == 0 || quota < *least))
            *least = quota;
    }
    return OK;
}

double cgroup_cpu_quota(void)
{
    double least = 0;
    text_read_lines("/proc/self/cgroup", read_membership, &least);
    return least;
}
