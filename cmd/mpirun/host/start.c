#include "mpirun/host/start.h"

#include "base/memory.h"
#include "base/settings.h"
#include "boot/protocol.h"
#include "mpirun/host/command.h"
#include "mpirun/host/host.h"
#include "mpirun/host/pmi/pmi.h"
#include "mpirun/host/service.h"
#include "mpirun/host/shared.h"
#include "mpirun/host/strays.h"
#include "mpirun/host/streams.h"
#include "mpirun/plan/loading.h"
#include "mpirun/words.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { FAILED = 1, NOT_EXECUTABLE = 126, NOT_FOUND = 127 }; // as in a shell
enum { FILES_PER_RANK = 3, FILES_BESIDES = 24 };

// What the ranks of one program have in common.
struct program {
    const struct launch_app *app;
    struct strings argv; // with the setting exec_agent first
    char *file;
    struct strings environment;
};

static status check_file_limit(void)
{
    struct rlimit limit;
    int needed = host.rank_count * FILES_PER_RANK + FILES_BESIDES;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < (rlim_t)needed)
        return fail(FAILED, "%d ranks on %s need %d open files, and the hard limit is %d; raise ulimit -n",
                    host.rank_count, host.name, needed, (int)limit.rlim_cur);
    return OK;
}

// A batch system gives the job different GPUs on each host, and tells that host's daemon which.
static void take_mpiruns_variables(struct strings *environment)
{
    if (!host.launch.environment[0])
        return;
    environment_put_all(environment, host.launch.environment);
    for (char **entry = environ; *entry; entry++)
        if (text_is_among(*entry, "*_VISIBLE_DEVICES=* GPU_DEVICE_ORDINAL=* ZE_AFFINITY_MASK=*"))
            environment_put(environment, "%s", *entry);
}

static void build_environment(struct strings *environment, const struct launch_app *app,
                              const char *socket_name)
{
    const struct launch_facts *facts = &host.launch.facts;
    for (char **entry = environ; *entry; entry++)
        if (facts->inherit_environment || environment_is_host_bound(*entry))
            words_add(environment, "%s", *entry);
    take_mpiruns_variables(environment);
    environment_put_all(environment, host.setup.settings);
    environment_put_all(environment, app->environment);
    loading_prepare(environment);
    // Python would hold back what it prints to a pipe, and lose it if the job were ended.
    if (!facts->stdout_is_terminal && !environment_get(environment, "PYTHONUNBUFFERED"))
        environment_put(environment, "PYTHONUNBUFFERED=1");
    environment_put(environment, SOCKET_VARIABLE "=%s", socket_name);
    pmi_prepare_environment(environment);
    SCOPED char *launchers = launchers_describe(environment->items);
    environment_put(environment, LAUNCHERS_VARIABLE "=%s", launchers);
    environment_put(environment, "OMPI_COMM_WORLD_SIZE=%d", facts->rank_count);
    environment_put(environment, "PMI_SIZE=%d", facts->rank_count);
    environment_put(environment, "OMPI_COMM_WORLD_LOCAL_SIZE=%d", host.rank_count);
    environment_put(environment, "MPI_LOCALNRANKS=%d", host.rank_count);
    environment_put(environment, "OMPI_UNIVERSE_SIZE=%d", facts->universe_size);
}

static void name_rank(struct strings *environment, int rank, int local_rank)
{
    environment_put(environment, RANK_VARIABLE "=%d", rank);
    environment_put(environment, "OMPI_COMM_WORLD_RANK=%d", rank);
    environment_put(environment, "PMI_RANK=%d", rank);
    environment_put(environment, "PMI_ID=%d", rank);
    environment_put(environment, "PMIX_RANK=%d", rank);
    environment_put(environment, "OMPI_COMM_WORLD_LOCAL_RANK=%d", local_rank);
    environment_put(environment, "OMPI_COMM_WORLD_NODE_RANK=%d", local_rank);
    environment_put(environment, "MPI_LOCALRANKID=%d", local_rank);
}

static status enter_directory(struct program *program)
{
    const char *directory = program->app->directory, *home = getenv("HOME");
    if (chdir(directory)) {
        status refusal = fail(FAILED, "cannot enter %s on %s: %m", directory, host.name);
        if (program->app->directory_was_given || !home || chdir(home))
            return refusal;
        directory = home;
    }
    environment_put(&program->environment, "PWD=%s", directory);
    return OK;
}

// The search includes the working directory, as with other launchers.
static status find_program(struct program *program)
{
    const char *name = program->argv.items[0];
    const char *path = environment_get(&program->environment, "PATH");
    const char *places[] = {program->app->search_path, path ? path : getenv("PATH"), "/usr/bin:/bin", "."};
    program->file = strchr(name, '/') ? duplicate_string(name) : NULL;
    for (size_t i = 0; !program->file && i < LENGTH(places); i++)
        program->file = find_executable(places[i], name);
    if (!program->file)
        return fail(NOT_FOUND, "cannot start %s on %s: no such program in PATH or in %s", name, host.name,
                    environment_get(&program->environment, "PWD"));
    return OK;
}

static void forget_program(struct program *program)
{
    free(program->file);
    strings_free(&program->argv);
    strings_free(&program->environment);
}

// The agent gets the program's path, since it would not look where mpirun does.
static status put_agent_first(struct program *program)
{
    strings_free(&program->argv);
    if (!words_add_expanded(&program->argv, settings.exec_agent) || program->argv.count == 0)
        return fail(FAILED, "exec_agent is no command: %s", settings.exec_agent);
    strings_add(&program->argv, program->file);
    words_add_all(&program->argv, program->app->argv + 1);
    return find_program(program);
}

static status prepare_program(struct program *program, const struct launch_app *app, const char *socket_name)
{
    forget_program(program);
    *program = (struct program){.app = app};
    build_environment(&program->environment, app, socket_name);
    words_add_all(&program->argv, app->argv);
    TRY(enter_directory(program));
    TRY(find_program(program));
    return *settings.exec_agent ? put_agent_first(program) : OK;
}

static status explain_failed_start(const struct program *program, const struct rank *rank)
{
    int exit_status = errno == ENOENT ? NOT_FOUND : errno == EACCES ? NOT_EXECUTABLE : FAILED;
    const char *cause = describe_errno();
    if (exit_status == NOT_FOUND && access(program->file, F_OK) == 0)
        cause = "the interpreter that it names does not exist";
    return fail(exit_status, "cannot start %s as rank %d on %s: %s", program->file, rank->number, host.name,
                cause);
}

static void check_thread_count(const struct program *program, int local_rank, const struct bindings *bindings)
{
    static bool warned;
    const char *text = environment_get(&program->environment, "OMP_NUM_THREADS");
    long threads = text ? strtol(text, NULL, 10) : 0;
    if (threads <= 1 || warned)
        return;
    int cpus = bindings_cpu_share(bindings, host.rank_count, local_rank);
    warned = threads > cpus;
    if (warned)
        host_report(PACKET_WARNING, WARNING_THREADS,
                    "OMP_NUM_THREADS is %ld, but rank %d on %s has %d CPU%s, so its threads will take turns; "
                    "lower it, or give each rank more cores with fewer ranks or --map-by slot:PE=%ld",
                    threads, host.ranks[local_rank].number, host.name, cpus, cpus == 1 ? "" : "s", threads);
}

static status start_rank(struct program *program, int local_rank, const struct bindings *bindings)
{
    struct rank *rank = &host.ranks[local_rank];
    const struct binding *binding = &bindings->of_rank[local_rank];
    name_rank(&program->environment, rank->number, local_rank);
    SCOPED_STRINGS command = command_keeping_variables(program->argv.items, &program->environment);
    struct recipe recipe = {.program = program->file,
                            .argv = command.items,
                            .environment = program->environment.items,
                            .own_group = true,
                            .cpus = binding->cpus,
                            .cpu_bytes = bindings->set_bytes};
    if (host.launch.facts.report_bindings)
        host_report(PACKET_WARNING, 0, "rank %d on %s: %s", rank->number, host.name, binding->description);
    bool started = streams_open(rank, recipe.streams) && process_start(&rank->process, &recipe);
    status result = started ? OK : explain_failed_start(program, rank);
    streams_hand_over(recipe.streams);
    return result;
}

static status compute_bindings(struct bindings *bindings)
{
    SCOPED char **cpus = NULL;
    if (host.launch.rankfile_cpus[0]) {
        cpus = allocate_zeroed((size_t)host.rank_count, sizeof *cpus);
        for (int i = 0; i < host.rank_count; i++) {
            char *slot = host.launch.rankfile_cpus[host.ranks[i].number];
            cpus[i] = *slot ? slot : NULL;
        }
    }
    status result = bindings_compute(bindings, &host.setup.placement, host.rank_count, cpus);
    return result ? fail(FAILED, "on %s: %s", host.name, status_message(result)) : OK;
}

status start_ranks(int *started)
{
    static struct bindings bindings;
    TRY(check_file_limit());
    TRY(compute_bindings(&bindings));
    const char *socket_name = service_listen();
    // A spawned job shares the cores with its parent.
    bool oversubscribed = bindings.oversubscribed || *host.launch.parent_port;
    host_file_create(oversubscribed);
    pmi_listen(oversubscribed);
    strays_watch();
    for (int i = 0; i < host.rank_count; i++)
        host_file_set_place(i, bindings.of_rank[i].place);

    __attribute__((cleanup(forget_program))) struct program program = {0};
    for (; *started < host.rank_count; ++*started) {
        const struct launch_app *app = &host.launch.apps[host.launch.ranks[host.ranks[*started].number].app];
        if (app != program.app)
            TRY(prepare_program(&program, app, socket_name));
        check_thread_count(&program, *started, &bindings);
        TRY(start_rank(&program, *started, &bindings));
    }
    return OK;
}
