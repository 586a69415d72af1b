// ompi_info: what frameworks and build scripts ask of Open MPI's command of that name, in its two formats.
#include "base/install.h"
#include "base/memory.h"
#include "base/settings.h"
#include "dunlin/commands.h"
#include "mpirun/plan/options.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

static bool parsable;

static void print_fact(const char *label, const char *key, const char *value)
{
    if (parsable)
        printf(strchr(value, ':') ? "%s:\"%s\"\n" : "%s:%s\n", key, value);
    else
        printf("%24s: %s\n", label, value);
}

static bool print_paths(const char *wanted)
{
    static const struct {
        const char *label, *name, *folder;
    } paths[] = {{"Prefix", "prefix", ""},           {"Bindir", "bindir", "/bin"},
                 {"Libdir", "libdir", "/lib"},       {"Incdir", "incdir", "/include"},
                 {"Mandir", "mandir", "/share/man"}, {"Pkglibdir", "pkglibdir", "/lib/dunlin"},
                 {"Datadir", "datadir", "/share"},   {"Sysconfdir", "sysconfdir", "/etc"}};
    bool found = false;
    for (size_t i = 0; i < LENGTH(paths); i++) {
        if (strcmp(wanted, "all") != 0 && strcmp(wanted, paths[i].name) != 0)
            continue;
        SCOPED char *key = format_string("path:%s", paths[i].name);
        SCOPED char *path = format_string("%s%s", install_prefix(), paths[i].folder);
        print_fact(paths[i].label, key, path);
        found = true;
    }
    return found;
}

static void print_architecture(void)
{
    struct utsname system;
    uname(&system);
    SCOPED char *triplet = format_string("%s-linux-gnu", system.machine);
    print_fact("Configured architecture", "config:arch", triplet);
}

static void print_summary(void)
{
    print_fact("Package", "package", "Dunlin " DUNLIN_VERSION ", compatible with Open MPI");
    print_fact("Open MPI", "ompi:version:full", COMPATIBLE_OPENMPI_VERSION);
    print_paths("prefix");
    print_architecture();
    print_fact("Thread support", "option:threads", "posix (MPI_THREAD_MULTIPLE: yes)");
    print_fact("MPI extensions", "options:mpi_ext", "cuda, pcollreq");
}

static void print_parameter(const char *name, const char *value)
{
    int framework = (int)strcspn(name, "_");
    if (parsable)
        printf("mca:%.*s:base:param:%s:value:%s\n", framework, name, name, value);
    else
        printf("%20s %.*s: parameter \"%s\" (current value: \"%s\")\n", "MCA", framework, name, name, value);
}

// CUDA's driver is loaded at run time, so every build has support for it.
static void print_parameters(void)
{
    die_on_error(settings_load_for_command(false));
    print_parameter("mpi_built_with_cuda_support", "true");
    print_parameter("opal_built_with_cuda_support", "true");
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++) {
        const char *value = setting->text;
        if (setting->type == SETTING_FLAG)
            value = *(const bool *)setting->value ? "true" : "false";
        SCOPED_STRINGS names = text_split(*setting->aliases ? setting->aliases : setting->name, " ");
        for (int i = 0; i < names.count; i++)
            if (!strchr(names.items[i], '*'))
                print_parameter(names.items[i], value);
    }
}

int command_ompi_info(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        parsable |= text_is_among(argv[i], "-pars*able --pars*able");
    bool printed = false, wants_parameters = false;
    for (char **word = argv + 1; *word; word++) {
        const char *option = *word + strspn(*word, "-");
        if (text_is_among(option, "v version")) {
            puts("Open MPI v" COMPATIBLE_OPENMPI_VERSION "\n\nThis is Dunlin " DUNLIN_VERSION
                 ", which is compatible with it.");
            return 0;
        }
        if (text_is_among(option, "path")) {
            if (!word[1] || !print_paths(*++word))
                die("ompi_info --path takes prefix, bindir, libdir, incdir, mandir, pkglibdir, datadir, "
                    "sysconfdir or all");
            printed = true;
        } else if (text_is_among(option, "arch")) {
            print_architecture();
            printed = true;
        } else if (text_is_among(option, "a all param params")) {
            wants_parameters = true;
        } else if (option != *word &&
                   !text_is_among(option, "pars*able pretty-print l level level=* c config")) {
            die("this is Dunlin's ompi_info, which takes --all, --arch, --param, --parsable, --path and "
                "--version; `dunlin info` tells more");
        }
    }
    if (!printed)
        print_summary();
    if (wants_parameters)
        print_parameters();
    return 0;
}
