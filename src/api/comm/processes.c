// Dynamic processes: spawning, ports and published names.
#include "api/comm/processes.h"

#include "api/calls.h"
#include "api/comm/checks.h"
#include "api/comm/communicators.h"
#include "base/settings.h"
#include "base/text.h"
#include "dynamic/launcher.h"
#include "dynamic/port.h"
#include "dynamic/spawn.h"

#include <stdlib.h>

struct comm *parent_comm;

static status check_root(const struct comm *comm, int root)
{
    TRY(check_intracomm(comm));
    status result = check_member("the root", root, comm->size);
    return result ? fail(MPI_ERR_ROOT, "%s", status_message(result)) : OK;
}

// ---- Spawning

static status check_spawn(struct spawn *spawn)
{
    int total = 0;
    TRY(check_list(spawn->commands, spawn->count, "commands"));
    TRY(check_list(spawn->sizes, spawn->count, "process counts"));
    for (int i = 0; i < spawn->count; i++) {
        if (!spawn->commands[i])
            return fail(MPI_ERR_ARG, "command %d is NULL", i);
        if (spawn->sizes[i] < 0 || __builtin_add_overflow(total, spawn->sizes[i], &total))
            return fail(MPI_ERR_ARG, "cannot start %d processes of %s", spawn->sizes[i], spawn->commands[i]);
    }
    spawn->total = total;
    return total > 0 ? OK : fail(MPI_ERR_ARG, "the call asks for no process at all");
}

status api_comm_spawn_multiple(int count, char **array_of_commands, char ***array_of_argv,
                               const int *array_of_maxprocs, struct info **array_of_info, int root,
                               struct comm *comm, struct comm **intercomm,
                               struct spawn_codes array_of_errcodes)
{
    struct spawn spawn = {
        count, (const char *const *)array_of_commands, array_of_argv, array_of_maxprocs, array_of_info, 0};
    TRY(check_root(comm, root));
    status result = spawn_job(&spawn, comm->rank == root ? check_spawn(&spawn) : OK, root, comm, intercomm);
    for (int i = 0; array_of_errcodes.at && i < spawn.total; i++)
        array_of_errcodes.at[i] = result ? array_of_errcodes.failure : MPI_SUCCESS;
    comm_for_program(*intercomm, comm);
    return result;
}

status api_comm_spawn(const char *command, char **argv, int maxprocs, struct info *info, int root,
                      struct comm *comm, struct comm **intercomm, struct spawn_codes array_of_errcodes)
{
    return api_comm_spawn_multiple(1, (char **)&command, &argv, &maxprocs, &info, root, comm, intercomm,
                                   array_of_errcodes);
}

status connect_to_parent(void)
{
    TRY(spawn_connect_to_parent(&parent_comm));
    return comm_for_program(parent_comm, &comm_world) ? api_comm_set_name(parent_comm, "MPI_COMM_PARENT")
                                                      : OK;
}

status api_comm_get_parent(struct comm **parent)
{
    *parent = parent_comm;
    return OK;
}

// ---- Ports

status api_open_port(UNUSED struct info *info, char *port_name)
{
    return port_open(port_name);
}

status api_close_port(const char *port_name)
{
    return port_close(port_name);
}

status api_comm_accept(const char *port_name, UNUSED struct info *info, int root, struct comm *comm,
                       struct comm **newcomm)
{
    TRY(check_root(comm, root));
    TRY(port_accept(port_name, 0, root, comm, newcomm));
    comm_for_program(*newcomm, comm);
    return OK;
}

// Scripts that were written for MPICH set its variable.
static int64_t default_timeout(void)
{
    const char *for_mpich = getenv("MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT");
    int seconds = 0;
    return for_mpich && text_to_int(for_mpich, 0, INT32_MAX, &seconds) ? seconds : settings.connect_timeout;
}

status api_comm_connect(const char *port_name, struct info *info, int root, struct comm *comm,
                        struct comm **newcomm)
{
    TRY(check_root(comm, root));
    int64_t seconds = smaller(info_get_number(info, "timeout", default_timeout()), INT32_MAX);
    TRY(port_connect(port_name, seconds, root, comm, newcomm));
    comm_for_program(*newcomm, comm);
    return OK;
}

status api_comm_join(int fd, struct comm **intercomm)
{
    TRY(port_join(fd, intercomm));
    comm_for_program(*intercomm, &comm_self);
    return OK;
}

// ---- Published names

status api_publish_name(const char *service_name, UNUSED struct info *info, const char *port_name)
{
    return launcher_request((const char *[]){"publish", service_name, port_name, NULL}, MPI_ERR_SERVICE,
                            NULL);
}

status api_unpublish_name(const char *service_name, UNUSED struct info *info, const char *port_name)
{
    return launcher_request((const char *[]){"unpublish", service_name, port_name, NULL}, MPI_ERR_SERVICE,
                            NULL);
}

status api_lookup_name(const char *service_name, UNUSED struct info *info, char *port_name)
{
    return launcher_request((const char *[]){"lookup", service_name, "", NULL}, MPI_ERR_NAME, port_name);
}
