#include "base/install.h"

#include "base/status.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

const char *install_prefix(void)
{
    static char prefix[PATH_MAX];
    static bool found;
    if (found)
        return prefix;

    Dl_info ignored;
    struct link_map *module = NULL;
    dladdr1(prefix, &ignored, (void **)&module, RTLD_DL_LINKMAP);
    const char *file = module && *module->l_name ? module->l_name : "/proc/self/exe";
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
