// Preloaded, this acts as an NFS client would: it has cached that out.dat is missing until its folder is
// opened, and it learns of an exceeded quota only when it writes back.
#include <errno.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int open(const char *path, int flags, ...)
{
    static bool was_missed, has_asked_anew;
    va_list arguments;
    va_start(arguments, flags);
    int permissions = flags & O_CREAT ? va_arg(arguments, int) : 0;
    va_end(arguments);
    has_asked_anew |= was_missed && (flags & O_DIRECTORY);
    if (strstr(path, "/out.dat") && !(flags & O_CREAT) && !has_asked_anew) {
        was_missed = true;
        errno = ENOENT;
        return -1;
    }
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, permissions);
}

int fsync(__attribute__((unused)) int fd)
{
    errno = EDQUOT;
    return -1;
}
