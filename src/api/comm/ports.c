// Ports. A port's name is an invitation to reach its process, and a number.
//
// The client's root knocks. The server's root says yes from MPI_Comm_accept, or no if the port is closed;
// the client then says yes, or no if it has given up. The two roots then bridge their groups.
#include "api/comm/ports.h"

#include "api/calls.h"
#include "api/comm/checks.h"
#include "api/comm/communicators.h"
#include "api/strings.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/dynamic.h"
#include "engine/blocked.h"
#include "transport/tcp/directory.h"

#include <inttypes.h>

enum word { WORD_KNOCK, WORD_YES, WORD_NO };
struct port_packet {
    uint64_t word, port, seed;
};

// One client's try at a port, as either end keeps it.
struct visit {
    struct list link;
    struct peer *peer;
    uint64_t port, seed;
    enum { VISIT_QUEUED, VISIT_ASKED, VISIT_AGREED, VISIT_REFUSED, VISIT_OVERDUE } stage;
};

struct comm *parent_comm;
static struct list visits = EMPTY_LIST(visits);
static struct map open_ports; // from number to name

static void say(struct peer *to, enum word word, uint64_t port, uint64_t seed)
{
    struct port_packet packet = {word, port, seed};
    peer_send_copy(to, PACKET_PORT, &packet, sizeof packet, NULL, 0);
}

static struct visit *visit_new(struct peer *peer, uint64_t port, uint64_t seed)
{
    struct visit *visit = duplicate(&(struct visit){.peer = peer, .port = port, .seed = seed}, sizeof *visit);
    list_append(&visits, &visit->link);
    return visit;
}

static void visit_free(struct visit *visit)
{
    list_remove(&visit->link);
    free(visit);
}

// Finds a queued visit by its port, or one that awaits an answer by its seed.
static struct visit *visit_find(bool queued, uint64_t key)
{
    list_each(link, &visits) {
        struct visit *visit = container_of(link, struct visit, link);
        if (queued ? visit->stage == VISIT_QUEUED && visit->port == key
                   : visit->stage == VISIT_ASKED && visit->seed == key)
            return visit;
    }
    return NULL;
}

static void on_packet(struct peer *from, const struct packet *packet)
{
    const struct port_packet *heard = packet->header;
    if (packet->header_bytes != sizeof *heard)
        return;
    struct visit *asked = heard->word == WORD_KNOCK ? NULL : visit_find(false, heard->seed);
    if (asked)
        asked->stage = heard->word == WORD_YES ? VISIT_AGREED : VISIT_REFUSED;
    else if (heard->word == WORD_KNOCK && map_get(&open_ports, heard->port))
        visit_new(from, heard->port, heard->seed);
    else if (heard->word != WORD_NO)
        say(from, WORD_NO, heard->port, heard->seed);
}

static void ports_start(void)
{
    packet_handlers[PACKET_PORT] = on_packet;
    blocked_context.knows_other_job = true;
}

status api_open_port(UNUSED struct info *info, char *port_name)
{
    static uint64_t opened;
    char invitation[INVITATION_BYTES];
    ports_start();
    TRY(directory_invite(invitation));
    char *name = format_string("%s:%" PRIu64, invitation, ++opened);
    map_put(&open_ports, opened, name);
    give_string(name, port_name, MPI_MAX_PORT_NAME);
    return OK;
}

// 0, which no port has, if the name is none.
static uint64_t port_number(const char *name)
{
    const char *colon = name ? strrchr(name, ':') : NULL;
    return colon ? strtoull(colon + 1, NULL, 10) : 0;
}

static status check_own_port(const char *name)
{
    const char *own = map_get(&open_ports, port_number(name));
    if (!own || strcmp(own, name) != 0)
        return fail(MPI_ERR_PORT, "this process has no open port of that name");
    return OK;
}

status api_close_port(const char *port_name)
{
    TRY(check_own_port(port_name));
    uint64_t port = port_number(port_name);
    free(map_remove(&open_ports, port));
    for (struct visit *visit; (visit = visit_find(true, port)); visit_free(visit))
        say(visit->peer, WORD_NO, port, visit->seed);
    engine_notify();
    return OK;
}

static bool is_answered(void *subject)
{
    const struct visit *visit = subject;
    return visit->stage != VISIT_ASKED || visit->peer->failure;
}

static void describe_visit(void *subject, FILE *out)
{
    char name[PEER_NAME_BYTES];
    fprintf(out, "for an answer from %s", peer_name(((const struct visit *)subject)->peer, name));
}

static bool ask(struct visit *visit, enum word word)
{
    visit->stage = VISIT_ASKED;
    say(visit->peer, word, visit->port, visit->seed);
    engine_wait(&(struct wait){
        .is_over = is_answered, .describe = describe_visit, .subject = visit, .external = true});
    return visit->stage == VISIT_AGREED;
}

// Frees the visit, which is NULL on all ranks but a root that succeeded.
static status bridge_visit(struct visit *visit, status result, int root, struct comm *comm,
                           struct comm **inter)
{
    process_id other = visit ? visit->peer->process : 0;
    uint64_t seed = visit ? visit->seed : 0;
    if (visit)
        visit_free(visit);
    return comm_bridge(comm, root, other, seed, result, inter);
}

status check_root_of(const struct comm *comm, int root)
{
    TRY(check_intracomm(comm));
    status result = check_member("the root", root, comm->size);
    return result ? fail(MPI_ERR_ROOT, "%s", status_message(result)) : OK;
}

// ---- The server

static bool has_news(void *subject)
{
    uint64_t port = *(const uint64_t *)subject;
    return visit_find(true, port) || !map_get(&open_ports, port);
}

static void describe_port(UNUSED void *subject, FILE *out)
{
    fputs("for another job to connect", out);
}

static status await_client(const char *port_name, struct visit **client)
{
    uint64_t port = port_number(port_name);
    for (;;) {
        TRY(check_own_port(port_name));
        engine_wait(&(struct wait){
            .is_over = has_news, .describe = describe_port, .subject = &port, .external = true});
        struct visit *visit = visit_find(true, port);
        if (visit && ask(visit, WORD_YES)) {
            *client = visit;
            return OK;
        }
        if (visit)
            visit_free(visit);
    }
}

status accept_on_port(const char *port_name, status result, int root, struct comm *comm, struct comm **inter)
{
    struct visit *client = NULL;
    ports_start();
    if (comm->rank == root && !result)
        result = await_client(port_name, &client);
    return bridge_visit(client, result, root, comm, inter);
}

status api_comm_accept(const char *port_name, UNUSED struct info *info, int root, struct comm *comm,
                       struct comm **newcomm)
{
    TRY(check_root_of(comm, root));
    return accept_on_port(port_name, OK, root, comm, newcomm);
}

// ---- The client

struct deadline {
    struct task task;
    struct visit *visit;
};

static void give_up(struct task *task)
{
    struct visit *visit = container_of(task, struct deadline, task)->visit;
    if (visit->stage == VISIT_ASKED)
        visit->stage = VISIT_OVERDUE;
}

static status find_server(const char *port_name, process_id *server)
{
    if (port_number(port_name) == 0)
        return fail(MPI_ERR_PORT, "'%.64s' is not a name from MPI_Open_port", port_name ? port_name : "");
    SCOPED char *invitation = duplicate_string(port_name);
    *strrchr(invitation, ':') = '\0';
    TRY(directory_accept_invitation(invitation + strspn(invitation, " \t"), server));
    return *server == this_process() ? fail(MPI_ERR_PORT, "a process cannot connect to its own port") : OK;
}

static status explain_refusal(const struct visit *visit, int64_t seconds)
{
    char name[PEER_NAME_BYTES];
    peer_name(visit->peer, name);
    if (visit->stage == VISIT_REFUSED)
        return fail(MPI_ERR_PORT, "%s has closed the port", name);
    if (visit->stage == VISIT_OVERDUE)
        return fail(MPI_ERR_PORT, "%s did not call MPI_Comm_accept within %" PRId64 " s (connect_timeout)",
                    name, seconds);
    return fail(MPI_ERR_PORT, "the port's process cannot be reached: %s",
                status_message(visit->peer->failure));
}

static status await_server(const char *port_name, int64_t seconds, struct visit **server)
{
    process_id process = 0;
    TRY(find_server(port_name, &process));
    struct visit *visit = visit_new(peer_of(process), port_number(port_name), comm_fresh_seed());
    struct deadline deadline = {.task.run = give_up, .visit = visit};
    if (seconds > 0)
        engine_queue_at(&deadline.task, clock_now() + seconds * SECOND);
    bool agreed = ask(visit, WORD_KNOCK);
    engine_unqueue(&deadline.task);
    if (!agreed) {
        status refusal = explain_refusal(visit, seconds);
        visit_free(visit);
        return refusal;
    }
    say(visit->peer, WORD_YES, visit->port, visit->seed);
    *server = visit;
    return OK;
}

static status connect_within(int64_t seconds, const char *port_name, int root, struct comm *comm,
                             struct comm **inter)
{
    struct visit *server = NULL;
    ports_start();
    status result = comm->rank == root ? await_server(port_name, seconds, &server) : OK;
    return bridge_visit(server, result, root, comm, inter);
}

// Scripts that were written for MPICH set its variable.
static int64_t default_timeout(void)
{
    const char *for_mpich = getenv("MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT");
    int seconds = 0;
    return for_mpich && text_to_int(for_mpich, 0, INT32_MAX, &seconds) ? seconds : settings.connect_timeout;
}

status api_comm_connect(const char *port_name, struct info *info, int root, struct comm *comm,
                        struct comm **newcomm)
{
    TRY(check_root_of(comm, root));
    int64_t seconds = smaller(info_get_number(info, "timeout", default_timeout()), INT32_MAX);
    return connect_within(seconds, port_name, root, comm, newcomm);
}

status connect_to_parent(void)
{
    if (!boot_parent_port())
        return OK;
    TRY(connect_within(0, boot_parent_port(), 0, &comm_world, &parent_comm));
    // The launcher counted this job's slots alone.
    job.universe_size = (int)larger(job.universe_size, job.size + parent_comm->peer_count);
    return api_comm_set_name(parent_comm, "MPI_COMM_PARENT");
}

status api_comm_get_parent(struct comm **parent)
{
    *parent = parent_comm;
    return OK;
}
