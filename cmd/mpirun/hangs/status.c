#include "mpirun/hangs/status.h"

#include "base/clock.h"
#include "base/memory.h"
#include "mpirun/hangs/hangs.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <unistd.h>

static struct {
    struct watchdog *watchdog;
    char *program;
    int64_t started_at;
} served;

socklen_t status_address(int job_number, struct sockaddr_un *address)
{
    SCOPED char *name = format_string(STATUS_SOCKET_NAME, geteuid(), job_number);
    return local_address(address, name);
}

static void hang_up(struct bufferevent *client, UNUSED void *subject)
{
    bufferevent_free(client);
}

static void drop(struct bufferevent *client, UNUSED short events, UNUSED void *subject)
{
    bufferevent_free(client);
}

static void reply(void *client, const char *lines)
{
    int seconds = (int)((clock_now() - served.started_at) / SECOND);
    bufferevent_setcb(client, NULL, hang_up, drop, NULL);
    evbuffer_add_printf(bufferevent_get_output(client), "job %d: %s, running for %d:%02d:%02d\n%s", getpid(),
                        served.program, seconds / 3600, seconds / 60 % 60, seconds % 60, lines);
}

static void welcome(struct evconnlistener *listener, int descriptor, UNUSED struct sockaddr *address,
                    UNUSED int address_bytes, UNUSED void *subject)
{
    struct bufferevent *client = NULL;
    if (local_peer_is_own(descriptor, NULL))
        client = bufferevent_socket_new(evconnlistener_get_base(listener), descriptor, BEV_OPT_CLOSE_ON_FREE);
    if (client)
        watchdog_describe(served.watchdog, reply, client);
    else
        close(descriptor);
}

void status_serve(struct event_base *events, struct watchdog *watchdog, const char *program)
{
    served.watchdog = watchdog;
    served.program = duplicate_string(program);
    served.started_at = clock_now();
    struct sockaddr_un address;
    socklen_t bytes = status_address(getpid(), &address);
    evconnlistener_new_bind(events, welcome, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, -1,
                            (struct sockaddr *)&address, (int)bytes);
}
