// The calls that ask something of the launcher: starting jobs, and published names.
#include "api/calls.h"
#include "api/comm/checks.h"
#include "api/comm/communicators.h"
#include "api/comm/ports.h"
#include "api/strings.h"
#include "base/memory.h"
#include "base/text.h"
#include "boot/dynamic.h"
#include "coll/coll.h"
#include "comm/hints.h"

static bool is_answered(void *subject)
{
    return ((const struct boot_answer *)subject)->done;
}

static void describe(UNUSED void *subject, FILE *out)
{
    fputs("for the launcher's answer", out);
}

static status await(struct boot_answer *answer)
{
    TRY(engine_start()); // a singleton has only now got a launcher to listen to
    engine_wait(
        &(struct wait){.is_over = is_answered, .describe = describe, .subject = answer, .external = true});
    return answer->error;
}

status api_publish_name(const char *service_name, UNUSED struct info *info, const char *port_name)
{
    struct boot_answer answer = {0};
    boot_publish_begin(service_name, port_name, &answer);
    return await(&answer);
}

status api_unpublish_name(const char *service_name, UNUSED struct info *info, const char *port_name)
{
    struct boot_answer answer = {0};
    boot_unpublish_begin(service_name, port_name, &answer);
    return await(&answer);
}

status api_lookup_name(const char *service_name, UNUSED struct info *info, char *port_name)
{
    struct boot_answer answer = {0};
    boot_lookup_begin(service_name, &answer);
    TRY(await(&answer));
    give_string(answer.text, port_name, MPI_MAX_PORT_NAME);
    return OK;
}

// ---- Spawning

static void pass_on(const struct info *info, const char *key, const char *variable,
                    struct strings *environment)
{
    if (info_get(info, key))
        strings_add(environment, format_string("%s=%s", variable, info_get(info, key)));
}

static struct strings environment_from(const struct info *info)
{
    const char *lines = info_get(info, "env");
    struct strings environment = text_split(lines ? lines : "", "\n");
    pass_on(info, "mpi_initial_errhandler", "DUNLIN_INITIAL_ERRHANDLER", &environment);
    pass_on(info, MEMORY_KINDS_KEY, "DUNLIN_MEMORY_ALLOC_KINDS", &environment);
    return environment;
}

static const char *either_hint(const struct info *info, const char *key, const char *other_key)
{
    return info_get(info, info_get(info, key) ? key : other_key);
}

// The arguments that count only at the root.
struct spawn {
    int count;
    const char *const *commands;
    char **const *arguments; // or NULL
    const int *sizes;
    struct info *const *hints;
};

static status check_spawn(const struct spawn *spawn, int *total)
{
    TRY(check_list(spawn->commands, spawn->count, "commands"));
    TRY(check_list(spawn->sizes, spawn->count, "process counts"));
    for (int i = 0; i < spawn->count; i++) {
        if (!spawn->commands[i])
            return fail(MPI_ERR_ARG, "command %d is NULL", i);
        if (spawn->sizes[i] < 0 || __builtin_add_overflow(*total, spawn->sizes[i], total)) {
            *total = 0;
            return fail(MPI_ERR_ARG, "cannot start %d processes of %s", spawn->sizes[i], spawn->commands[i]);
        }
    }
    return *total > 0 ? OK : fail(MPI_ERR_ARG, "the call asks for no process at all");
}

static status launch(const struct spawn *spawn, const char *port_name)
{
    SCOPED struct spawned_program *programs = allocate_zeroed((size_t)spawn->count, sizeof *programs);
    SCOPED struct strings *environments = allocate_zeroed((size_t)spawn->count, sizeof *environments);
    for (int i = 0; i < spawn->count; i++) {
        const struct info *info = spawn->hints ? spawn->hints[i] : NULL;
        environments[i] = environment_from(info);
        programs[i] = (struct spawned_program){.command = spawn->commands[i],
                                               .arguments = spawn->arguments ? spawn->arguments[i] : NULL,
                                               .count = spawn->sizes[i],
                                               .directory = info_get(info, "wdir"),
                                               .hosts = either_hint(info, "host", "add-host"),
                                               .hostfile = either_hint(info, "hostfile", "add-hostfile"),
                                               .path = info_get(info, "path"),
                                               .environment = environments[i].items};
    }
    struct boot_answer answer = {0};
    boot_spawn_begin(programs, spawn->count, port_name, &answer);
    status result = await(&answer);
    for (int i = 0; i < spawn->count; i++)
        strings_free(&environments[i]);
    return result;
}

static status start_children(const struct spawn *spawn, int *total, char *port_name)
{
    TRY(check_spawn(spawn, total));
    TRY(api_open_port(NULL, port_name));
    return launch(spawn, port_name);
}

static status spawn_job(const struct spawn *spawn, int root, struct comm *comm, struct comm **intercomm,
                        struct spawn_codes codes)
{
    TRY(check_root_of(comm, root));
    char port_name[MPI_MAX_PORT_NAME] = "";
    int total = 0;
    *intercomm = NULL;
    status result = comm->rank == root ? start_children(spawn, &total, port_name) : OK;
    result = accept_on_port(port_name, result, root, comm, intercomm);
    if (*port_name)
        api_close_port(port_name);
    TRY(coll_bcast(&total, sizeof total, root, comm));
    for (int i = 0; codes.at && i < total; i++)
        codes.at[i] = result ? codes.failure : MPI_SUCCESS;
    return result;
}

status api_comm_spawn(const char *command, char **argv, int maxprocs, struct info *info, int root,
                      struct comm *comm, struct comm **intercomm, struct spawn_codes array_of_errcodes)
{
    return spawn_job(&(struct spawn){1, &command, &argv, &maxprocs, &info}, root, comm, intercomm,
                     array_of_errcodes);
}

status api_comm_spawn_multiple(int count, char **array_of_commands, char ***array_of_argv,
                               const int *array_of_maxprocs, struct info **array_of_info, int root,
                               struct comm *comm, struct comm **intercomm,
                               struct spawn_codes array_of_errcodes)
{
    struct spawn spawn = {count, (const char *const *)array_of_commands, array_of_argv, array_of_maxprocs,
                          array_of_info};
    return spawn_job(&spawn, root, comm, intercomm, array_of_errcodes);
}
