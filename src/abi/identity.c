// Which ABI this library is, and the refusal to share a process with another.
#include "api/env/abi.h"

#include "abi/handles.h"
#include "base/text.h"

#include <errno.h>
#include <link.h>
#include <string.h>

const struct abi_identity abi_identity = {ABI_ABI_VERSION,        ABI_ABI_SUBVERSION, ABI_IS_LENIENT,
                                          ABI_HAS_OPTIONAL_TYPES, ABI_FOLLOWING,      ABI_MAX_INFO_KEY};

static const struct abi {
    const char *name, *title;
    const char *libraries; // patterns for its C library's name, and those of its bindings
} abis[] = {
    {"standard", "the standard ABI", "libmpi_abi.so* libmpifort_dunlin*.so*"},
    {"openmpi", "Open MPI's ABI",
     "libmpi.so.40* libmpi_cxx.so.40* libmpi_mpifh.so.40* libmpi_usempi*.so.40*"},
    {"mpich", "MPICH's ABI", "libmpi.so.12* libmpich*.so.12* libmpicxx.so.12* libmpifort.so.12*"},
};

// Libraries are known by name, since one that was opened locally hides its symbols.
static const struct abi *abi_of_library(const char *path)
{
    const char *file = basename(path);
    for (size_t i = 0; text_after(file, "libmpi") && i < LENGTH(abis); i++)
        if (text_is_among(file, abis[i].libraries))
            return &abis[i];
    return NULL;
}

// The ABI of the first MPI library that a loaded file names as needed.
static const struct abi *abi_needed_by(const struct dl_phdr_info *file)
{
    const ElfW(Dyn) *entries = NULL;
    for (int i = 0; i < file->dlpi_phnum; i++)
        if (file->dlpi_phdr[i].p_type == PT_DYNAMIC)
            entries = (const void *)(file->dlpi_addr + file->dlpi_phdr[i].p_vaddr);
    // glibc has relocated this address, unless the section is read-only.
    const char *names = NULL;
    for (const ElfW(Dyn) *entry = entries; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_STRTAB)
            names = (const char *)(entry->d_un.d_ptr +
                                   (entry->d_un.d_ptr < file->dlpi_addr ? file->dlpi_addr : 0));
    const struct abi *abi = NULL;
    for (const ElfW(Dyn) *entry = entries; names && !abi && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED)
            abi = abi_of_library(names + entry->d_un.d_val);
    return abi;
}

struct user {
    const struct abi *abi;
    const char *path;
};

// Finds the first two files that use different ABIs. A file is loaded before those that it needs, so an MPI
// library counts as its own user only if it was opened by name.
static int find_users(struct dl_phdr_info *file, UNUSED size_t size, void *subject)
{
    struct user *users = subject;
    const struct abi *abi = abi_of_library(file->dlpi_name);
    abi = abi ? abi : abi_needed_by(file);
    if (abi && abi != users[0].abi)
        users[users[0].abi != NULL] =
            (struct user){abi, *file->dlpi_name ? file->dlpi_name : program_invocation_name};
    return users[1].abi != NULL;
}

static int is_other_abi(struct dl_phdr_info *file, UNUSED size_t size, UNUSED void *subject)
{
    const struct abi *abi = abi_of_library(file->dlpi_name);
    return abi && strcmp(abi->name, ABI_NAME) != 0;
}

__attribute__((constructor)) static void refuse_other_abis(void)
{
    struct user users[2] = {0};
    if (dl_iterate_phdr(is_other_abi, NULL) && dl_iterate_phdr(find_users, users))
        die("%s was built for %s, and %s for %s. One process cannot use both. Rebuild %s with mpicc --abi=%s",
            users[1].path, users[1].abi->title, users[0].path, users[0].abi->title, basename(users[0].path),
            users[1].abi->name);
}
