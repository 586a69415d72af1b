// The library that LD_AUDIT names. When the dynamic linker looks for an MPI library of which Dunlin has a
// copy, it gives that copy's path instead, which beats an RPATH and a dlopen by full path.
//
// Every process under mpirun, or in a shell after `dunlin use`, loads this in a namespace of its own. It uses
// no C library, since a second copy of that would cost more than the rest of a short job's start.
#include "abi/loader/loader.h"

#include <fcntl.h>
#include <link.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

// The dynamic linker calls the hook under its own lock, and is done with one answer before it asks again.
static char answer[PATH_MAX];
static char *folder_end; // `answer` always starts with this library's folder

static char **start_arguments, **start_environment;

enum { RESERVE_DIGITS = sizeof LOADER_TLS_USUAL - sizeof "0x" };
static char *reserve_digits; // in the environment; NULL once the program can no longer be restarted
static unsigned long reserve_bytes, static_tls_bytes;

static long system_call(long number, long first, long second, long third, long fourth)
{
#if defined(__x86_64__)
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = first, x1 __asm__("x1") = second,
                     x2 __asm__("x2") = third, x3 __asm__("x3") = fourth;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
#error "Dunlin runs on x86-64 and aarch64"
#endif
}

// Returns what follows `prefix`, or NULL if `text` starts otherwise.
static const char *after(const char *text, const char *prefix)
{
    while (*prefix)
        if (*text++ != *prefix++)
            return NULL;
    return text;
}

static bool equal(const char *a, const char *b)
{
    const char *rest = after(a, b);
    return rest && !*rest;
}

static char *append(char *to, const char *from, const char *end)
{
    while (from != end && *from)
        *to++ = *from++;
    *to = '\0';
    return to;
}

static const char *file_name(const char *path)
{
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    return name;
}

// In "libmpi.so.40.30.4" the soname ends after "40". NULL for a name with no version.
static const char *soname_end(const char *name)
{
    for (const char *at = name; *at && at - name < NAME_MAX; at++) {
        const char *end = after(at, ".so.");
        if (!end)
            continue;
        while (*end >= '0' && *end <= '9' && end - name < NAME_MAX)
            end++;
        return !*end || *end == '.' ? end : NULL;
    }
    return NULL;
}

static bool answer_from(const char *subfolder, const char *name)
{
    const char *end = soname_end(name);
    if (!end)
        return false;
    append(append(folder_end, subfolder, NULL), name, end);
    return system_call(SYS_faccessat, AT_FDCWD, (long)answer, R_OK, 0) == 0;
}

static const char *real_path(const char *path)
{
    static char target[PATH_MAX];
    long file = system_call(SYS_openat, AT_FDCWD, (long)path, O_PATH | O_CLOEXEC, 0);
    if (file < 0)
        return "";
    char link[32], digits[12] = "", *first = &digits[sizeof digits - 1];
    for (long rest = file; rest || !*first; rest /= 10)
        *--first = (char)('0' + rest % 10);
    append(append(link, "/proc/self/fd/", NULL), first, NULL);
    long length = system_call(SYS_readlinkat, AT_FDCWD, (long)link, (long)target, sizeof target - 1);
    system_call(SYS_close, file, 0, 0, 0);
    target[length < 0 ? 0 : length] = '\0';
    return target;
}

// ---- Static thread-local storage

static const char hexadecimal[] = "0123456789abcdef";

// The last value of a tunable counts. One that is not written as ours is the user's, and stays.
static void take_reserve(char *tunables)
{
    for (char *at = tunables; at && *at; at++) {
        if (!after(at, LOADER_TLS_TUNABLE))
            continue;
        char *digits = (char *)after(at, LOADER_TLS_TUNABLE "0x"), *end = digits;
        for (reserve_bytes = 0; end && *end && *end != ':'; end++)
            reserve_bytes =
                16 * reserve_bytes + (unsigned long)(*end <= '9' ? *end - '0' : (*end | 0x20) - 'a' + 10);
        reserve_digits = digits && end - digits == RESERVE_DIGITS ? digits : NULL;
    }
}

static bool needs_static_tls(const struct link_map *library)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if ((entry->d_tag == DT_FLAGS && entry->d_un.d_val & DF_STATIC_TLS))
            return true;
    // On aarch64 the linker does not set that flag.
    const char *file = file_name(library->l_name);
    return after(file, "libtsan.so") || after(file, "liblsan.so");
}

static unsigned long tls_bytes_of(const char *path)
{
    static struct {
        ElfW(Ehdr) file;
        ElfW(Phdr) segments[24];
    } start;
    long file = system_call(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC, 0);
    if (file < 0)
        return 0;
    long bytes = system_call(SYS_read, file, (long)&start, sizeof start, 0);
    system_call(SYS_close, file, 0, 0, 0);
    if (bytes != sizeof start || start.file.e_phoff != sizeof start.file)
        return 0;
    for (size_t i = 0; i < start.file.e_phnum && i < sizeof start.segments / sizeof *start.segments; i++)
        if (start.segments[i].p_type == PT_TLS)
            return start.segments[i].p_memsz + start.segments[i].p_align;
    return 0;
}

// No code of the program has run yet, so it can start again.
static void restart_with_reserve(unsigned long bytes)
{
    if (bytes >> 4 * RESERVE_DIGITS)
        return;
    for (int i = RESERVE_DIGITS - 1; i >= 0; i--, bytes /= 16)
        reserve_digits[i] = hexadecimal[bytes % 16];
    reserve_digits = NULL;
    system_call(SYS_execve, (long)real_path("/proc/self/exe"), (long)start_arguments, (long)start_environment,
                0);
}

EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t lmid, uintptr_t *cookie)
{
    (void)lmid, (void)cookie;
    if (!reserve_digits || after(file_name(map->l_name), "libc.so") || !needs_static_tls(map))
        return 0;
    static_tls_bytes += tls_bytes_of(map->l_name);
    if (static_tls_bytes > reserve_bytes)
        restart_with_reserve(static_tls_bytes + reserve_bytes);
    return 0;
}

// LA_ACT_CONSISTENT first comes before any constructor runs. A restart is then no longer safe.
EXPORTED void la_activity(uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    if (flag == LA_ACT_CONSISTENT)
        reserve_digits = NULL;
}

// ---- Other MPIs' own commands

// Scripts such as cafrun name another mpirun by its full path. That would pass the hook on to only some
// hosts, and the job's ranks would then wait for each other in two different MPIs.
static void replace_launcher(const char *command)
{
    if (!after(command, "mpi") && !equal(command, "orterun") && !equal(command, "prterun") &&
        !equal(command, "oshrun"))
        return;
    const char *file = file_name(real_path("/proc/self/exe"));
    if (!equal(file, "orterun") && !equal(file, "prte") && !equal(file, "mpiexec.hydra"))
        return;
    append(folder_end, "../bin/mpirun", NULL);
    system_call(SYS_execve, (long)answer, (long)start_arguments, (long)start_environment, 0);
}

// These commands describe their own MPI library and read its internals, so they must not get Dunlin's.
static bool is_mpi_tool(const char *command)
{
    return after(command, "ompi_info") || after(command, "oshmem_info") || after(command, "mpichversion") ||
           after(command, "mpivars") || after(command, "impi_info");
}

// ---- The dynamic linker's calls

static void take_folder(const char *list)
{
    for (const char *entry = list, *at = list; at && *at && !folder_end; at++) {
        if (*at == ':')
            entry = at + 1;
        else if (after(at, LOADER_FILE) && at - entry < PATH_MAX - 2 * NAME_MAX)
            folder_end = append(answer, entry, at + 1);
    }
}

// As in "ld.so ./program", where /proc/self/exe is not the program. The auxiliary vector follows the
// environment.
static bool is_run_by_linker(char **environment_end)
{
    const ElfW(auxv_t) *entry = (const void *)(environment_end + 1);
    while (entry->a_type != AT_NULL && entry->a_type != AT_BASE)
        entry++;
    return entry->a_type == AT_BASE && entry->a_un.a_val == 0;
}

// The dynamic linker passes main's arguments to constructors.
__attribute__((constructor)) static void read_environment(int argc, char **argv, char **environment)
{
    start_arguments = argv;
    start_environment = environment;
    bool replaces_launchers = false;
    for (; *environment; environment++) {
        take_folder(after(*environment, "LD_AUDIT="));
        take_reserve((char *)after(*environment, "GLIBC_TUNABLES="));
        replaces_launchers |= equal(*environment, LOADER_USE_VARIABLE "=1");
    }
    if (is_run_by_linker(environment))
        reserve_digits = NULL;
    const char *command = argc ? file_name(argv[0]) : "";
    if (is_mpi_tool(command))
        folder_end = NULL;
    if (folder_end && replaces_launchers)
        replace_launcher(command);
}

EXPORTED unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie, (void)flag;
    const char *file = file_name(name);
    if (!folder_end || !(after(file, "libmpi") || after(file, "liboshmem.")))
        return (char *)name;
    // A name with no version, such as "libmpi.so", says nothing of the ABI, but the file behind it does.
    if (file != name && !soname_end(file))
        file = file_name(real_path(name));
    return answer_from("dunlin/", file) || answer_from("", file) ? answer : (char *)name;
}
