#include "dunlin/doctor/trial.h"

#include "base/clock.h"
#include "base/install.h"
#include "base/memory.h"
#include "mpirun/tree/gate.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIDE_BY_SIDE_MAX = 32, SECONDS_FOR_WORK = 20 };

static struct strings environment;
static const char *remote_prefix;
static char *directory;
static int side_by_side = SIDE_BY_SIDE_MAX;
static sigset_t child_signal;

status trials_prepare(const struct plan *plan)
{
    words_add_all(&environment, environ);
    environment_put_all(&environment, plan->apps[0].environment);
    SCOPED_STRINGS resolved = settings_export();
    environment_put_all(&environment, resolved.items);
    environment_put(&environment, "SSH_ASKPASS_REQUIRE=never");
    directory = plan->apps[0].directory;
    remote_prefix = plan->options.prefix ? plan->options.prefix : install_prefix();

    // Each mpirun listens on a port, and a rank on this host may take one from the same range.
    struct switchboard_options ports = {0};
    TRY(gate_choose_ports(&ports));
    if (ports.first_port && ports.port_count)
        side_by_side = (int)smaller(side_by_side, larger(ports.port_count - 1, 1));

    process_take_charge();
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    return OK;
}

char *trial_name(const struct trial *trial)
{
    const char *first = trial->hosts[0]->host->name;
    if (trial->host_count > 2)
        return format_string("%d hosts together", trial->host_count);
    return trial->host_count == 2 ? format_string("%s - %s", first, trial->hosts[1]->host->name)
                                  : duplicate_string(first);
}

void trial_reset(struct trial *trial)
{
    json_decref(trial->records);
    trial->records = NULL;
    strings_free(&trial->errors);
    trial->stage = TRIAL_WAITING;
}

// ---- One trial

static void build_command(struct strings *command, const struct trial *trial)
{
    words_add(command, "%s/bin/mpirun", install_prefix());
    words_add(command, "--prefix=%s", remote_prefix);
    words_add(command, "--timeout=%d",
              (int)(settings.launch_timeout + 2 * settings.silence_timeout) + SECONDS_FOR_WORK);
    words_add_all(command,
                  (char *[]){"--map-by=slot", "--rank-by=slot", "--bind-to=none", "--stdin=none", NULL});
    if (!trial->as_tree)
        words_add_all(command, (char *[]){"--mca", "launch_flat", "1", NULL});
    if (trial->options)
        words_add_all(command, (char *const *)trial->options);
    for (int i = 0; i < trial->host_count; i++) {
        SCOPED char *host = plan_host_format(trial->hosts[i]->host, trial->ranks_each);
        words_add(command, "--host=%s", host);
    }
    // The prefix may differ from host to host.
    words_add(command, "--path=%s/lib/dunlin:%s/lib/dunlin", remote_prefix, install_prefix());
    words_add_all(command, (char *[]){"dunlin-probe", (char *)trial->task, directory, NULL});
}

static struct strings take_lines(int file)
{
    size_t bytes = (size_t)larger(lseek(file, 0, SEEK_END), 0);
    SCOPED char *text = allocate_zeroed(bytes + 1, 1);
    if (pread(file, text, bytes, 0) < 0)
        die("cannot read what mpirun printed: %m");
    close(file);
    return text_split(text, "\n");
}

static void enter_stage(struct trial *trial, int stage)
{
    trial->stage = stage;
    for (int i = 0; i < trial->host_count; i++)
        trial->hosts[i]->busy = stage == TRIAL_RUNNING;
}

static void on_end(struct process *process, int wait_status)
{
    struct trial *trial = container_of(process, struct trial, process);
    trial->succeeded = wait_status == 0;
    trial->errors = take_lines(trial->error_file);
    if (!trial->succeeded && trial->errors.count == 0)
        words_add(&trial->errors, "mpirun %s", describe_end(wait_status));
    SCOPED_STRINGS lines = take_lines(trial->output_file);
    trial->records = json_array();
    for (int i = 0; i < lines.count; i++)
        json_array_append_new(trial->records, json_loads(lines.items[i], 0, NULL)); // other text adds nothing
    enter_stage(trial, TRIAL_OVER);
}

// With no terminal, ssh fails where it would ask for a password, and so says which hosts want one.
static void start(struct trial *trial)
{
    SCOPED_STRINGS command = {0};
    build_command(&command, trial);
    trial->output_file = memfd_create("output", MFD_CLOEXEC);
    trial->error_file = memfd_create("errors", MFD_CLOEXEC);
    trial->process.ended = on_end;
    struct recipe recipe = {.program = command.items[0],
                            .argv = command.items,
                            .environment = environment.items,
                            .streams = {null_device(), trial->output_file, trial->error_file},
                            .own_session = true};
    if (trial->output_file < 0 || trial->error_file < 0 || !process_start(&trial->process, &recipe))
        die("cannot run %s: %s", command.items[0], describe_errno());
    enter_stage(trial, TRIAL_RUNNING);
}

// ---- Many

static int count_in_stage(const struct trial *trials, int count, unsigned stage)
{
    int found = 0;
    for (int i = 0; i < count; i++)
        found += trials[i].stage == stage;
    return found;
}

static bool can_start(const struct trial *trial)
{
    for (int i = 0; i < trial->host_count; i++)
        if (trial->hosts[i]->busy)
            return false;
    return trial->stage == TRIAL_WAITING;
}

static void start_more(struct trial *trials, int count)
{
    int running = count_in_stage(trials, count, TRIAL_RUNNING);
    for (int i = 0; i < count && running < side_by_side; i++) {
        if (can_start(&trials[i])) {
            start(&trials[i]);
            running++;
        }
    }
}

// A terminal gets one line that changes, and a log a new line now and then.
static void show_progress(const struct trial *trials, int count, const char *activity)
{
    static const char *last_activity;
    static int64_t next_line;
    bool on_terminal = isatty(STDERR_FILENO);
    if (!on_terminal && activity == last_activity && clock_now() < next_line)
        return;
    last_activity = activity;
    next_line = clock_now() + 5 * SECOND;
    const struct trial *awaited = trials;
    while (awaited->stage != TRIAL_RUNNING)
        awaited++;
    SCOPED char *name = trial_name(awaited);
    fprintf(stderr, "%s: %d of %d done, waiting for %.32s%s", activity,
            count_in_stage(trials, count, TRIAL_OVER), count, name, on_terminal ? "\033[K\r" : "\n");
}

void trials_run(struct trial *trials, int count, const char *activity)
{
    fflush(stdout);
    while (count_in_stage(trials, count, TRIAL_OVER) < count) {
        start_more(trials, count);
        show_progress(trials, count, activity);
        sigtimedwait(&child_signal, NULL, &(struct timespec){.tv_sec = 1});
        process_reap();
    }
    if (isatty(STDERR_FILENO))
        fputs("\033[K", stderr);
}
