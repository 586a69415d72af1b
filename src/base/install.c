#include "base/install.h"

#include "base/status.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

// Empty if this code is in the executable.
static const char *own_library(void)
{
    static const char anchor = 0;
    Dl_info ignored;
    struct link_map *module = NULL;
    dladdr1(&anchor, &ignored, (void **)&module, RTLD_DL_LINKMAP);
    return module ? module->l_name : "";
}

void install_make_symbols_global(void)
{
    const char *library = own_library();
    if (*library)
        dlopen(library, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

const char *install_prefix(void)
{
    static char prefix[PATH_MAX];
    static bool found;
    if (found)
        return prefix;

    const char *file = *own_library() ? own_library() : "/proc/self/exe";
    if (!realpath(file, prefix))
        die("cannot find where Dunlin is installed: %s: %s", file, strerror(errno));

    for (char *slash; (slash = strrchr(prefix, '/'));) {
        *slash = '\0';
        if (strcmp(slash + 1, "bin") == 0 || strcmp(slash + 1, "lib") == 0)
            break;
    }
    found = true;
    return prefix;
}
