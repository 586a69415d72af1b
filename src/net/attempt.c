#include "net/attempt.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

void manager_watch(struct connection_manager *manager, int operation, int descriptor, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = descriptor};
    if (epoll_ctl(manager->epoll, operation, descriptor, &event) != 0)
        die("cannot watch a socket: %s", strerror(errno));
}

void manager_set_period(struct connection_manager *manager, int64_t period)
{
    struct timespec time = {period / SECOND, period % SECOND};
    if (manager->period != period)
        timerfd_settime(manager->timer, 0, &(struct itimerspec){time, time}, NULL);
    manager->period = period;
}

uint64_t manager_connections_made(const struct connection_manager *manager, uint64_t peer)
{
    return (uintptr_t)map_get(&manager->connections_made, peer);
}

void manager_hand_over(struct connection_manager *manager, uint64_t peer, int socket)
{
    map_put(&manager->connections_made, peer,
            (void *)(uintptr_t)(manager_connections_made(manager, peer) + 1));
    manager->options.connected(manager->options.owner, peer, socket);
}

void attempt_open(struct connection_manager *manager, struct attempt *attempt, int socket,
                  enum handshake_stage stage)
{
    attempt->socket = socket;
    attempt->stage = stage;
    attempt->received = 0;
    map_put(&manager->attempts, (uint64_t)socket, attempt);
    manager_watch(manager, EPOLL_CTL_ADD, socket, stage == CONNECTING ? EPOLLOUT : EPOLLIN);
}

int attempt_release(struct connection_manager *manager, struct attempt *attempt)
{
    map_remove(&manager->attempts, (uint64_t)attempt->socket);
    manager_watch(manager, EPOLL_CTL_DEL, attempt->socket, 0);
    attempt->stage = TO_RETRY;
    return attempt->socket;
}

int attempt_read(struct attempt *attempt, void *message, size_t bytes)
{
    ssize_t got = recv(attempt->socket, (char *)message + attempt->received, bytes - attempt->received, 0);
    if (got <= 0)
        return got < 0 ? errno : ECONNRESET;
    attempt->received = (attempt->received + (size_t)got) % bytes;
    return attempt->received ? EAGAIN : 0;
}

int attempt_write(const struct attempt *attempt, const void *message, size_t bytes)
{
    ssize_t sent = send(attempt->socket, message, bytes, MSG_NOSIGNAL);
    if (sent < 0)
        return errno;
    return (size_t)sent == bytes ? 0 : ENOBUFS;
}
