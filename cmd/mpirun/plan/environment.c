#include "base/memory.h"
#include "base/text.h"
#include "mpirun/plan/plan.h"

#include <string.h>

static const char host_bound[] =
    "HOST HOSTNAME HOSTTYPE MACHTYPE HOME USER LOGNAME SHELL MAIL PWD OLDPWD SHLVL _ TMPDIR "
    "DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR XDG_SESSION_* XDG_SEAT XDG_VTNR DBUS_SESSION_* "
    "SSH_* GPG_AGENT_INFO GPG_TTY KRB5CCNAME TMUX TMUX_PANE STY WINDOWID "
    // What a batch system says of one host or task; its own launcher sets these afresh.
    "SLURMD_NODENAME SLURM_NODEID SLURM_PROCID SLURM_LOCALID SLURM_GTIDS SLURM_TASK_PID SLURM_TOPOLOGY_ADDR* "
    "SLURM_CPU_BIND* SLURM_*_ON_NODE SLURM_STEP_GPUS PBS_NODENUM PBS_TASKNUM PBS_VNODENUM PBS_MOMPORT "
    "SGE_JOB_SPOOL_DIR";

bool environment_is_host_bound(const char *entry)
{
    SCOPED char *name = duplicate_string(entry);
    name[strcspn(name, "=")] = '\0';
    return !strpbrk(name, "abcdefghijklmnopqrstuvwxyz") && text_is_among(name, host_bound);
}
