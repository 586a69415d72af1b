#include "mpirun/host/descendants.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/source.h"
#include "mpirun/host/shared.h"
#include "mpirun/process.h"
#include "mpirun/words.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int open_entry(pid_t process, const char *name)
{
    SCOPED char *path = format_string("/proc/%d/%s", process, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

char *process_read(pid_t process, const char *name, size_t *bytes)
{
    int file = open_entry(process, name);
    return file < 0 ? NULL : shared_file_read(file, bytes);
}

char *process_program(pid_t process)
{
    SCOPED char *link = format_string("/proc/%d/exe", process);
    char target[PATH_MAX];
    return format_string("%.*s", (int)larger(readlink(link, target, sizeof target), 0), target);
}

struct strings process_arguments(pid_t process)
{
    size_t bytes;
    SCOPED char *line = process_read(process, "cmdline", &bytes);
    return line ? words_split(line, bytes) : (struct strings){0};
}

pid_t descendants_find(pid_t root, bool (*test)(pid_t process))
{
    if (test(root))
        return root;
    size_t bytes;
    SCOPED char *name = format_string("task/%d/children", root), *list = process_read(root, name, &bytes);
    SCOPED_STRINGS children = text_split(list ? list : "", " ");
    pid_t found = 0;
    for (int i = 0, child; !found && i < children.count; i++)
        if (text_to_int(children.items[i], 1, INT32_MAX, &child))
            found = descendants_find(child, test);
    return found;
}

// ---- MPI libraries

// The text of /proc/PID/maps, which the caller frees. Empty if it is unreadable.
static char *read_mappings(pid_t process)
{
    char *maps = process_read(process, "maps", &(size_t){0});
    return maps ? maps : duplicate_string("");
}

bool process_has_loaded(pid_t process, const char *library)
{
    SCOPED char *maps = read_mappings(process);
    return strstr(maps, library);
}

static bool names_mpi_library(const char *text, size_t bytes)
{
    static const char *const names[] = {"mpi", "mpich", "mpi_abi"};
    for (size_t i = 0; i < LENGTH(names); i++) {
        SCOPED char *name = format_string("lib%s.so", names[i]);
        if (memmem(text, bytes, name, strlen(name)))
            return true;
    }
    return false;
}

// The two strings are in MPICH's and Open MPI's error messages, and so survive stripping. They are put
// together at run time so that mpirun, which a rank may run, does not contain them.
static bool holds_static_mpi(const char *content, size_t bytes)
{
    SCOPED char *mpich = format_string("**%s", "mpi_init"), *open_mpi = format_string("ompi_%s", "mpi_init");
    return memmem(content, bytes, mpich, strlen(mpich)) || memmem(content, bytes, open_mpi, strlen(open_mpi));
}

static bool needs_mpi(const char *content, size_t bytes)
{
    return memcmp(content, ELFMAG, SELFMAG) == 0 &&
           (names_mpi_library(content, bytes) || holds_static_mpi(content, bytes));
}

// Closes the file. Each file is read once for each test.
static bool file_passes(int file, bool (*test)(const char *content, size_t bytes))
{
    static struct map verdicts;
    static bool yes = true, no = false;
    if (file < 0)
        return false;
    struct stat facts = {0};
    fstat(file, &facts);
    uint64_t key = hash_mix(hash_mix(facts.st_dev, facts.st_ino), (uintptr_t)test);
    if (!map_get(&verdicts, key)) {
        size_t bytes = (size_t)facts.st_size;
        void *content = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
        map_put(&verdicts, key, content != MAP_FAILED && test(content, bytes) ? &yes : &no);
        if (content != MAP_FAILED)
            munmap(content, bytes);
    }
    close(file);
    return map_get(&verdicts, key) == &yes;
}

bool process_has_mpi(pid_t process)
{
    SCOPED char *maps = read_mappings(process);
    return names_mpi_library(maps, strlen(maps)) || file_passes(open_entry(process, "exe"), holds_static_mpi);
}

// Of another user's process, only the owner and the command line can be read. The daemon is in the ranks'
// working directory.
bool process_has_mpi_as_other_user(pid_t process)
{
    size_t bytes;
    SCOPED char *facts = process_read(process, "status", &bytes);
    const char *owner = facts ? strstr(facts, "\nUid:") : NULL;
    if (!owner || strtoul(owner + strlen("\nUid:"), NULL, 10) == getuid())
        return false;
    SCOPED_STRINGS words = process_arguments(process);
    const char *name = words.count ? words.items[0] : "";
    SCOPED char *path = strchr(name, '/') ? duplicate_string(name) : find_executable(getenv("PATH"), name);
    return path && file_passes(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), needs_mpi);
}

// ---- Stacks

struct mapping {
    uint64_t start, end;
    const char *permissions, *path;
};

// A line of /proc/PID/maps.
static struct mapping parse_mapping(const char *line)
{
    char *rest;
    struct mapping mapping = {.start = strtoull(line, &rest, 16), .path = line + strcspn(line, "/[")};
    mapping.end = strtoull(rest + 1, &rest, 16);
    mapping.permissions = rest + 1;
    return mapping;
}

// Copies the main thread's stack, or the innermost part of a deep one. The caller frees the result.
static uint64_t *read_stack(pid_t process, const struct strings *maps, size_t *count)
{
    enum { STACK_BYTES_MAX = 8 << 20 };
    for (int i = maps->count - 1; i >= 0; i--) {
        struct mapping stack = parse_mapping(maps->items[i]);
        if (strcmp(stack.path, "[stack]") != 0)
            continue;
        size_t bytes = (size_t)smaller((int64_t)(stack.end - stack.start), STACK_BYTES_MAX);
        uint64_t *words = allocate(bytes);
        ssize_t got = process_vm_readv(process, &(struct iovec){words, bytes}, 1,
                                       &(struct iovec){(void *)stack.start, bytes}, 1, 0);
        *count = (size_t)larger(got, 0) / sizeof *words;
        return words;
    }
    return NULL;
}

// A pointer to the function itself is no return address.
static bool returns_into(const char *path, uint64_t address, const char *pattern)
{
    const struct symbol *function = source_symbol_at(path, address);
    return function && address > function->start && text_is_among(function->name, pattern);
}

bool process_has_entered(pid_t process, const char *pattern)
{
    size_t count = 0;
    SCOPED char *text = read_mappings(process), *program = process_program(process);
    SCOPED_STRINGS maps = text_split(text, "\n");
    SCOPED uint64_t *stack = read_stack(process, &maps, &count);
    bool is_static = !names_mpi_library(text, strlen(text));
    struct mapping file = {.path = ""}; // its first mapping
    for (int i = 0; i < maps.count; i++) {
        struct mapping code = parse_mapping(maps.items[i]);
        if (strcmp(code.path, file.path) != 0)
            file = code;
        if (code.permissions[2] != 'x' ||
            !(is_static ? strcmp(code.path, program) == 0 : names_mpi_library(code.path, strlen(code.path))))
            continue;
        SCOPED char *path = format_string("/proc/%d/root%s", process, code.path);
        // In a program that is not position-independent, symbols have absolute addresses.
        uint64_t base = file.start < UINT32_MAX ? 0 : file.start;
        for (const uint64_t *word = stack; word < stack + count; word++)
            if (*word >= code.start && *word < code.end && returns_into(path, *word - base, pattern))
                return true;
    }
    return false;
}
