#include "base/dependencies.h"
#include "base/install.h"
#include "base/memory.h"
#include "base/settings.h"
#include "device/device.h"
#include "dunlin/commands.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

static void print_libraries(void)
{
    SCOPED char *pattern =
        format_string("%s/lib/{,dunlin/}lib{mpi,oshmem,shmem_}*.so.{[0-9],[0-9][0-9]}", install_prefix());
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        printf("%-12s %s\n", i ? "" : "Libraries:", basename(found.gl_pathv[i]));
    globfree(&found);
}

// An optional library is loaded only when a job needs it, so a host may lack one that the build supports.
static void print_optional(const char *title, const char *version, const char *soname)
{
    if (!*version) {
        printf("%-12s no: not in this build\n", title);
        return;
    }
    struct link_map *found = NULL;
    void *library = dlopen(soname, RTLD_LAZY);
    if (library && dlinfo(library, RTLD_DI_LINKMAP, &found) == 0)
        printf("%-12s yes: built for %s, and loads %s\n", title, version, found->l_name);
    else
        printf("%-12s no: built for %s, but %s\n", title, version, dlerror());
}

static void print_devices(void)
{
    for (const struct memory_kind *const *kind = memory_kinds; *kind; kind++) {
        char note[KIND_NOTE_BYTES];
        status error = memory_kind_survey(*kind, note);
        printf("%-12s %s: %s: %s\n", kind == memory_kinds ? "GPU memory:" : "", (*kind)->name,
               error ? "no" : "yes", error ? status_message(error) : note);
    }
}

static void print_values(void)
{
    printf("\n%-26s %-20s %s\n", "Setting", "Value", "Source");
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++)
        printf("%-26s %-20s %s\n", setting->name, *setting->text ? setting->text : "\"\"",
               setting->source ? setting->source : "default");
}

// As Markdown, which reads well enough in a terminal too.
static void print_reference(void)
{
    static const char *const type_names[] = {
        [SETTING_FLAG] = "Flag", [SETTING_NUMBER] = "Number", [SETTING_SECONDS] = "Seconds",
        [SETTING_TEXT] = "Text", [SETTING_CHOICE] = "Choice", [SETTING_LIST] = "List",
    };
    puts("# Settings reference\n\nThe names after \"Also\" are Open MPI's for the same setting.");
    for (const struct setting *setting = setting_table; setting < setting_table + setting_count; setting++) {
        printf("\n## %s\n\n%s\n\n%s", setting->name, setting->help, type_names[setting->type]);
        if (*setting->range)
            printf(": `%s`", setting->range);
        if (*setting->default_text)
            printf("; default `%s`", setting->default_text);
        printf(*setting->aliases ? ". Also `%s`.\n" : ".\n", setting->aliases);
    }
}

int command_info(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--settings") == 0) {
        print_reference();
        return 0;
    }
    if (argc > 1)
        die("info takes no argument but --settings, which describes each setting");
    die_on_error(settings_load_for_command(false));

    printf("Dunlin " DUNLIN_VERSION ", an implementation of MPI 5.0\nPrefix:      %s\n", install_prefix());
    print_libraries();
    print_optional("UCX:", UCX_BUILT_FOR, "libucp.so.0");
    print_optional("libfabric:", LIBFABRIC_BUILT_FOR, "libfabric.so.1");
    print_optional("PMIx:", PMIX_BUILT_FOR, "libpmix.so.2");
    print_devices();
    print_values();
    return 0;
}
