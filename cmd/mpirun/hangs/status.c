#include "mpirun/hangs/status.h"

#include "base/clock.h"
#include "base/memory.h"
#include "boot/local_socket.h"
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

static const char *batch_job_id(void)
{
    static const char *const variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"};
    const char *id = NULL;
    for (size_t i = 0; i < LENGTH(variables) && !id; i++)
        id = getenv(variables[i]);
    return id ? id : "";
}

// squeue shows a task of an array as JOB_TASK.
static char *socket_name(void)
{
    const char *array = getenv("SLURM_ARRAY_JOB_ID"), *task = getenv("SLURM_ARRAY_TASK_ID");
    SCOPED char *in_array = array && task ? format_string(",%s_%s", array, task) : duplicate_string("");
    return format_string(STATUS_SOCKET_PREFIX "%u,%d,%s%s", geteuid(), getpid(), batch_job_id(), in_array);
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
    const char *batch = batch_job_id();
    evbuffer_add_printf(bufferevent_get_output(client), "job %d: %s, running for %d:%02d:%02d%s%s\n%s",
                        getpid(), served.program, seconds / 3600, seconds / 60 % 60, seconds % 60,
                        *batch ? " in batch job " : "", batch, lines);
}

static void accept_client(struct evconnlistener *listener, int descriptor, UNUSED struct sockaddr *address,
                          UNUSED int address_bytes, UNUSED void *subject)
{
    struct bufferevent *client = NULL;
    uid_t user = local_peer(descriptor).uid;
    if (user == geteuid() || user == 0)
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
    SCOPED char *name = socket_name();
    socklen_t bytes = local_address(&address, name);
    evconnlistener_new_bind(events, accept_client, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, -1,
                            (struct sockaddr *)&address, (int)bytes);
}
