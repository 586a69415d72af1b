#include "mpirun/host/descendants.h"

#include "base/map.h"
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

// These are in MPICH's and Open MPI's error messages, and so survive stripping. They are put together here so
// that mpirun, which a rank may run, does not contain them.
static bool contains_mpi(int file, size_t bytes)
{
    SCOPED char *mpich = format_string("**%s", "mpi_init"), *open_mpi = format_string("ompi_%s", "mpi_init");
    void *content = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    if (content == MAP_FAILED)
        return false;
    bool found =
        memmem(content, bytes, mpich, strlen(mpich)) || memmem(content, bytes, open_mpi, strlen(open_mpi));
    munmap(content, bytes);
    return found;
}

static bool has_static_mpi(pid_t process)
{
    static struct map verdicts; // by file
    static bool yes = true, no = false;
    int file = open_entry(process, "exe");
    if (file < 0)
        return false;
    struct stat facts = {0};
    fstat(file, &facts);
    uint64_t key = hash_mix(facts.st_dev, facts.st_ino);
    if (!map_get(&verdicts, key))
        map_put(&verdicts, key, contains_mpi(file, (size_t)facts.st_size) ? &yes : &no);
    close(file);
    return map_get(&verdicts, key) == &yes;
}

bool process_has_mpi(pid_t process)
{
    size_t bytes;
    SCOPED char *maps = process_read(process, "maps", &bytes);
    return maps && (strstr(maps, "/libmpi.so") || strstr(maps, "/libmpich.so") ||
                    strstr(maps, "/libmpi_abi.so") || has_static_mpi(process));
}
