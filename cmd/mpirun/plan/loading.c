#include "mpirun/plan/loading.h"

#include "abi/loader/loader.h"
#include "base/memory.h"
#include "base/text.h"

#include <string.h>

#define HOOK "/lib" LOADER_FILE

// The dynamic linker passes over a longer entry without a word.
enum { AUDIT_ENTRY_MAX = 254 };

static char *loading_variable(const char *inherited)
{
    const char *prefix = install_prefix();
    if (strchr(prefix, ':') || strlen(prefix) + strlen(HOOK) > AUDIT_ENTRY_MAX)
        die("Dunlin is in %s: move it to a path with no colon and at most %zu characters", prefix,
            AUDIT_ENTRY_MAX - strlen(HOOK));

    char *variable = format_string("LD_AUDIT=%s" HOOK, prefix);
    SCOPED_STRINGS others = text_split(inherited ? inherited : "", ":");
    for (int i = 0; i < others.count; i++) {
        if (strstr(others.items[i], HOOK))
            continue;
        SCOPED char *shorter = variable;
        variable = format_string("%s:%s", shorter, others.items[i]);
    }
    return variable;
}

// What the user set comes later, and so wins.
static void put_first(struct strings *environment, const char *name, const char *ours, const char *separator)
{
    const char *theirs = environment_get(environment, name);
    if (!theirs || !*theirs)
        environment_put(environment, "%s=%s", name, ours);
    else if (!strstr(theirs, ours))
        environment_put(environment, "%s=%s%s%s", name, ours, separator, theirs);
}

void loading_prepare(struct strings *environment)
{
    SCOPED char *audit = loading_variable(environment_get(environment, "LD_AUDIT"));
    environment_put(environment, "%s", audit);
    const char *tunables = environment_get(environment, "GLIBC_TUNABLES");
    if (!tunables || !strstr(tunables, LOADER_TLS_TUNABLE))
        put_first(environment, "GLIBC_TUNABLES", LOADER_TLS_TUNABLE LOADER_TLS_USUAL, ":");
    // Under LD_AUDIT, the tidying that Valgrind asks of glibc frees memory that malloc never gave.
    put_first(environment, "VALGRIND_OPTS", "--run-libc-freeres=no", " ");
}
