// What MPI_INFO_ENV says of this process.
#include "api/calls.h"
#include "api/env/init.h"
#include "base/settings.h"
#include "comm/hints.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

// The command line comes from /proc, since programs may give MPI_Init no arguments.
static void describe_command(struct info *info)
{
    char line[MPI_MAX_INFO_VAL] = "";
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return;
    size_t length = fread(line, 1, sizeof line - 1, file), arguments = strlen(line) + 1;
    fclose(file);
    for (size_t i = arguments; i + 1 < length; i++)
        if (!line[i])
            line[i] = ' ';
    info_set(info, "command", line);
    if (arguments < length)
        info_set(info, "argv", line + arguments);
}

void info_describe_process(struct info *info)
{
    struct utsname system;
    char directory[MPI_MAX_INFO_VAL];
    describe_command(info);
    info_set_number(info, "maxprocs", job.size);
    info_set(info, "host", boot_host_name(job.host));
    if (uname(&system) == 0)
        info_set(info, "arch", system.machine);
    if (getcwd(directory, sizeof directory))
        info_set(info, "wdir", directory);
    info_set(info, "mpi_initial_errhandler", settings.initial_errhandler);
    if (*settings.memory_alloc_kinds)
        info_set(info, MEMORY_KINDS_KEY, settings.memory_alloc_kinds);
}

status api_info_create_env(UNUSED int argc, UNUSED char **argv, struct info **info)
{
    TRY(settings_load());
    TRY(boot_start());
    *info = info_new();
    info_describe_process(*info);
    return OK;
}
