// Which ABI this library is, and the refusal to share a process with another.
#include "api/env/abi.h"

#include "abi/handles.h"

#include <link.h>
#include <string.h>

const struct abi_identity abi_identity = {ABI_ABI_VERSION,        ABI_ABI_SUBVERSION, ABI_IS_LENIENT,
                                          ABI_HAS_OPTIONAL_TYPES, ABI_FOLLOWING,      ABI_MAX_INFO_KEY};

static const struct {
    const char *file, *abi;
} libraries[] = {
    {"libmpi_abi.so", "the standard ABI"},
    {"libmpi.so.40", "Open MPI's ABI"},
    {"libmpi.so.12", "MPICH's ABI"},
    {"libmpich.so.12", "MPICH's ABI"},
};

// Libraries are known by name, since one that was opened locally hides its symbols.
static int refuse_other_abi(struct dl_phdr_info *library, UNUSED size_t size, UNUSED void *subject)
{
    const char *file = basename(library->dlpi_name);
    for (size_t i = 0; i < LENGTH(libraries); i++)
        if (strncmp(file, libraries[i].file, strlen(libraries[i].file)) == 0 &&
            strcmp(libraries[i].abi, ABI_NAME) != 0)
            die("parts of this program were built for different MPIs, whose handles cannot be mixed: "
                "one needs %s, and one needs %s (%s). Rebuild them with one mpicc",
                ABI_NAME, libraries[i].abi, file);
    return 0;
}

__attribute__((constructor)) static void check_libraries(void)
{
    dl_iterate_phdr(refuse_other_abi, NULL);
}
