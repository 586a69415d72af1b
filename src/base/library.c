#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

status library_load(const char *soname, const char *const *names, void *table)
{
    void *library = dlopen(soname, RTLD_LAZY);
    if (!library)
        return fail(MPI_ERR_OTHER, "%s", dlerror());
    for (size_t i = 0; names[i]; i++) {
        void *function = dlsym(library, names[i]);
        if (!function)
            return fail(MPI_ERR_OTHER, "%s is too old: it has no %s", soname, names[i]);
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return OK;
}
