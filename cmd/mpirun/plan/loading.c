#include "mpirun/plan/loading.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

#define HOOK "/lib/libdunlin_loader.so"

// The dynamic linker passes over a longer entry without a word.
enum { AUDIT_ENTRY_MAX = 254 };

char *loading_variable(const char *inherited)
{
    const char *prefix = install_prefix();
    if (strchr(prefix, ':') || strlen(prefix) + strlen(HOOK) > AUDIT_ENTRY_MAX)
        die("Dunlin is in %s: move it to a path with no colon and at most %zu characters", prefix,
            AUDIT_ENTRY_MAX - strlen(HOOK));

    char *variable = format_string("LD_AUDIT=%s" HOOK, prefix);
    struct strings others = text_split(inherited ? inherited : "", ":");
    for (int i = 0; i < others.count; i++) {
        if (strstr(others.items[i], HOOK))
            continue;
        SCOPED char *shorter = variable;
        variable = format_string("%s:%s", shorter, others.items[i]);
    }
    strings_free(&others);
    return variable;
}
