#include "base/status.h"
#include "dunlin/commands.h"
#include "mpirun/plan/loading.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int command_exec(int argc, char **argv)
{
    char **program = argv + 1 + (argc > 1 && strcmp(argv[1], "--") == 0);
    if (!*program)
        die("exec needs a program to run");
    struct strings environment = {0};
    words_add_all(&environment, environ);
    loading_prepare(&environment);
    execvpe(*program, program, environment.items);
    int cause = errno;
    strings_free(&environment);
    fprintf(stderr, "dunlin: cannot run %s: %s\n", *program, strerror(cause));
    return cause == ENOENT ? 127 : 126;
}
