// Preloaded, it makes every file system look like Lustre, and prints the stripes that a file is given.
#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

int fstatfs(int fildes, struct statfs *buf)
{
    int result = (int)syscall(SYS_fstatfs, fildes, buf);
    buf->f_type = 0x0bd00bd0;
    return result;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    const uint32_t *words = va_arg(arguments, const uint32_t *);
    va_end(arguments);
    if (request != 0x4008669a)
        return (int)syscall(SYS_ioctl, fd, request, words);
    const char *when = fcntl(fd, F_GETFL) & O_ASYNC ? "delayed" : "too late";
    dprintf(STDOUT_FILENO, "%s: magic %#x, %u stripes of %u bytes\n", when, words[0], words[7] & 0xffff,
            words[6]);
    return 0;
}
