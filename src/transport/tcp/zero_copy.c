#include "transport/tcp/zero_copy.h"

#include "base/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/uio.h>
#include <unistd.h>

// The pages pass through a pipe, which all sockets share and which is therefore always left empty.
static struct {
    int pipe_ends[2], nowhere;
    size_t pipe_bytes;
    bool tried;
} splicer = {.pipe_ends = {-1, -1}, .nowhere = -1};

static bool open_pipe(void)
{
    if (!splicer.tried) {
        splicer.tried = true;
        splicer.nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
        if (splicer.nowhere >= 0 && pipe2(splicer.pipe_ends, O_CLOEXEC | O_NONBLOCK) == 0)
            splicer.pipe_bytes =
                (size_t)larger(0, fcntl(splicer.pipe_ends[0], F_SETPIPE_SZ, 2 * SPLICE_BYTES_MAX));
    }
    return splicer.pipe_bytes > 0;
}

// Unlike send, splice has no flag against SIGPIPE.
static ssize_t splice_without_signal(int socket, size_t bytes)
{
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
    ssize_t sent = splice(splicer.pipe_ends[0], NULL, socket, NULL, bytes, SPLICE_F_NONBLOCK);
    int error = errno;
    if (sent < (ssize_t)bytes && !sigismember(&before, SIGPIPE))
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return sent;
}

ssize_t send_by_reference(int socket, const void *data, size_t bytes)
{
    struct iovec pages = {(void *)data, bytes};
    ssize_t held = open_pipe() ? vmsplice(splicer.pipe_ends[1], &pages, 1, SPLICE_F_NONBLOCK) : -1;
    if (held <= 0)
        return ZERO_COPY_REFUSED;
    ssize_t sent = splice_without_signal(socket, (size_t)held), left = held - larger(sent, 0);
    int error = errno;
    if (left > 0 &&
        splice(splicer.pipe_ends[0], NULL, splicer.nowhere, NULL, (size_t)left, SPLICE_F_NONBLOCK) != left)
        splicer.pipe_bytes = 0;
    errno = error;
    return sent < 0 && (error == EINVAL || error == ENOSYS || error == EPERM) ? ZERO_COPY_REFUSED : sent;
}
