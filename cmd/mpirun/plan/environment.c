#include "base/memory.h"
#include "base/text.h"
#include "mpirun/plan/host_names.h"
#include "mpirun/plan/plan.h"
#include "mpirun/words.h"

#include <string.h>
#include <unistd.h>

static const char host_bound[] =
    "HOST HOSTNAME HOSTTYPE MACHTYPE HOME USER LOGNAME SHELL MAIL PWD OLDPWD SHLVL _ TMPDIR "
    "DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR XDG_SESSION_* XDG_SEAT XDG_VTNR DBUS_SESSION_* "
    "SSH_* GPG_AGENT_INFO GPG_TTY KRB5CCNAME TMUX TMUX_PANE STY WINDOWID "
    // What a batch system says of one host or task; its own launcher sets these afresh.
    "SLURMD_NODENAME SLURM_NODEID SLURM_PROCID SLURM_LOCALID SLURM_GTIDS SLURM_TASK_PID SLURM_TOPOLOGY_ADDR* "
    "SLURM_CPU_BIND* SLURM_*_ON_NODE SLURM_STEP_GPUS PBS_NODENUM PBS_TASKNUM PBS_VNODENUM PBS_MOMPORT "
    "SGE_JOB_SPOOL_DIR SLINGSHOT_*";

bool environment_is_host_bound(const char *entry)
{
    SCOPED char *name = duplicate_string(entry);
    name[strcspn(name, "=")] = '\0';
    return !strpbrk(name, "abcdefghijklmnopqrstuvwxyz") && text_is_among(name, host_bound);
}

// The form is Open MPI 4's, "JOB.0;tcp://HOST:PORT". JAX reaches rank 0 at that host, on a port that it takes
// from bits 12 to 23 of JOB. Nothing listens on PORT.
void environment_add_job_address(struct launch_plan *plan)
{
    const struct plan_host *first = &plan->hosts[plan->ranks[0].host];
    const char *name = first->name;
    if (first->rank_count == plan->rank_count)
        name = "127.0.0.1";
    else if (first->is_local && text_is_among(name, "localhost* 127.* ::1"))
        name = host_own_name();
    unsigned job = (unsigned)hash_mix((uint64_t)plan->began, (uint64_t)getpid()) >> 13 << 12;
    for (struct plan_app *app = plan->apps; app < plan->apps + plan->app_count; app++) {
        struct strings environment = {app->environment, 0};
        while (app->environment[environment.count])
            environment.count++;
        environment_put(&environment,
                        strchr(name, ':') ? "OMPI_MCA_orte_hnp_uri=%u.0;tcp6://[%s]:0"
                                          : "OMPI_MCA_orte_hnp_uri=%u.0;tcp://%s:0",
                        job, name);
        app->environment = environment.items;
    }
}
