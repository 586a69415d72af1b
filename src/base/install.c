#include "base/install.h"

#include "base/status.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

struct file_search {
    uintptr_t address, bias;
    const char *path;
};

static int find_file(struct dl_phdr_info *file, UNUSED size_t bytes, void *subject)
{
    struct file_search *search = subject;
    for (int i = 0; i < file->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &file->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            search->address - file->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            search->bias = file->dlpi_addr;
            search->path = file->dlpi_name;
            return 1;
        }
    }
    return 0;
}

// dladdr would also search the file's symbols, which is slow.
const char *loaded_file_at(uintptr_t address, uintptr_t *bias)
{
    struct file_search search = {.address = address};
    dl_iterate_phdr(find_file, &search);
    *bias = search.bias;
    return search.path;
}

const char *install_library(void)
{
    static const char anchor = 0;
    const char *path = loaded_file_at((uintptr_t)&anchor, &(uintptr_t){0});
    return path ? path : "";
}

void install_make_symbols_global(void)
{
    const char *library = install_library();
    if (*library)
        dlopen(library, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
}

const char *install_prefix(void)
{
    static char prefix[PATH_MAX];
    if (*prefix)
        return prefix;

    const char *file = *install_library() ? install_library() : "/proc/self/exe";
    if (!realpath(file, prefix))
        die("cannot find where Dunlin is installed: %s: %s", file, strerror(errno));

    for (char *slash; (slash = strrchr(prefix, '/'));) {
        *slash = '\0';
        if (strcmp(slash + 1, "bin") == 0 || strcmp(slash + 1, "lib") == 0)
            break;
    }
    return prefix;
}
