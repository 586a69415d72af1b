#include "boot/local_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

socklen_t local_address(struct sockaddr_un *address, const char *name)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "%s", name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

static int give_up(int socket, int error)
{
    close(socket);
    errno = error;
    return -1;
}

struct ucred local_peer(int socket)
{
    struct ucred credentials = {.uid = (uid_t)-1};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials});
    return credentials;
}

static int if_own(int socket, pid_t *peer)
{
    struct ucred credentials = local_peer(socket);
    if (peer)
        *peer = credentials.pid;
    return credentials.uid == geteuid() ? socket : give_up(socket, EPERM);
}

int local_listen(const char *name)
{
    struct sockaddr_un address;
    socklen_t bytes = local_address(&address, name);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener >= 0 && (bind(listener, (struct sockaddr *)&address, bytes) || listen(listener, SOMAXCONN)))
        return give_up(listener, errno);
    return listener;
}

int local_connect(const char *name)
{
    struct sockaddr_un address;
    socklen_t bytes = local_address(&address, name);
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return -1;
    if (TEMP_FAILURE_RETRY(connect(connection, (struct sockaddr *)&address, bytes)))
        return give_up(connection, errno);
    return if_own(connection, NULL);
}

int local_accept(int listener, pid_t *peer)
{
    int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    return connection < 0 ? -1 : if_own(connection, peer);
}
