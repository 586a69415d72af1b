#include "base/status.h"
#include "dunlin/commands.h"
#include "mpirun/plan/loading.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int command_exec(int argc, char **argv)
{
    char **program = argv + 1 + (argc > 1 && strcmp(argv[1], "--") == 0);
    if (!*program)
        die("exec needs a program to run");
    putenv(loading_variable(getenv("LD_AUDIT")));
    execvp(*program, program);
    int cause = errno;
    fprintf(stderr, "dunlin: cannot run %s: %s\n", *program, strerror(cause));
    return cause == ENOENT ? 127 : 126;
}
