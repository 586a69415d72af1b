// MPI_Comm_join: the two ends swap port names over the program's socket, and one connects to the other.
#include "api/calls.h"
#include "comm/comm.h"
#include "engine/engine.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

struct greeting {
    struct watch watch;
    char port_name[MPI_MAX_PORT_NAME];
    size_t received;
    status failure;
};

// Reads no further than the name: what follows on the socket is the program's.
static void on_readable(struct watch *watch, UNUSED uint32_t events)
{
    struct greeting *greeting = container_of(watch, struct greeting, watch);
    size_t missing = sizeof greeting->port_name - greeting->received;
    if (missing == 0 || greeting->failure)
        return;
    ssize_t got = recv(watch->descriptor, greeting->port_name + greeting->received, missing, MSG_DONTWAIT);
    if (got > 0)
        greeting->received += (size_t)got;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        greeting->failure = fail(MPI_ERR_OTHER, "cannot read from the socket: %s",
                                 got == 0 ? "the other end closed it" : strerror(errno));
}

static bool has_arrived(void *subject)
{
    const struct greeting *greeting = subject;
    return greeting->failure || greeting->received == sizeof greeting->port_name;
}

static void describe(void *subject, FILE *out)
{
    fprintf(out, "for the other end of socket %d", ((const struct greeting *)subject)->watch.descriptor);
}

static status join_through(int socket, const char port_name[MPI_MAX_PORT_NAME], struct comm **intercomm)
{
    if (send(socket, port_name, MPI_MAX_PORT_NAME, MSG_NOSIGNAL) != MPI_MAX_PORT_NAME)
        return fail(MPI_ERR_ARG, "cannot write to socket %d: %s", socket, strerror(errno));
    struct greeting theirs = {.watch = {socket, on_readable}};
    engine_watch(&theirs.watch, EPOLLIN);
    engine_wait(
        &(struct wait){.is_over = has_arrived, .describe = describe, .subject = &theirs, .external = true});
    engine_unwatch(&theirs.watch);
    TRY(theirs.failure);
    theirs.port_name[MPI_MAX_PORT_NAME - 1] = '\0';
    if (strcmp(port_name, theirs.port_name) < 0)
        return api_comm_accept(port_name, NULL, 0, &comm_self, intercomm);
    return api_comm_connect(theirs.port_name, NULL, 0, &comm_self, intercomm);
}

status api_comm_join(int fd, struct comm **intercomm)
{
    char port_name[MPI_MAX_PORT_NAME] = "";
    TRY(api_open_port(NULL, port_name));
    status result = join_through(fd, port_name, intercomm);
    api_close_port(port_name);
    return result;
}
