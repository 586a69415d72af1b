#include "mpirun/tree/remote.h"

#include "base/memory.h"
#include "base/text.h"
#include "boot/private_file.h"
#include "mpirun/tree/gate.h"
#include "mpirun/tree/relay.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <wordexp.h>

// A batch system accounts for, and confines, only what its own command starts.
static const struct starter {
    const char *command;
    const char *folder_variable; // for a job whose PATH lacks the command
    bool starts_all, has_no_shell, passes_no_input;
} starters[] = {
    [SCHEDULER_SLURM] =
        {"srun --mpi=none --cpu-bind=none --kill-on-bad-exit --export=ALL --input=all --quiet "
         "--distribution=arbitrary",
         .starts_all = true, .has_no_shell = true},
    [SCHEDULER_PBS] = {.command = "pbs_tmrsh", .has_no_shell = true, .passes_no_input = true},
    [SCHEDULER_LSF] = {.command = "blaunch", .folder_variable = "LSF_BINDIR"},
    [SCHEDULER_GRID_ENGINE] = {.command = "qrsh -inherit -V", .folder_variable = "SGE_BINARY_PATH"},
};

static const struct setup *setup;
static const struct starter *starter;
static struct strings starter_words;
static struct branch *branches;
static int branch_count;
static char *secret_file;

static bool is_installed(const char *command)
{
    SCOPED char *name = format_string("%.*s", (int)strcspn(command, " "), command);
    SCOPED char *file = find_executable(getenv("PATH"), name);
    return file || (strchr(name, '/') && access(name, X_OK) == 0);
}

// NULL if it is not installed.
static char *find_starter(const struct starter *own)
{
    SCOPED char *name = format_string("%.*s", (int)strcspn(own->command, " "), own->command);
    if (is_installed(name))
        return duplicate_string(name);
    const char *folder = own->folder_variable ? getenv(own->folder_variable) : NULL;
    return folder ? find_executable(folder, name) : NULL;
}

// The remote shell serves if the user has named one, or the batch system's command is not installed.
static const struct starter *choose_starter(const struct setup *job_setup)
{
    if (job_setup->scheduler <= 0 || job_setup->scheduler >= (int)LENGTH(starters) ||
        setting_find("remote_shell")->source)
        return starters;
    const struct starter *own = &starters[job_setup->scheduler];
    SCOPED char *program = find_starter(own);
    return program ? own : starters;
}

int remote_fanout(const struct setup *job_setup)
{
    return settings.launch_flat || choose_starter(job_setup)->command ? job_setup->host_count
                                                                      : (int)settings.launch_fanout;
}

// ---- Waiting

static void lose_if_awaited(struct branch *branch, const char *why)
{
    if (branch_is_awaited(branch))
        branch_lose(branch, "cannot start the daemon on %s: %s", setup->names[branch->first], why);
}

static void lose_awaited(const char *why)
{
    for (int i = 0; i < branch_count; i++)
        lose_if_awaited(&branches[i], why);
}

void remote_tidy(void)
{
    if (tree_is_growing())
        return;
    gate_close();
    if (secret_file)
        unlink(secret_file);
}

static void on_relay(int host, int socket)
{
    struct branch *branch = branches;
    while (branch < branches + branch_count && branch->first != host)
        branch++;
    if (branch < branches + branch_count && branch_is_awaited(branch)) {
        link_attach(&branch->link, socket);
        link_watch_silence(&branch->link);
    } else {
        close(socket);
    }
    remote_tidy();
}

void remote_command_ended(struct branch *branch, int wait_status)
{
    SCOPED char *why = format_string("%s %s", starter_words.items[0], describe_end(wait_status));
    if (starter->starts_all)
        lose_awaited(why);
    else
        lose_if_awaited(branch, why);
}

static void name_late_host(UNUSED struct trigger *trigger)
{
    for (const struct branch *branch = branches; branch < branches + branch_count; branch++) {
        if (branch_is_awaited(branch)) {
            SCOPED char *text = format_string("still waiting for %s to start the daemon on %s",
                                              starter_words.items[0], setup->names[branch->first]);
            branch_warn(branch, text);
            return;
        }
    }
}

static void time_out(UNUSED struct trigger *trigger)
{
    SCOPED char *why = format_string("it has not connected within %d s (the setting launch_timeout)",
                                     (int)settings.launch_timeout);
    lose_awaited(why);
}

// ---- Commands

static status add_starter_words(const char *text)
{
    wordexp_t split;
    if (wordexp(text, &split, WRDE_NOCMD))
        return fail(MPI_ERR_ARG, "cannot split the remote shell's words, %s; check their quotes", text);
    words_add_all(&starter_words, split.we_wordv);
    wordfree(&split);
    return OK;
}

// Open MPI lists alternatives, as in "rsh : ssh", and takes the first that is installed.
static status split_remote_shell(void)
{
    SCOPED char *list = duplicate_string(settings.remote_shell);
    char *choice = list;
    for (char *end; (end = strstr(choice, " : ")); choice = end + strlen(" : ")) {
        *end = '\0';
        if (is_installed(choice))
            break;
    }
    TRY(add_starter_words(choice));
    if (starter_words.count == 0)
        return fail(MPI_ERR_ARG, "the setting remote_shell is empty");
    if (strcmp(basename(starter_words.items[0]), "ssh") == 0)
        words_add(&starter_words, "-x");
    return add_starter_words(settings.remote_shell_args);
}

// For sh and csh alike.
static void add_quoted(struct strings *command, const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_/.,:@+-";
    SCOPED char *quoted = allocate(2 * strlen(word) + 1);
    char *end = quoted;
    for (; *word; word++) {
        if (!starter->has_no_shell && !strchr(plain, *word))
            *end++ = '\\';
        *end++ = *word;
    }
    words_add(command, "%.*s", (int)(end - quoted), quoted);
}

// In this distribution the tasks take the hosts in the order given.
static void name_all_hosts(struct strings *command)
{
    struct strings names = {.items = setup->names + branches->first, .count = branch_count};
    SCOPED char *list = words_join(&names, ',', NULL);
    words_add(command, "--nodes=%d", branch_count);
    words_add(command, "--ntasks=%d", branch_count);
    words_add(command, "--nodelist=%s", list);
}

static void build_command(struct strings *command, int host)
{
    words_add_all(command, starter_words.items);
    if (*setup->users[host] && !starter->command)
        words_add_all(command, (char *[]){"-l", setup->users[host], NULL});
    if (starter->starts_all)
        name_all_hosts(command);
    else
        words_add(command, "%s", setup->names[host]);
    SCOPED char *program = format_string("%s/bin/mpirun", setup->prefix);
    add_quoted(command, program);
    relay_add_arguments(command, host, starter->starts_all);
    if (secret_file)
        add_quoted(command, secret_file);
}

// The daemons' step takes all that the job has on their hosts, and shares it with the steps of spawned jobs.
static void build_environment(struct strings *environment)
{
    static const char of_tasks[] = "SLURM_NTASKS_PER_*=* SLURM_*_PER_TASK=* SRUN_CPUS_PER_TASK=*";
    for (char **entry = environ; *entry; entry++)
        if (!starter->starts_all || !text_is_among(*entry, of_tasks))
            words_add(environment, "%s", *entry);
    if (starter->starts_all)
        environment_put_all(environment, (char *[]){"SLURM_OVERLAP=1", "SLURM_WHOLE=1", NULL});
}

// The secret goes to the command's input, which nobody else can see. What a login prints is dropped.
static bool run_with_secret(struct process *process, char *const *command, char *const *environment)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return false;
    dprintf(ends[1], "%s\n", relay_secret_text());
    close(ends[1]);
    struct recipe recipe = {.program = command[0],
                            .argv = command,
                            .environment = environment,
                            .streams = {ends[0], null_device(), STDERR_FILENO},
                            .own_group = starter->command != NULL};
    bool started = process_start(process, &recipe);
    close(ends[0]);
    return started;
}

static status start_relay(struct branch *branch, char *const *environment)
{
    SCOPED_STRINGS command = {0};
    build_command(&command, branch->first);
    if (setup->verbose) {
        SCOPED char *words = words_join(&command, ' ', NULL), *text = format_string("running %s", words);
        branch_warn(branch, text);
    }
    if (!run_with_secret(&branch->process, command.items, environment))
        return fail(MPI_ERR_OTHER, "cannot run %s: %s", command.items[0], describe_errno());
    return OK;
}

static status write_secret_file(void)
{
    SCOPED char *name = format_string("launch-%s-%d", setup->names[0], getpid());
    secret_file = private_file_path(name);
    if (!private_file_write(secret_file, relay_secret_text()))
        return fail(MPI_ERR_IO, "cannot write %s: %m; set meeting_folder to a folder that all hosts share",
                    secret_file);
    return OK;
}

static status split_starter(void)
{
    SCOPED char *program = find_starter(starter);
    words_add(&starter_words, "%s", program);
    return add_starter_words(starter->command + strcspn(starter->command, " "));
}

static status start_relays(void)
{
    TRY(starter->command ? split_starter() : split_remote_shell());
    TRY(gate_open(branch_count, on_relay, lose_awaited));
    if (starter->passes_no_input)
        TRY(write_secret_file());
    SCOPED_STRINGS environment = {0};
    build_environment(&environment);
    for (int i = 0; i < (starter->starts_all ? 1 : branch_count); i++)
        TRY(start_relay(&branches[i], environment.items));
    return OK;
}

void remote_launch(const struct setup *job_setup, struct branch *first, int count)
{
    static struct trigger patience = {.run = name_late_host}, deadline = {.run = time_out};
    setup = job_setup;
    starter = choose_starter(setup);
    branches = first;
    branch_count = count;
    status result = start_relays();
    if (result)
        lose_awaited(status_message(result));
    trigger_after(&patience, (double)settings.silence_timeout);
    trigger_after(&deadline, (double)settings.launch_timeout);
}
