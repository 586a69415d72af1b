#include "mpirun/job/job.h"

#include "base/install.h"
#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/job/ending.h"
#include "mpirun/job/input.h"
#include "mpirun/job/output.h"
#include "mpirun/job/rank_files.h"
#include "mpirun/job/root.h"
#include "mpirun/job/spawn.h"
#include "mpirun/tree/merge.h"
#include "mpirun/tree/receipts.h"
#include "mpirun/tree/tree.h"
#include "mpirun/words.h"

#include <sodium/randombytes.h>
#include <string.h>
#include <unistd.h>

static struct launch_plan *plan;
static struct setup setup;

// The tree numbers only the hosts that get a daemon, and mpirun's own comes first.
static struct plan_host **hosts;
static int *number_of_host; // by its place in the plan

// Slurm gives the key to a Slingshot network (the VNI) only to a step, so there srun starts our own host too.
static bool needs_step_everywhere(void)
{
    return plan->scheduler == SCHEDULER_SLURM && plan->host_count > 1 &&
           access("/sys/class/cxi/cxi0", F_OK) == 0;
}

static void choose_hosts(void)
{
    static struct strings names, users;
    for (int i = 0; i < plan->host_count; i++)
        if (plan->hosts[i].is_local && needs_step_everywhere())
            plan->hosts[i].is_local = false;
    hosts = allocate_zeroed((size_t)plan->host_count, sizeof(struct plan_host *));
    number_of_host = allocate_zeroed((size_t)plan->host_count, sizeof *number_of_host);
    for (int local = 1; local >= 0; local--) {
        for (int i = 0; i < plan->host_count; i++) {
            struct plan_host *host = &plan->hosts[i];
            if (host->is_local != local || (!plan->needs_shapes && host->rank_count == 0))
                continue;
            number_of_host[i] = names.count;
            hosts[names.count] = host;
            words_add(&names, "%s", host->name);
            words_add(&users, "%s", host->user ? host->user : "");
        }
    }
    setup = (struct setup){.host_count = names.count,
                           .names = names.items,
                           .users = users.items,
                           .settings = settings_export().items,
                           .prefix = plan->options.prefix ? plan->options.prefix : (char *)install_prefix(),
                           .placement = plan->placement,
                           .inherited = inherited,
                           .scheduler = plan->scheduler,
                           .verbose = plan->options.verbose,
                           .measure = plan->needs_shapes,
                           .first_local = hosts[0]->is_local};
}

// A rank cannot read a terminal itself, since it is not in the foreground.
static bool stdin_is_inherited(void)
{
    int reader = plan->options.stdin_rank;
    return reader >= 0 && reader < plan->rank_count && plan->hosts[plan->ranks[reader].host].is_local &&
           !isatty(STDIN_FILENO);
}

static void start_input(void)
{
    int reader = plan->options.stdin_rank;
    if (reader == STDIN_TO_ALL)
        input_start(ALL_HOSTS, plan->rank_count);
    else if (reader >= 0 && reader < plan->rank_count && !stdin_is_inherited())
        input_start(number_of_host[plan->ranks[reader].host], 1);
}

static struct launch_facts launch_facts(void)
{
    const struct launch_options *options = &plan->options;
    return (struct launch_facts){
        .rank_count = plan->rank_count,
        .app_count = plan->app_count,
        .universe_size = plan->universe_size,
        .stdin_rank = options->stdin_rank,
        .stdin_is_inherited = stdin_is_inherited(),
        .stdout_is_terminal = isatty(STDOUT_FILENO) && !options->output_filename && !options->stdout_pattern,
        .stderr_is_terminal = isatty(STDERR_FILENO) && !options->output_filename && !options->stderr_pattern,
        .terminal_size = output_terminal_size(),
        .merge_stderr = options->merge_stderr,
        .report_bindings = options->report_bindings,
        .inherit_environment = options->inherit_environment};
}

static void send_launch(void)
{
    SCOPED struct launch_app *apps = allocate_zeroed((size_t)plan->app_count, sizeof *apps);
    for (int i = 0; i < plan->app_count; i++) {
        const struct plan_app *app = &plan->apps[i];
        apps[i] = (struct launch_app){app->argv, app->environment, app->directory,
                                      app->search_path ? app->search_path : "", app->directory_was_given};
    }
    SCOPED struct launch_rank *ranks = allocate_zeroed((size_t)plan->rank_count, sizeof *ranks);
    SCOPED char **cpus = allocate_zeroed((size_t)plan->rank_count + 1, sizeof *cpus);
    bool pinned = false;
    for (int i = 0; i < plan->rank_count; i++) {
        ranks[i] = (struct launch_rank){number_of_host[plan->ranks[i].host], plan->ranks[i].app};
        cpus[i] = plan->ranks[i].cpus ? plan->ranks[i].cpus : "";
        pinned |= plan->ranks[i].cpus != NULL;
    }
    // The daemon of this host has inherited the environment.
    SCOPED_STRINGS environment = {0};
    if (plan->options.inherit_environment && setup.host_count > setup.first_local)
        for (char **entry = environ; *entry; entry++)
            if (!environment_is_host_bound(*entry))
                words_add(&environment, "%s", *entry);

    char *none[] = {NULL};
    struct launch launch = {.facts = launch_facts(),
                            .apps = apps,
                            .ranks = ranks,
                            .rankfile_cpus = pinned ? cpus : none,
                            .environment = environment.count ? environment.items : none};
    root_launch(&launch, setup.host_count);
}

static status map_ranks(void)
{
    TRY(plan_map(plan));
    if (plan->options.display_map) {
        plan_print_map(plan, stdout);
        fflush(stdout);
    }
    return OK;
}

static status launch(void)
{
    if (plan->needs_shapes)
        TRY(map_ranks());
    TRY(rank_files_create(plan));
    send_launch();
    start_input();
    return OK;
}

static void try_launch(void)
{
    status result = ending_has_begun() ? OK : launch();
    if (result)
        ending_fail(1, "%s", status_message(result));
}

static bool take_shape(const struct tree_packet *packet)
{
    static int measured;
    if (packet->kind != PACKET_SHAPE || !plan->needs_shapes || packet->bytes != sizeof(struct host_shape))
        return false;
    memcpy(&hosts[packet->host]->shape, packet->data, packet->bytes);
    if (++measured == setup.host_count)
        try_launch();
    return true;
}

static void take_packet(const struct tree_packet *packet)
{
    if (receipts_admit(packet) && !take_shape(packet))
        root_take(packet);
}

void job_run(struct launch_plan *job_plan)
{
    plan = job_plan;
    if (!plan->needs_shapes) {
        die_on_error(map_ranks());
        if (plan->options.dry_run)
            _exit(0);
    }
    choose_hosts();
    randombytes_buf(launch_token, sizeof launch_token);
    randombytes_buf(setup.secret, sizeof setup.secret);

    loop_hold_signals();
    if (setup.first_local)
        tree_fork_daemon(NOT_ADOPTING);
    root_start(&setup, plan);
    spawn_inherit(plan);
    for (int host = 0; host < setup.host_count; host++)
        ending_await_host(host);
    merge_init(0, setup.host_count, take_packet);
    tree_launch_all(&setup, merge_pass_up);
    if (!plan->needs_shapes)
        try_launch();
    loop_run();
}
