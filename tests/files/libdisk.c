// Preloaded, this counts a rank's pwrite and fsync calls. With LOCKS=none it refuses record locks, as Lustre
// without the option flock does. With LOCKS=local it grants them all, as if each rank had a host to itself.
#include <errno.h>
#include <linux/fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

atomic_int pwrite_calls, fsync_calls;

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    pwrite_calls++;
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

int fsync(int fd)
{
    fsync_calls++;
    return (int)syscall(SYS_fsync, fd);
}

int fcntl(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    struct flock *lock = va_arg(arguments, struct flock *);
    va_end(arguments);
    const char *locks = getenv("LOCKS");
    if (!locks || command < F_OFD_GETLK || command > F_OFD_SETLKW)
        return (int)syscall(SYS_fcntl, fd, command, lock);
    if (command == F_OFD_GETLK)
        lock->l_type = F_UNLCK;
    errno = ENOSYS;
    return strcmp(locks, "none") == 0 ? -1 : 0;
}
