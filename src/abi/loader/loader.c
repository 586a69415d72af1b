// The library that LD_AUDIT names. When the dynamic linker looks for an MPI library of which Dunlin has a
// copy, it gives that copy's path instead, which beats an RPATH and a dlopen by full path.
//
// Every process under mpirun loads this, in a namespace of its own. It uses no C library, since a second
// copy of that would cost more than the rest of a short job's start.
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
static char *usual_reserve; // its digits in the environment, while the program is being loaded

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

// The thread and leak sanitizers need more thread-local storage than every program should pay for. No code of
// the program has run yet, so it can start again with more.
static void restart_with_larger_reserve(void)
{
    for (size_t i = 0; LOADER_TLS_SANITIZER[i]; i++)
        usual_reserve[i] = LOADER_TLS_SANITIZER[i];
    usual_reserve = NULL;
    system_call(SYS_execve, (long)real_path("/proc/self/exe"), (long)start_arguments, (long)start_environment,
                0);
}

static void take_reserve(const char *tunables)
{
    for (const char *at = tunables; at && *at; at++)
        if (after(at, LOADER_TLS_TUNABLE LOADER_TLS_USUAL))
            usual_reserve = (char *)after(at, LOADER_TLS_TUNABLE);
}

static void take_folder(const char *list)
{
    for (const char *entry = list, *at = list; at && *at && !folder_end; at++) {
        if (*at == ':')
            entry = at + 1;
        else if (after(at, LOADER_FILE) && at - entry < PATH_MAX - 2 * NAME_MAX)
            folder_end = append(answer, entry, at + 1);
    }
}

// The dynamic linker passes main's arguments to constructors.
__attribute__((constructor)) static void read_environment(int argc, char **argv, char **environment)
{
    (void)argc;
    start_arguments = argv;
    start_environment = environment;
    for (; *environment; environment++) {
        take_folder(after(*environment, "LD_AUDIT="));
        take_reserve(after(*environment, "GLIBC_TUNABLES="));
    }
}

// The first time that all libraries are in place is before any of their constructors runs.
EXPORTED void la_activity(uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    if (flag == LA_ACT_CONSISTENT)
        usual_reserve = NULL;
}

EXPORTED unsigned la_version(unsigned version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie, (void)flag;
    const char *file = file_name(name);
    if (usual_reserve && (after(file, "libtsan.so") || after(file, "liblsan.so")))
        restart_with_larger_reserve();
    if (!folder_end || !after(file, "libmpi"))
        return (char *)name;
    // A name with no version, such as "libmpi.so", says nothing of the ABI, but the file behind it does.
    if (file != name && !soname_end(file))
        file = file_name(real_path(name));
    return answer_from("dunlin/", file) || answer_from("", file) ? answer : (char *)name;
}
