#include "boot/ancestors.h"

#include "base/kernel_file.h"
#include "base/memory.h"
#include "boot/local_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

char *ancestors_socket_name(pid_t daemon)
{
    return format_string(DAEMON_NAME "-%d", daemon);
}

// The file starts "PID (NAME) STATE PARENT", and the name may hold parentheses.
static pid_t read_parent(pid_t process, bool *is_daemon)
{
    struct kernel_line line = kernel_file_read("/proc/%d/stat", process);
    const char *name_end = strrchr(line.text, ')');
    *is_daemon = strstr(line.text, "(" DAEMON_NAME ")");
    return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

pid_t ancestors_parent_of(pid_t process)
{
    return read_parent(process, &(bool){false});
}

static pid_t nearest_daemon(void)
{
    for (pid_t ancestor = getppid(), parent; ancestor > 1; ancestor = parent) {
        bool is_daemon;
        parent = read_parent(ancestor, &is_daemon);
        if (is_daemon)
            return ancestor;
    }
    return 0;
}

static bool has_in_environment(pid_t process, const char *entry)
{
    SCOPED char *path = format_string("/proc/%d/environ", process), *each = NULL;
    FILE *file = fopen(path, "re");
    size_t room = 0;
    bool found = false;
    while (file && !found && getdelim(&each, &room, '\0', file) > 0)
        found = strcmp(each, entry) == 0;
    if (file)
        fclose(file);
    return found;
}

// A wrapper has the rank's number in its environment, and the launcher does not.
pid_t ancestors_find_launcher(void)
{
    static const char *const variables[] = {"PMIX_RANK", "PMI_RANK", "PMI_ID", "SLURM_PROCID"};
    pid_t ancestor = getppid();
    for (size_t i = 0; i < LENGTH(variables); i++) {
        const char *rank = getenv(variables[i]);
        if (!rank)
            continue;
        SCOPED char *entry = format_string("%s=%s", variables[i], rank);
        while (ancestor > 1 && has_in_environment(ancestor, entry))
            ancestor = ancestors_parent_of(ancestor);
        break;
    }
    return ancestor;
}

bool ancestors_include(pid_t process)
{
    pid_t ancestor = getppid();
    while (ancestor > 1 && ancestor != process)
        ancestor = ancestors_parent_of(ancestor);
    return ancestor == process;
}

void ancestors_ask(void)
{
    pid_t daemon = nearest_daemon();
    SCOPED char *name = ancestors_socket_name(daemon);
    int connection = daemon ? local_connect(name) : -1;
    if (connection >= 0) {
        TEMP_FAILURE_RETRY(recv(connection, &(char){0}, 1, 0));
        close(connection);
    }
}
