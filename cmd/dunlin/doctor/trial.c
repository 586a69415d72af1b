#include "dunlin/doctor/trial.h"

#include "base/clock.h"
#include "base/install.h"
#include "base/memory.h"
#include "mpirun/tree/wireup.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { SIDE_BY_SIDE_MAX = 32, SECONDS_FOR_WORK = 20 };

static struct strings environment;
static const char *remote_prefix;
static char *directory;
static int side_by_side = SIDE_BY_SIDE_MAX;
static int child_signals; // a descriptor

status trials_prepare(const struct launch_plan *plan)
{
    words_add_all(&environment, environ);
    environment_put_all(&environment, plan->apps[0].environment);
    SCOPED_STRINGS resolved = settings_export();
    environment_put_all(&environment, resolved.items);
    environment_put(&environment, "SSH_ASKPASS_REQUIRE=never");
    directory = plan->apps[0].directory;
    remote_prefix = plan->options.prefix ? plan->options.prefix : install_prefix();

    // Each mpirun listens on a port, and a rank on this host may take one from the same range.
    struct connection_manager_options ports = {0};
    TRY(wireup_choose_ports(&ports));
    if (ports.first_port && ports.port_count)
        side_by_side = (int)smaller(side_by_side, larger(ports.port_count - 1, 1));

    process_take_charge();
    signal(SIGCHLD, SIG_DFL);
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    child_signals = signalfd(-1, &child_signal, SFD_NONBLOCK | SFD_CLOEXEC);
    return child_signals < 0 ? fail(MPI_ERR_OTHER, "cannot watch test jobs: %s", describe_errno()) : OK;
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
    words_add_all(command, (char *[]){"--subjob", "--bind-to=none", "--stdin=none", NULL});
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
    trial->errors = capture_close(&trial->error_output);
    if (!trial->succeeded && trial->errors.count == 0)
        words_add(&trial->errors, "mpirun %s", describe_end(wait_status));
    SCOPED_STRINGS lines = capture_close(&trial->output);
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
    int output = capture_open(&trial->output), error_output = capture_open(&trial->error_output);
    trial->process.ended = on_end;
    struct recipe recipe = {.program = command.items[0],
                            .argv = command.items,
                            .environment = environment.items,
                            .streams = {null_device(), output, error_output},
                            .own_session = true};
    if (!process_start(&trial->process, &recipe))
        die("cannot run %s: %s", command.items[0], describe_errno());
    close(output);
    close(error_output);
    enter_stage(trial, TRIAL_RUNNING);
}

// ---- Running many trials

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

// Returns when a trial has printed or ended, or after a second.
static void await_output(struct trial *trials, int count)
{
    struct pollfd watched[1 + 2 * SIDE_BY_SIDE_MAX] = {{.fd = child_signals, .events = POLLIN}};
    struct capture *captures[LENGTH(watched)];
    nfds_t used = 1;
    for (struct trial *trial = trials; trial < trials + count; trial++) {
        if (trial->stage == TRIAL_RUNNING) {
            captures[used++] = &trial->output;
            captures[used++] = &trial->error_output;
        }
    }
    for (nfds_t i = 1; i < used; i++)
        watched[i] = (struct pollfd){.fd = captures[i]->pipe, .events = POLLIN};
    poll(watched, used, 1000);
    struct signalfd_siginfo ended;
    (void)!read(child_signals, &ended, sizeof ended);
    for (nfds_t i = 1; i < used; i++)
        if (watched[i].revents)
            capture_read(captures[i]);
}

void trials_run(struct trial *trials, int count, const char *activity)
{
    fflush(stdout);
    while (count_in_stage(trials, count, TRIAL_OVER) < count) {
        start_more(trials, count);
        show_progress(trials, count, activity);
        await_output(trials, count);
        process_reap();
    }
    if (isatty(STDERR_FILENO))
        fputs("\033[K", stderr);
}
