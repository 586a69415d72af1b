// A port's name is its process's port token (see tcp/directory.h), a colon and a number. The two roots shake
// hands, and then make the intercommunicator as leaders.
//
//   client              server
//     | --- REQUEST ---> |   queued until MPI_Comm_accept; refused at once if the port is closed
//     | <--- ACCEPT ---- |
//     | ---- ACCEPT ---> |   or REFUSE, if the client has timed out meanwhile
#include "dynamic/port.h"

#include "base/clock.h"
#include "base/memory.h"
#include "boot/deaths.h"
#include "comm/create.h"
#include "dynamic/construct.h"
#include "engine/blocked.h"
#include "transport/fabric.h"
#include "transport/tcp/directory.h"

#include <inttypes.h>

enum port_step { PORT_REQUEST, PORT_ACCEPT, PORT_REFUSE };
struct port_packet {
    uint64_t handshake, port, key;
};

// One client's attempt to connect, as either end keeps it.
struct port_attempt {
    struct list link;
    struct peer *peer;
    uint64_t port, key;
    enum { ATTEMPT_QUEUED, ATTEMPT_UNANSWERED, ATTEMPT_ACCEPTED, ATTEMPT_REFUSED, ATTEMPT_TIMED_OUT } state;
    struct task timeout;
    const struct comm *comm; // a client's, whose revocation ends the attempt
};

static struct {
    struct list attempts;
    struct map open; // from number to name
    uint64_t opened;
} ports = {.attempts = EMPTY_LIST(ports.attempts)};

static void send_handshake(struct peer *to, enum port_step handshake, uint64_t port, uint64_t key)
{
    struct port_packet packet = {handshake, port, key};
    peer_send_copy(to, PACKET_PORT, &packet, sizeof packet, NULL, 0);
}

static struct port_attempt *attempt_new(struct peer *peer, uint64_t port, uint64_t key)
{
    struct port_attempt *attempt =
        duplicate(&(struct port_attempt){.peer = peer, .port = port, .key = key}, sizeof *attempt);
    list_append(&ports.attempts, &attempt->link);
    return attempt;
}

static void attempt_free(struct port_attempt *attempt)
{
    list_remove(&attempt->link);
    free(attempt);
}

// Finds a queued attempt by its port, or an unanswered one by its key.
static struct port_attempt *attempt_find(unsigned state, uint64_t number)
{
    list_each(link, &ports.attempts) {
        struct port_attempt *attempt = container_of(link, struct port_attempt, link);
        if (attempt->state == state && (state == ATTEMPT_QUEUED ? attempt->port : attempt->key) == number)
            return attempt;
    }
    return NULL;
}

void port_on_packet(struct peer *from, const struct packet *packet)
{
    const struct port_packet *got = packet->header;
    if (packet->header_bytes != sizeof *got)
        return;
    struct port_attempt *answered =
        got->handshake == PORT_REQUEST ? NULL : attempt_find(ATTEMPT_UNANSWERED, got->key);
    if (answered)
        answered->state = got->handshake == PORT_ACCEPT ? ATTEMPT_ACCEPTED : ATTEMPT_REFUSED;
    else if (got->handshake == PORT_REQUEST && map_get(&ports.open, got->port))
        attempt_new(from, got->port, got->key);
    else if (got->handshake != PORT_REFUSE)
        send_handshake(from, PORT_REFUSE, got->port, got->key);
}

// The other end may be a rank of this job on another host.
static status ports_start(void)
{
    blocked_context.knows_other_job = true;
    return fabric_await_network();
}

status port_open(char name[MPI_MAX_PORT_NAME])
{
    char token[PORT_TOKEN_BYTES];
    TRY(ports_start());
    TRY(directory_own_port_token(token));
    snprintf(name, MPI_MAX_PORT_NAME, "%s:%" PRIu64, token, ++ports.opened);
    map_put(&ports.open, ports.opened, duplicate_string(name));
    return OK;
}

// 0, which no port has, for a malformed name.
static uint64_t port_number(const char *name)
{
    const char *colon = name ? strrchr(name, ':') : NULL;
    return colon ? strtoull(colon + 1, NULL, 10) : 0;
}

static status check_own_port(const char *name)
{
    const char *own = map_get(&ports.open, port_number(name));
    if (!own || strcmp(own, name) != 0)
        return fail(MPI_ERR_PORT, "this process has no open port of that name");
    return OK;
}

status port_close(const char *name)
{
    TRY(check_own_port(name));
    uint64_t port = port_number(name);
    free(map_remove(&ports.open, port));
    for (struct port_attempt *attempt; (attempt = attempt_find(ATTEMPT_QUEUED, port)); attempt_free(attempt))
        send_handshake(attempt->peer, PORT_REFUSE, port, attempt->key);
    engine_notify();
    return OK;
}

static bool is_answered(void *subject)
{
    const struct port_attempt *attempt = subject;
    return attempt->state != ATTEMPT_UNANSWERED || attempt->peer->failure ||
           (attempt->comm && attempt->comm->refusal);
}

static void describe_attempt(void *subject, FILE *out)
{
    char name[PEER_NAME_BYTES];
    fprintf(out, "for an answer from %s", peer_name(((const struct port_attempt *)subject)->peer, name));
}

// Whether the other end accepts.
static bool ask(struct port_attempt *attempt, enum port_step handshake)
{
    attempt->state = ATTEMPT_UNANSWERED;
    send_handshake(attempt->peer, handshake, attempt->port, attempt->key);
    engine_wait(&(struct wait){is_answered, describe_attempt, attempt, .external = true});
    return attempt->state == ATTEMPT_ACCEPTED;
}

// What a root has once its handshake has succeeded.
struct remote_root {
    process_id process;
    uint64_t key;
};

// ---- The server

struct acceptance {
    uint64_t port;
    process_id only_client;
    const struct comm *comm;
};

static bool has_client_or_is_closed(void *subject)
{
    const struct acceptance *acceptance = subject;
    return attempt_find(ATTEMPT_QUEUED, acceptance->port) || !map_get(&ports.open, acceptance->port) ||
           acceptance->comm->failure || process_is_dead(acceptance->only_client);
}

static void describe_port(UNUSED void *subject, FILE *out)
{
    fputs("for another job to connect", out);
}

static status await_client(const char *name, process_id only_client, const struct comm *comm,
                           struct remote_root *client)
{
    struct acceptance acceptance = {port_number(name), only_client, comm};
    for (bool accepted = false; !accepted;) {
        TRY(check_own_port(name));
        TRY(process_is_dead(only_client) ? death_error(only_client) : comm->failure);
        engine_wait(&(struct wait){has_client_or_is_closed, describe_port, &acceptance, .external = true});
        struct port_attempt *attempt = attempt_find(ATTEMPT_QUEUED, acceptance.port);
        if (!attempt)
            continue;
        accepted = ask(attempt, PORT_ACCEPT);
        *client = (struct remote_root){attempt->peer->process, attempt->key};
        attempt_free(attempt);
    }
    return OK;
}

status port_accept(const char *name, process_id only_client, int root, struct comm *comm, struct comm **inter)
{
    struct remote_root client = {0};
    TRY(ports_start());
    status error = comm->rank == root ? await_client(name, only_client, comm, &client) : OK;
    return construct_intercomm_with(comm, root, client.process, client.key, error, inter);
}

// ---- The client

static void time_out(struct task *task)
{
    struct port_attempt *attempt = container_of(task, struct port_attempt, timeout);
    if (attempt->state == ATTEMPT_UNANSWERED)
        attempt->state = ATTEMPT_TIMED_OUT;
}

static status find_server(const char *name, process_id *server)
{
    if (port_number(name) == 0)
        return fail(MPI_ERR_PORT, "'%.64s' is not a name from MPI_Open_port", name ? name : "");
    SCOPED char *token = duplicate_string(name);
    *strrchr(token, ':') = '\0';
    TRY(directory_use_port_token(token + strspn(token, " \t"), server));
    return *server == this_process() ? fail(MPI_ERR_PORT, "a process cannot connect to its own port") : OK;
}

static status explain_refusal(const struct port_attempt *attempt, int64_t seconds)
{
    char name[PEER_NAME_BYTES];
    peer_name(attempt->peer, name);
    TRY(attempt->comm->refusal);
    if (attempt->state == ATTEMPT_REFUSED)
        return fail(MPI_ERR_PORT, "%s has closed the port", name);
    if (attempt->state == ATTEMPT_TIMED_OUT)
        return fail(MPI_ERR_PORT, "%s did not call MPI_Comm_accept within %" PRId64 " s (connect_timeout)",
                    name, seconds);
    return fail(MPI_ERR_PORT, "the port's process cannot be reached: %s",
                status_message(attempt->peer->failure));
}

static status await_server(const char *name, int64_t seconds, const struct comm *comm,
                           struct remote_root *server)
{
    TRY(find_server(name, &server->process));
    server->key = comm_unique_seed();
    struct port_attempt *attempt = attempt_new(peer_of(server->process), port_number(name), server->key);
    attempt->timeout.run = time_out;
    attempt->comm = comm;
    if (seconds > 0)
        engine_queue_at(&attempt->timeout, clock_now() + seconds * SECOND);
    status error = ask(attempt, PORT_REQUEST) ? OK : explain_refusal(attempt, seconds);
    engine_unqueue(&attempt->timeout);
    if (!error)
        send_handshake(attempt->peer, PORT_ACCEPT, attempt->port, attempt->key);
    attempt_free(attempt);
    return error;
}

status port_connect(const char *name, int64_t seconds, int root, struct comm *comm, struct comm **inter)
{
    struct remote_root server = {0};
    TRY(ports_start());
    status error = comm->rank == root ? await_server(name, seconds, comm, &server) : OK;
    return construct_intercomm_with(comm, root, server.process, server.key, error, inter);
}
