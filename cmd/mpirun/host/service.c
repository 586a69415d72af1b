#include "mpirun/host/service.h"

#include "base/list.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/local_socket.h"
#include "boot/protocol.h"
#include "mpirun/host/arrivals.h"
#include "mpirun/host/deaths.h"
#include "mpirun/host/failures.h"
#include "mpirun/host/finish.h"
#include "mpirun/host/profile/buffers.h"
#include "mpirun/host/programs.h"
#include "mpirun/host/shared.h"
#include "mpirun/host/streams.h"
#include "mpirun/plan/topology.h"
#include "mpirun/protocol/address_page.h"
#include "mpirun/protocol/page_cache.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sodium/randombytes.h>
#include <string.h>
#include <unistd.h>

enum { NOBODY = -1 };

static struct list clients = EMPTY_LIST(clients);
static int listener;

// A script may run one MPI program after another. Each round is a job of its own to the library.
static struct {
    int number;
    int shared_file;
} current_round;

// ---- Joining

static void send_welcome(const struct rank *rank)
{
    uint32_t job_id = rank_job_id(rank);
    int profile = profile_buffers_open(rank, job_id);
    rank_tell(rank, &(struct note){.kind = NOTE_WELCOME,
                                   .value = (int32_t)job_id,
                                   .file_count = profile < 0 ? 2 : 3,
                                   .files = {host_file_descriptor(), current_round.shared_file, profile}});
    if (profile >= 0)
        close(profile);
    if (settings.fault_tolerance)
        rank_tell(rank,
                  &(struct note){.kind = NOTE_DEATHS, .file_count = 1, .files = {death_log_descriptor()}});
}

static void welcome(struct service_client *client, struct rank *rank)
{
    client->rank = rank;
    rank->client = client;
    rank->program = client->process;
    if (rank->programs)
        memset(wait_entry(rank), 0, WAIT_ENTRY_BYTES);
    programs_count(rank, client->process, "");
    if (rank->programs > current_round.number) {
        if (current_round.number)
            close(current_round.shared_file);
        current_round.number = rank->programs;
        current_round.shared_file = shared_file_of(NULL, 0);
    }
    if (!host.launch.facts.is_debugged)
        send_welcome(rank);
}

void service_release_held(void)
{
    host.launch.facts.is_debugged = false;
    for (const struct rank *rank = host.ranks; rank < host.ranks + host.rank_count; rank++)
        if (rank->client)
            send_welcome(rank);
}

static void refuse(const struct service_client *client, char *why)
{
    note_send(client->socket, &(struct note){.kind = NOTE_REFUSAL, .data = why, .bytes = strlen(why)});
    free(why);
}

static void lose_adopted(struct rank *rank, bool called_exit)
{
    if (rank->exited)
        return;
    rank->exited = true;
    failures_check_adopted(rank, called_exit);
    host.running--;
    finish_if_done();
}

static void hang_up(struct service_client *client)
{
    if (client->rank) {
        client->rank->client = NULL;
        profile_buffers_note_end(client->rank);
        if (host.adopts)
            lose_adopted(client->rank, false);
        else if (client->rank->in_use)
            failures_lose_program(client->rank, client->process);
    } else if (client->waits_as != NOBODY) {
        host_report(PACKET_FAILURE, 1, "rank %d on %s ended inside MPI_Init", client->waits_as, host.name);
    }
    list_remove(&client->link);
    trigger_cancel(&client->readable);
    close(client->socket);
    free(client);
}

// Whether a living program holds the rank. An open connection does not prove it, since a child that the
// program forked may have kept the socket.
static bool is_taken(struct rank *rank)
{
    service_drain(rank);
    if (rank->client && kill(rank->client->process, 0) && errno == ESRCH)
        hang_up(rank->client);
    return rank->client || (rank->uses_pmi && !rank->vanished.event);
}

static void keep_waiting(struct service_client *client, const struct note *note)
{
    struct rank_hello hello;
    memcpy(&hello, note->data, sizeof hello);
    client->waits_as = note->value;
    host_send((struct tree_packet){.kind = PACKET_PRESENT,
                                   .rank = note->value,
                                   .value = (int32_t)hello.job_id,
                                   .data = host.name,
                                   .bytes = (uint32_t)strlen(host.name)});
}

// The other launcher may have bound the ranks, so it is the union of their CPUs that counts.
static bool clients_are_oversubscribed(void)
{
    cpu_set_t all, own;
    CPU_ZERO(&all);
    list_each(link, &clients)
        if (sched_getaffinity(container_of(link, struct service_client, link)->process, sizeof own, &own) ==
            0)
            CPU_OR(&all, &all, &own);
    double quota = cgroup_cpu_quota();
    return (CPU_COUNT(&all) && CPU_COUNT(&all) < host.rank_count) || (quota > 0 && quota < host.rank_count);
}

void service_admit_waiting(void)
{
    host_file_create(clients_are_oversubscribed());
    list_each(link, &clients) {
        struct service_client *client = container_of(link, struct service_client, link);
        struct rank *rank = host_rank(client->waits_as);
        if (rank)
            welcome(client, rank);
    }
}

void service_dismiss_clients(int exit_status)
{
    list_each(link, &clients)
        note_send(container_of(link, struct service_client, link)->socket,
                  &(struct note){.kind = NOTE_END, .value = exit_status});
}

void service_kill_clients(void)
{
    list_each(link, &clients) {
        const struct service_client *client = container_of(link, struct service_client, link);
        if (client->rank && !client->rank->exited && client->process > 0)
            kill(client->process, SIGKILL);
    }
}

static void take_hello(struct service_client *client, const struct note *hello)
{
    struct rank *rank = host_rank(hello->value);
    if (hello->kind != NOTE_HELLO || strcmp(hello->data, DUNLIN_VERSION) != 0)
        refuse(client, format_string("the program loaded Dunlin %.32s, but mpirun is Dunlin " DUNLIN_VERSION,
                                     (const char *)hello->data));
    else if (host_file_descriptor() < 0)
        keep_waiting(client, hello);
    else if (!rank)
        refuse(client, format_string("the job has no rank %d on %s", hello->value, host.name));
    else if (is_taken(rank))
        note_send(client->socket, &(struct note){.kind = NOTE_ALONE});
    else if (rank->exited && !host.adopts)
        host_report(PACKET_FAILURE, 1, BACKGROUND_PROGRAM, rank->number, host.name);
    else if (rank->in_use || rank->reported)
        refuse(client, format_string("an earlier program of rank %d failed", rank->number));
    else
        welcome(client, rank);
}

// ---- Addresses. An `asker` holds a local rank in its high 32 bits, and the wanted rank in the low ones.

static void give_address(int64_t asker, const struct tree_packet *page)
{
    struct page_cursor cursor = {.data = page->data, .bytes = page->bytes};
    struct note note = {.kind = NOTE_ADDRESS, .value = (int32_t)asker, .data = cursor.entry.address};
    while (!note.bytes && page_next(&cursor))
        note.bytes = cursor.entry.rank == note.value ? cursor.address_bytes : 0;
    rank_tell(&host.ranks[asker >> 32], &note);
}

void service_take_page(const struct tree_packet *page)
{
    page_cache_put(page, give_address);
}

static void find_address(const struct rank *rank, int wanted)
{
    if (wanted < 0 || wanted >= host.launch.facts.rank_count)
        die("rank %d asked for the address of rank %d, which the job lacks", rank->number, wanted);
    int its_host = host.launch.ranks[wanted].host;
    if (page_cache_ask(its_host, (int64_t)(rank - host.ranks) << 32 | wanted, give_address))
        host_send((struct tree_packet){.kind = PACKET_WANT_PAGE, .value = its_host});
}

// ---- Listening

static void pass_message(struct rank *rank, enum tree_packet_kind kind, const struct note *note)
{
    rank->reported |= kind != PACKET_WARNING;
    streams_drain(rank);
    host_report(kind, note->value, "rank %d on %s: %s", rank->number, host.name, (const char *)note->data);
}

static void take_use(struct rank *rank, bool in_use)
{
    rank->in_use = in_use;
    rank->was_in_use |= in_use;
    if (settings.fault_tolerance && rank->was_in_use && !in_use)
        deaths_announce_finish(rank);
}

static void take_note(struct rank *rank, const struct note *note)
{
    switch (note->kind) {
    case NOTE_IN_USE: take_use(rank, note->value); break;
    case NOTE_LEAVING: lose_adopted(rank, true); break;
    case NOTE_NEEDS_ALL: programs_require_all(rank); break;
    case NOTE_ARRIVE: arrivals_take(rank, note); break;
    case NOTE_WANT_ADDRESS: find_address(rank, note->value); break;
    case NOTE_WANT_CACHE_SIZE: host_file_set_cache_size(host_cache_bytes(&host.setup.placement)); break;
    case NOTE_WARN: pass_message(rank, PACKET_WARNING, note); break;
    case NOTE_ABORT: pass_message(rank, PACKET_FAILURE, note); break;
    case NOTE_LOSS: pass_message(rank, PACKET_PEER_LOST, note); break;
    case NOTE_REQUEST:
        host_send((struct tree_packet){.kind = PACKET_REQUEST,
                                       .rank = rank->number,
                                       .value = note->value,
                                       .data = note->data,
                                       .bytes = (uint32_t)note->bytes});
        break;
    default: die("rank %d sent a malformed message", rank->number);
    }
}

void service_reply(const struct tree_packet *reply)
{
    const struct rank *rank = host_rank(reply->rank);
    if (rank)
        rank_tell(rank, &(struct note){.kind = reply->kind == PACKET_GRANTED ? NOTE_GRANTED : NOTE_DENIED,
                                       .value = reply->value,
                                       .data = reply->data,
                                       .bytes = reply->bytes});
}

static void listen_to(struct trigger *trigger)
{
    struct service_client *client = container_of(trigger, struct service_client, readable);
    struct note note;
    enum note_outcome outcome;
    while ((outcome = note_receive(client->socket, &note)) == RECEIVED) {
        if (client->rank)
            take_note(client->rank, &note);
        else
            take_hello(client, &note);
    }
    if (outcome == PEER_GONE)
        hang_up(client);
}

void service_drain(struct rank *rank)
{
    if (rank->client)
        rank->client->readable.run(&rank->client->readable);
}

static void accept_clients(UNUSED struct trigger *trigger)
{
    pid_t process;
    for (int socket; (socket = local_accept(listener, &process)) >= 0;) {
        struct service_client *client = allocate(sizeof *client);
        *client = (struct service_client){
            .socket = socket, .process = process, .waits_as = NOBODY, .readable.run = listen_to};
        list_append(&clients, &client->link);
        trigger_when_readable(&client->readable, socket);
        listen_to(&client->readable);
    }
    if (errno == EMFILE || errno == ENFILE)
        die("cannot accept a rank's connection: %s", describe_errno());
}

void service_listen_on(int socket)
{
    static struct trigger called = {.run = accept_clients};
    listener = socket;
    trigger_when_readable(&called, listener);
}

const char *service_listen(void)
{
    static char name[64];
    uint64_t unguessable;
    randombytes_buf(&unguessable, sizeof unguessable);
    snprintf(name, sizeof name, "dunlin-%016" PRIx64, unguessable);
    int socket = local_listen(name);
    if (socket < 0)
        die("cannot listen for ranks: %s", describe_errno());
    service_listen_on(socket);
    return name;
}
