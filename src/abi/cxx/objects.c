#include "abi/cxx/objects.h"

#include <dlfcn.h>
#include <stdio.h>

// More than the largest class has. A table begins with an offset and the class's type information.
enum { METHODS_MAX = 160, TABLE_HEADER = 2 };

static void refuse_virtual_call(void)
{
    fprintf(stderr, "dunlin: the program made a virtual call on a predefined object of MPI-2's C++ bindings, "
                    "such as MPI::COMM_WORLD, and has no code for it. Use the C interface there\n");
    PMPI_Abort(MPI_COMM_WORLD, 1);
}

void *const *methods_of(const char *table_name)
{
    static void *refusals[METHODS_MAX];
    void *const *table = dlsym(RTLD_DEFAULT, table_name);
    if (table)
        return table + TABLE_HEADER;
    for (int i = TABLE_HEADER; i < METHODS_MAX; i++)
        refusals[i] = (void *)refuse_virtual_call;
    return refusals + TABLE_HEADER;
}
