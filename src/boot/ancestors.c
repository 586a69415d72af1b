#include "boot/ancestors.h"

#include "base/memory.h"
#include "boot/local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

char *ancestors_socket_name(pid_t daemon)
{
    return format_string("dunlin-daemon-%d", daemon);
}

// The file starts "PID (NAME) STATE PARENT", and the name may hold parentheses.
pid_t ancestors_parent_of(pid_t process)
{
    SCOPED char *path = format_string("/proc/%d/stat", process);
    char start[128] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    const char *name_end = read(file, start, sizeof start - 1) > 0 ? strrchr(start, ')') : NULL;
    close(file);
    return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

void ancestors_ask(void)
{
    for (pid_t ancestor = getppid(); ancestor > 1; ancestor = ancestors_parent_of(ancestor)) {
        SCOPED char *name = ancestors_socket_name(ancestor);
        int connection = local_connect(name);
        if (connection >= 0) {
            TEMP_FAILURE_RETRY(recv(connection, &(char){0}, 1, 0));
            close(connection);
            return;
        }
    }
}
