#include "mpirun/tree/agent.h"

#include "base/settings.h"
#include "mpirun/plan/host_names.h"
#include "mpirun/process.h"

#include <string.h>
#include <unistd.h>

static const struct agent remote_shell = {.hosts = BY_NAME};

// Batch systems send variables in clear, so they get only what a proxy needs in order to start.
#define PROXY_VARIABLES "PATH,LD_LIBRARY_PATH"

// A batch system accounts for, and confines, only what its own command starts.
static const struct agent batch_commands[] = {
    // With the arbitrary distribution the tasks take the hosts in the order given. Newer Slurms refuse
    // --nodes with it.
    {SCHEDULER_SLURM, "srun",
     "--mpi=none --cpu-bind=none --kill-on-bad-exit --input=all --quiet --distribution=arbitrary "
     "--export=" PROXY_VARIABLES ",HOME,USER,LOGNAME,SHELL,TMPDIR,KRB5CCNAME",
     "", ALL_AT_ONCE, .has_no_shell = true},
    {SCHEDULER_PBS, "pbs_tmrsh", "", "${PBS_EXEC:-/opt/pbs}/bin", BY_NODEFILE_NAME, .has_no_shell = true,
     .passes_no_input = true},
    // Torque has pbsdsh, but no pbs_tmrsh.
    {SCHEDULER_PBS, "pbsdsh", "", "", BY_NODEFILE_LINE, .has_no_shell = true, .passes_no_input = true},
    {SCHEDULER_LSF, "blaunch", "", "$LSF_BINDIR", .hosts = BY_NAME},
    {SCHEDULER_GRID_ENGINE, "qrsh", "-inherit -v " PROXY_VARIABLES, "$SGE_BINARY_PATH $SGE_ROOT/bin/$ARC",
     .hosts = BY_NAME},
};

// NULL if the command is not installed.
static char *find_batch_command(const struct agent *agent)
{
    SCOPED char *in_path = find_executable(getenv("PATH"), agent->name);
    if (in_path)
        return duplicate_string(agent->name);
    SCOPED_STRINGS folders = {0};
    words_add_expanded(&folders, agent->folders);
    SCOPED char *list = words_join(&folders, ':');
    return find_executable(list, agent->name);
}

const struct agent *agent_choose(const struct setup *setup)
{
    for (size_t i = 0; i < LENGTH(batch_commands) && !setting_find("remote_shell")->source; i++) {
        const struct agent *own = &batch_commands[i];
        SCOPED char *program = (int)own->scheduler == setup->scheduler ? find_batch_command(own) : NULL;
        if (program)
            return own;
    }
    return &remote_shell;
}

// ---- The remote shell

static bool is_installed(const char *command)
{
    SCOPED char *name = format_string("%.*s", (int)strcspn(command, " "), command);
    SCOPED char *file = find_executable(getenv("PATH"), name);
    return file || (strchr(name, '/') && access(name, X_OK) == 0);
}

static status add_users_words(struct strings *command, const char *text)
{
    if (!words_add_expanded(command, text))
        return fail(MPI_ERR_ARG, "cannot split %s into words; check its quotes", text);
    return OK;
}

// Open MPI lists alternatives, as in "rsh : ssh", and takes the first that is installed.
static status begin_remote_shell(struct strings *command, const char *user, const char *host)
{
    SCOPED char *list = duplicate_string(settings.remote_shell);
    char *choice = list;
    for (char *end; (end = strstr(choice, " : ")); choice = end + strlen(" : ")) {
        *end = '\0';
        if (is_installed(choice))
            break;
    }
    TRY(add_users_words(command, choice));
    if (command->count == 0)
        return fail(MPI_ERR_ARG, "the setting remote_shell is empty");
    if (strcmp(basename(command->items[0]), "ssh") == 0)
        words_add(command, "-x");
    TRY(add_users_words(command, settings.remote_shell_args));
    if (*user)
        words_add_all(command, (char *[]){"-l", (char *)user, NULL});
    words_add(command, "%s", host);
    return OK;
}

// ---- Batch systems

static status keep_line(void *lines, char *line, UNUSED const char *where)
{
    words_add(lines, "%s", line);
    return OK;
}

// PBS knows a host only as its file spells it, with or without the domain.
static status add_nodefile_host(const struct agent *agent, struct strings *command, const char *host)
{
    static struct strings lines;
    if (lines.count == 0)
        TRY(text_read_lines(getenv("PBS_NODEFILE"), keep_line, &lines));
    int line = 0;
    while (line < lines.count && !host_names_agree(lines.items[line], host))
        line++;
    if (line == lines.count)
        return fail(MPI_ERR_ARG, "%s is not in the job's PBS_NODEFILE; to use it anyway, set remote_shell",
                    host);
    if (agent->hosts == BY_NODEFILE_NAME) {
        words_add(command, "%s", lines.items[line]);
    } else {
        words_add(command, "-n%d", line);
        words_add(command, "--");
    }
    return OK;
}

// Open MPI's setting ends in the name of its own daemon, whose place Dunlin's takes.
status agent_add_launch_agent(const struct agent *agent, struct strings *command)
{
    SCOPED char *text = duplicate_string(settings.launch_agent);
    char *last = strrchr(text, ' ') ? strrchr(text, ' ') : text;
    if (text_is_among(last + (*last == ' '), "[op]rted */[op]rted"))
        *last = '\0';
    if (strstr(text, "orted ") || strstr(text, "prted "))
        return fail(MPI_ERR_ARG, "launch_agent gives options to Open MPI's daemon, which Dunlin's lacks");
    if (agent->has_no_shell)
        return add_users_words(command, text);
    if (*text)
        words_add(command, "%s", text);
    return OK;
}

status agent_begin_command(const struct agent *agent, const struct setup *setup, int first, int count,
                           struct strings *command)
{
    if (agent == &remote_shell)
        return begin_remote_shell(command, setup->users[first], setup->names[first]);
    SCOPED char *program = find_batch_command(agent);
    words_add(command, "%s", program ? program : agent->name);
    words_add_expanded(command, agent->options);
    if (agent->scheduler == SCHEDULER_SLURM && settings.fault_tolerance)
        words_add_all(command, (char *[]){"--kill-on-bad-exit=0", "--no-kill", NULL});
    // Slurm itself sets srun_args to --external-launcher, which would undo the order of the hosts.
    if (agent->scheduler == SCHEDULER_SLURM && strcmp(settings.srun_args, "--external-launcher") != 0)
        TRY(add_users_words(command, settings.srun_args));
    if (agent->hosts == BY_NODEFILE_NAME || agent->hosts == BY_NODEFILE_LINE)
        return add_nodefile_host(agent, command, setup->names[first]);
    SCOPED char *list = words_join(&(struct strings){setup->names + first, count}, ',');
    if (agent->hosts == ALL_AT_ONCE)
        words_add(command, "--ntasks=%d", count);
    words_add(command, "%s%s", agent->hosts == ALL_AT_ONCE ? "--nodelist=" : "", list);
    return OK;
}

// Backslashes quote for both sh and csh.
void agent_add_word(const struct agent *agent, struct strings *command, const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_/.,:@+-";
    SCOPED char *quoted = allocate(2 * strlen(word) + 1);
    char *end = quoted;
    for (; *word; word++) {
        if (!agent->has_no_shell && !strchr(plain, *word))
            *end++ = '\\';
        *end++ = *word;
    }
    words_add(command, "%.*s", (int)(end - quoted), quoted);
}

// srun reads these variables as options. They are meant for the user's own steps, whereas the daemons' step
// takes all that the job has on their hosts, and shares it with the steps of spawned jobs.
static const char of_users_steps[] =
    "SLURM_NTASKS_PER_*=* SLURM_*_PER_TASK=* SRUN_CPUS_PER_TASK=* SLURM_EXACT=* SLURM_EXCLUSIVE=* "
    "SLURM_GPUS*=* SLURM_CPUS_PER_GPU=* SLURM_GPU_BIND=* SLURM_TRES_BIND=* SLURM_BCAST=* SLURM_DEBUG=*";

struct strings agent_environment(const struct agent *agent)
{
    bool is_srun = agent->scheduler == SCHEDULER_SLURM;
    struct strings environment = {0};
    for (char **entry = environ; *entry; entry++)
        if (!is_srun || !text_is_among(*entry, of_users_steps))
            words_add(&environment, "%s", *entry);
    if (is_srun)
        environment_put(&environment, "SLURM_OVERLAP=1");
    return environment;
}
