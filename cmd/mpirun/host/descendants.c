#include "mpirun/host/descendants.h"

#include "base/memory.h"
#include "base/text.h"
#include "mpirun/host/shared.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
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

// Every MPI has the call's name among its error messages, so this finds it in a stripped program too.
static bool program_mentions_mpi_init(pid_t process)
{
    static const char name[] = "MPI_Init";
    static ino_t known_without; // a program is searched once, and not at every look
    int file = open_entry(process, "exe");
    if (file < 0)
        return false;
    struct stat facts;
    void *content = fstat(file, &facts) || facts.st_ino == known_without
                        ? MAP_FAILED
                        : mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (content == MAP_FAILED)
        return false;
    bool found = memmem(content, (size_t)facts.st_size, name, sizeof name - 1);
    munmap(content, (size_t)facts.st_size);
    if (!found)
        known_without = facts.st_ino;
    return found;
}

bool process_has_mpi(pid_t process)
{
    size_t bytes;
    SCOPED char *maps = process_read(process, "maps", &bytes);
    if (!maps)
        return false;
    if (strstr(maps, "/libmpi.so") || strstr(maps, "/libmpich.so") || strstr(maps, "/libmpi_abi.so"))
        return true;
    // The stack is mapped before the dynamic linker, and the vDSO after it.
    bool is_static = strstr(maps, "[vdso]") && !strstr(maps, "/ld-");
    return is_static && program_mentions_mpi_init(process);
}
