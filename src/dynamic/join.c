// MPI_Comm_join: the two ends exchange port names over the program's socket, and one connects to the other.
#include "base/settings.h"
#include "dynamic/port.h"
#include "engine/engine.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

struct incoming_name {
    struct watch watch;
    char port_name[MPI_MAX_PORT_NAME];
    size_t received;
    status failure;
};

// Reads no further than the name: what follows on the socket is the program's.
static void on_readable(struct watch *watch, UNUSED uint32_t events)
{
    struct incoming_name *incoming_name = container_of(watch, struct incoming_name, watch);
    size_t missing = sizeof incoming_name->port_name - incoming_name->received;
    if (missing == 0 || incoming_name->failure)
        return;
    ssize_t got =
        recv(watch->descriptor, incoming_name->port_name + incoming_name->received, missing, MSG_DONTWAIT);
    if (got > 0)
        incoming_name->received += (size_t)got;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        incoming_name->failure = fail(MPI_ERR_OTHER, "cannot read from the socket: %s",
                                      got == 0 ? "the other end closed it" : strerror(errno));
}

static bool has_arrived(void *subject)
{
    const struct incoming_name *incoming_name = subject;
    return incoming_name->failure || incoming_name->received == sizeof incoming_name->port_name;
}

static void describe(void *subject, FILE *out)
{
    fprintf(out, "for the other end of socket %d", ((const struct incoming_name *)subject)->watch.descriptor);
}

static status join_through(int socket, const char port_name[MPI_MAX_PORT_NAME], struct comm **intercomm)
{
    if (send(socket, port_name, MPI_MAX_PORT_NAME, MSG_NOSIGNAL) != MPI_MAX_PORT_NAME)
        return fail(MPI_ERR_ARG, "cannot write to socket %d: %s", socket, strerror(errno));
    struct incoming_name theirs = {.watch = {socket, on_readable}};
    engine_watch(&theirs.watch, EPOLLIN);
    engine_wait(
        &(struct wait){.is_over = has_arrived, .describe = describe, .subject = &theirs, .external = true});
    engine_unwatch(&theirs.watch);
    TRY(theirs.failure);
    theirs.port_name[MPI_MAX_PORT_NAME - 1] = '\0';
    if (strcmp(port_name, theirs.port_name) < 0)
        return port_accept(port_name, 0, 0, &comm_self, intercomm);
    return port_connect(theirs.port_name, settings.connect_timeout, 0, &comm_self, intercomm);
}

status port_join(int socket, struct comm **intercomm)
{
    char port_name[MPI_MAX_PORT_NAME] = "";
    TRY(port_open(port_name));
    status result = join_through(socket, port_name, intercomm);
    port_close(port_name);
    return result;
}
