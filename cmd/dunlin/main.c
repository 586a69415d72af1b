#include "base/text.h"
#include "dunlin/commands.h"

#include <stdio.h>
#include <string.h>

static const struct command {
    const char *name, *arguments, *help;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"doctor", "[--hostfile FILE]", "check this machine or a cluster before a job does", command_doctor},
    {"exec", "PROGRAM [ARGUMENT...]", "run a program on Dunlin, whichever MPI it was built for",
     command_exec},
    {"info", "[--settings]", "show this installation, and each setting's value and source", command_info},
    {"status", "[JOB]", "show what every rank of a running job is doing", command_status},
    {"use", "[--undo|--conda]", "take over a shell: eval \"$(dunlin use)\"", command_use},
};

static void print_usage(FILE *to)
{
    fputs("Usage: dunlin COMMAND\n\n", to);
    for (size_t i = 0; i < LENGTH(commands); i++)
        fprintf(to, "  %-7s%-23s%s\n", commands[i].name, commands[i].arguments, commands[i].help);
    fputs("\nTo start a job, see mpirun --help.\n", to);
}

int main(int argc, char **argv)
{
    if (argc > 0 && text_after(basename(argv[0]), "ompi_info"))
        return command_ompi_info(argc, argv);
    if (argc < 2) {
        print_usage(stderr);
        return 1;
    }
    if (text_is_among(argv[1], "help -h -help --help")) {
        print_usage(stdout);
        return 0;
    }
    if (text_is_among(argv[1], "version -V -version --version")) {
        puts("Dunlin " DUNLIN_VERSION);
        return 0;
    }
    struct nearest nearest = {.name = argv[1]};
    for (size_t i = 0; i < LENGTH(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
        nearest_consider(&nearest, commands[i].name);
    }
    die("there is no command \"%s\"; the nearest is %s", argv[1], nearest.best);
}
