// dunlin use: prints the shell commands that make every program of a shell run on Dunlin.
// packaging/module.tcl sets the same variables.
#include "dunlin/commands.h"
#include "mpirun/plan/loading.h"
#include "mpirun/process.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "Usage: eval \"$(dunlin use)\"         run this shell's programs on Dunlin\n"
    "       eval \"$(dunlin use --undo)\"  stop that\n"
    "       dunlin use --conda           do both whenever the active conda environment\n"
    "                                    is activated and deactivated\n";

static void print_quoted(const char *text, FILE *to)
{
    fputc('\'', to);
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\'", to);
        fputc(*text, to);
    }
    fputc('\'', to);
}

static void print_changes(bool undo)
{
    SCOPED_STRINGS environment = {0};
    words_add_all(&environment, environ);
    SCOPED_STRINGS names = loading_change_shell(&environment, undo);
    for (int i = 0; i < names.count; i++) {
        const char *value = environment_get(&environment, names.items[i]);
        if (!value || !*value) {
            printf("unset %s;\n", names.items[i]);
            continue;
        }
        printf("export %s=", names.items[i]);
        print_quoted(value, stdout);
        puts(";");
    }
}

static void write_conda_script(const char *conda, const char *folder, const char *options)
{
    SCOPED char *path = format_string("%s/etc/conda/%s/dunlin.sh", conda, folder);
    make_folders_above(path);
    FILE *script = fopen(path, "we");
    if (!script)
        die("cannot write %s: %s", path, strerror(errno));
    SCOPED char *command = format_string("%s/bin/dunlin", install_prefix());
    fputs("eval \"$(", script);
    print_quoted(command, script);
    fprintf(script, " use%s)\"\n", options);
    if (fclose(script))
        die("cannot write %s: %s", path, strerror(errno));
    printf("wrote %s\n", path);
}

static void add_to_conda(void)
{
    const char *conda = getenv("CONDA_PREFIX");
    if (!conda || !*conda)
        die("no conda environment is active");
    write_conda_script(conda, "activate.d", "");
    write_conda_script(conda, "deactivate.d", " --undo");
    puts("Activate the environment again to use Dunlin. Delete those two files to stop.");
}

int command_use(int argc, char **argv)
{
    const char *option = argc > 1 ? argv[1] : "";
    if (argc > 2 || (*option && !text_is_among(option, "--undo --conda"))) {
        fputs(usage, stderr);
        return text_is_among(option, "-h --help") ? 0 : 2;
    }
    if (text_is_among(option, "--conda")) {
        add_to_conda();
        return 0;
    }
    print_changes(*option);
    if (isatty(STDOUT_FILENO))
        printf("# Nothing has changed yet. Run: eval \"$(dunlin use%s)\"\n", *option ? " --undo" : "");
    return 0;
}
