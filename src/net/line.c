#include "net/line.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

void board_watch(struct switchboard *board, int operation, int descriptor, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = descriptor};
    if (epoll_ctl(board->epoll, operation, descriptor, &event) != 0)
        die("cannot watch a socket: %s", strerror(errno));
}

void board_set_period(struct switchboard *board, int64_t period)
{
    struct timespec time = {period / SECOND, period % SECOND};
    if (board->period != period)
        timerfd_settime(board->timer, 0, &(struct itimerspec){time, time}, NULL);
    board->period = period;
}

void line_open(struct switchboard *board, struct line *line, int socket, enum stage stage)
{
    line->socket = socket;
    line->stage = stage;
    line->received = 0;
    map_put(&board->lines, (uint64_t)socket, line);
    board_watch(board, EPOLL_CTL_ADD, socket, stage == CONNECTING ? EPOLLOUT : EPOLLIN);
}

int line_release(struct switchboard *board, struct line *line)
{
    map_remove(&board->lines, (uint64_t)line->socket);
    board_watch(board, EPOLL_CTL_DEL, line->socket, 0);
    line->stage = RESTING;
    return line->socket;
}

int line_read(struct line *line, void *message, size_t bytes)
{
    ssize_t got = recv(line->socket, (char *)message + line->received, bytes - line->received, 0);
    if (got <= 0)
        return got < 0 ? errno : ECONNRESET;
    line->received = (line->received + (size_t)got) % bytes;
    return line->received ? EAGAIN : 0;
}

int line_write(const struct line *line, const void *message, size_t bytes)
{
    ssize_t sent = send(line->socket, message, bytes, MSG_NOSIGNAL);
    if (sent < 0)
        return errno;
    return (size_t)sent == bytes ? 0 : ENOBUFS;
}
