#include "mpirun/host/pmi/pmix_proxy.h"

#include "base/memory.h"
#include "boot/protocol.h"
#include "mpirun/host/pmi/client.h"
#include "mpirun/host/pmi/fence.h"
#include "mpirun/host/pmi/pmix_server.h"
#include "mpirun/host/shared.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GREETING_BYTES_MAX = 4096, MILLISECONDS_TO_LEAVE = 1000 };

static struct process server;
static int channel = -1;
static int server_port; // 0 until the server is ready
static struct trigger readable;

static void release_fence(void *serial, const char *data, size_t bytes)
{
    int file = shared_file_of(data, bytes);
    note_send(channel, &(struct note){.kind = PMIX_NOTE_FENCED,
                                      .value = (int32_t)(intptr_t)serial,
                                      .file_count = 1,
                                      .files = {file}});
    close(file);
}

static void enter_fence(const struct note *note)
{
    const struct pmix_fence *fence = note->data;
    size_t bytes;
    SCOPED char *data = shared_file_read(note->files[0], &bytes);
    fence_enter(fence->tag, fence->host_count, data, bytes, release_fence, (void *)(intptr_t)note->value);
}

static void take_notes(UNUSED struct trigger *trigger)
{
    struct note note;
    enum note_outcome outcome;
    while ((outcome = note_receive(channel, &note)) == RECEIVED) {
        switch (note.kind) {
        case PMIX_NOTE_READY: server_port = note.value; break;
        case PMIX_NOTE_FENCE: enter_fence(&note); break;
        case PMIX_NOTE_FINALIZED: pmi_rank_finalize(host_rank(note.value)); break;
        case PMIX_NOTE_ABORT: pmi_rank_abort(host_rank(note.value), *(const int *)note.data); break;
        case PMIX_NOTE_UNSERVED: pmi_rank_refuse(host_rank(note.value), note.data); break;
        default:
            host_report(
                PACKET_FAILURE, 1,
                "the ranks on %s do not use Dunlin's library, and their own MPI needs a PMIx server: %s",
                host.name, (const char *)note.data);
        }
    }
    if (outcome == PEER_GONE)
        trigger_cancel(&readable);
}

static void on_server_end(UNUSED struct process *process, int wait_status)
{
    take_notes(NULL);
    host_report(PACKET_FAILURE, 1, "the PMIx server on %s %s", host.name, describe_end(wait_status));
}

// The library has threads, and must not share the daemon's libevent or crash it, so it gets its own process.
static void start_server(void)
{
    int ends[2];
    pid_t id;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || (id = fork()) < 0)
        die("cannot start the PMIx server: %s", describe_errno());
    if (id == 0)
        pmix_server_run(ends[1]);
    close(ends[1]);
    channel = ends[0];
    server.ended = on_server_end;
    process_watch(&server, id);
    readable.run = take_notes;
    trigger_when_readable(&readable, channel);
    poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, -1);
    take_notes(NULL);
}

static void pass_on(struct bufferevent *from, void *subject)
{
    const struct pmi_client *client = subject;
    bufferevent_write_buffer(from == client->stream ? client->server : client->stream,
                             bufferevent_get_input(from));
}

static void connect_to_server(struct pmi_client *client)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)server_port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address, sizeof address))
        die("cannot reach the PMIx server: %s", describe_errno());
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    evutil_make_socket_nonblocking(connection);
    client->server = bufferevent_socket_new(events, connection, BEV_OPT_CLOSE_ON_FREE);
    bufferevent_setcb(client->server, pass_on, NULL, pmi_client_on_hangup, client);
    bufferevent_enable(client->server, EV_READ);
}

// In every version of PMIx, a client's first message has its namespace, a zero byte, and its rank in network
// byte order. Gives -1 until those have arrived.
static int rank_in_greeting(struct evbuffer *input)
{
    size_t name_bytes = strlen(pmi_job_name()) + 1;
    struct evbuffer_ptr at = evbuffer_search(input, pmi_job_name(), name_bytes, NULL);
    uint32_t rank;
    bool arrived = at.pos >= 0 && evbuffer_ptr_set(input, &at, name_bytes, EVBUFFER_PTR_ADD) == 0 &&
                   evbuffer_copyout_from(input, &at, &rank, sizeof rank) == sizeof rank;
    return arrived ? (int)(ntohl(rank) & INT32_MAX) : -1;
}

// Before the namespace comes the client's credential: "native", a length, and its user and group ids. In a
// user namespace, as with Podman or --fakeroot, those ids are not the host's. The kernel has already shown
// that the client is our user, so they are replaced by ours.
static void translate_credential(struct evbuffer *input)
{
    static const char heading[] = "native\0\0\0\0\10";
    uint32_t ids[] = {geteuid(), getegid()};
    char *greeting = (char *)evbuffer_pullup(input, -1);
    char *at = memmem(greeting, evbuffer_get_length(input) - sizeof ids, heading, sizeof heading - 1);
    if (at)
        memcpy(at + sizeof heading - 1, ids, sizeof ids);
}

void pmix_proxy_serve(struct bufferevent *stream, void *subject)
{
    struct pmi_client *client = subject;
    if (!client->rank) {
        int number = rank_in_greeting(bufferevent_get_input(stream));
        if (number < 0 && evbuffer_get_length(bufferevent_get_input(stream)) > GREETING_BYTES_MAX)
            pmi_client_close(client);
        if (number < 0 || !pmi_client_join(client, number, "PMIx"))
            return;
        translate_credential(bufferevent_get_input(stream));
        if (channel < 0)
            start_server();
        if (server_port && readable.event)
            connect_to_server(client);
    }
    // With no server, the rank waits here for the end of the job. It might otherwise go on as a singleton.
    if (client->server)
        pass_on(stream, client);
}

void pmix_proxy_close(void)
{
    if (!server.id)
        return;
    trigger_cancel(&readable);
    shutdown(channel, SHUT_WR);
    poll(&(struct pollfd){.fd = channel, .events = POLLRDHUP}, 1, MILLISECONDS_TO_LEAVE);
    kill(server.id, SIGKILL);
    waitpid(server.id, NULL, 0);
    server.id = 0;
}
