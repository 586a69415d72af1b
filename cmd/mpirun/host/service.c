#include "mpirun/host/service.h"

#include "base/list.h"
#include "base/memory.h"
#include "boot/local_socket.h"
#include "boot/protocol.h"
#include "mpirun/host/programs.h"
#include "mpirun/host/shared.h"
#include "mpirun/host/streams.h"
#include "mpirun/plan/topology.h"
#include "mpirun/profile/ledgers.h"

#include <errno.h>
#include <event2/buffer.h>
#include <inttypes.h>
#include <signal.h>
#include <sodium/randombytes.h>
#include <string.h>
#include <unistd.h>

// A process that has connected.
struct caller {
    struct list link;
    int socket;
    pid_t process;
    struct rank *rank; // NULL until it has said hello
    int waits_as;      // the rank that it is, while it waits to be adopted; else NOBODY
    struct trigger readable;
};

enum { NOBODY = -1 };

static struct list callers = EMPTY_LIST(callers);
static int listener;

// A script may run one MPI program after another. Each round is a job of its own to the library.
static struct {
    int number;
    int shared_file;
} current_round;

static int arrived;
static struct evbuffer *arrived_cards;

static void tell(const struct rank *rank, const struct note *note)
{
    // A rank that has just died is reported for that.
    if (rank->caller && !note_send(rank->caller->socket, note) && errno != EPIPE && errno != ECONNRESET)
        die("cannot answer rank %d: %s", rank->number, describe_errno());
}

// ---- Joining

static void send_welcome(const struct rank *rank)
{
    uint32_t job_id = host.launch.facts.job_id + (uint32_t)rank->programs - 1;
    int ledger = ledgers_open(rank, job_id);
    tell(rank, &(struct note){.kind = NOTE_WELCOME,
                              .value = (int32_t)job_id,
                              .file_count = ledger < 0 ? 2 : 3,
                              .files = {host_file_descriptor(), current_round.shared_file, ledger}});
    if (ledger >= 0)
        close(ledger);
}

static void welcome(struct caller *caller, struct rank *rank)
{
    caller->rank = rank;
    rank->caller = caller;
    if (rank->programs)
        memset(board_slot(rank), 0, BOARD_SLOT_BYTES);
    programs_count(rank, caller->process, "");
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
        if (rank->caller)
            send_welcome(rank);
}

static void refuse(const struct caller *caller, char *why)
{
    note_send(caller->socket, &(struct note){.kind = NOTE_REFUSAL, .data = why, .bytes = strlen(why)});
    free(why);
}

static void hang_up(struct caller *caller)
{
    if (caller->rank) {
        caller->rank->caller = NULL;
        ledgers_note_end(caller->rank);
        if (host.adopts)
            host_lose_adopted(caller->rank, false);
        else if (caller->rank->in_use)
            host_lose_program(caller->rank, caller->process);
    } else if (caller->waits_as != NOBODY) {
        host_report(PACKET_FAILURE, 1, "rank %d on %s ended inside MPI_Init", caller->waits_as, host.name);
    }
    list_remove(&caller->link);
    trigger_cancel(&caller->readable);
    close(caller->socket);
    free(caller);
}

// The connection outlives its program if that forked and left the child behind.
static bool is_taken(struct rank *rank)
{
    service_drain(rank);
    if (rank->caller && kill(rank->caller->process, 0) && errno == ESRCH)
        hang_up(rank->caller);
    return rank->caller || (rank->uses_pmi && !rank->vanished.event);
}

static void keep_waiting(struct caller *caller, int rank)
{
    caller->waits_as = rank;
    host_send((struct packet){
        .kind = PACKET_PRESENT, .rank = rank, .data = host.name, .bytes = (uint32_t)strlen(host.name)});
}

// Their launcher may have bound them, so only their CPUs together show whether they must share.
static bool callers_are_crowded(void)
{
    cpu_set_t all, own;
    CPU_ZERO(&all);
    list_each(link, &callers)
        if (sched_getaffinity(container_of(link, struct caller, link)->process, sizeof own, &own) == 0)
            CPU_OR(&all, &all, &own);
    double quota = cgroup_cpu_quota();
    return (CPU_COUNT(&all) && CPU_COUNT(&all) < host.rank_count) || (quota > 0 && quota < host.rank_count);
}

void service_admit_waiting(void)
{
    host_file_create(callers_are_crowded());
    list_each(link, &callers) {
        struct caller *caller = container_of(link, struct caller, link);
        struct rank *rank = host_rank(caller->waits_as);
        if (rank)
            welcome(caller, rank);
    }
}

void service_dismiss_callers(int exit_status)
{
    list_each(link, &callers)
        note_send(container_of(link, struct caller, link)->socket,
                  &(struct note){.kind = NOTE_END, .value = exit_status});
}

void service_kill_callers(void)
{
    list_each(link, &callers) {
        const struct caller *caller = container_of(link, struct caller, link);
        if (caller->rank && !caller->rank->exited && caller->process > 0)
            kill(caller->process, SIGKILL);
    }
}

static void take_hello(struct caller *caller, const struct note *hello)
{
    struct rank *rank = host_rank(hello->value);
    if (hello->kind != NOTE_HELLO || strcmp(hello->data, DUNLIN_VERSION) != 0)
        refuse(caller, format_string("the program loaded Dunlin %.32s, but mpirun is Dunlin " DUNLIN_VERSION,
                                     (const char *)hello->data));
    else if (host_file_descriptor() < 0)
        keep_waiting(caller, hello->value);
    else if (!rank)
        refuse(caller, format_string("the job has no rank %d on %s", hello->value, host.name));
    else if (is_taken(rank))
        note_send(caller->socket, &(struct note){.kind = NOTE_ALONE});
    else if (rank->exited && !host.adopts)
        host_report(PACKET_FAILURE, 1, BACKGROUND_PROGRAM, rank->number, host.name);
    else if (rank->in_use || rank->reported)
        refuse(caller, format_string("an earlier program of rank %d failed", rank->number));
    else
        welcome(caller, rank);
}

// ---- The barrier

void service_release(const struct packet *release)
{
    struct note note = {.kind = NOTE_RELEASE, .value = release->value};
    if (release->bytes)
        note.files[note.file_count++] = shared_file_of(release->data, release->bytes);
    for (int i = 0; i < host.rank_count; i++)
        tell(&host.ranks[i], &note);
    if (note.file_count)
        close(note.files[0]);
}

static void take_arrival(const struct rank *rank, const struct note *note)
{
    if (note->value) {
        static const char padding[8];
        struct card card = {.rank = rank->number, .bytes = (int32_t)note->bytes};
        evbuffer_add(arrived_cards, &card, sizeof card);
        evbuffer_add(arrived_cards, note->data, note->bytes);
        evbuffer_add(arrived_cards, padding, card_size(card.bytes) - sizeof card - note->bytes);
    }
    if (++arrived < host.rank_count)
        return;
    arrived = 0;
    size_t bytes = evbuffer_get_length(arrived_cards);
    if (host.rank_count == host.launch.facts.rank_count && bytes == 0)
        service_release(&(struct packet){0});
    else
        host_send((struct packet){.kind = PACKET_ARRIVED,
                                  .data = (char *)evbuffer_pullup(arrived_cards, -1),
                                  .bytes = (uint32_t)bytes});
    evbuffer_drain(arrived_cards, bytes);
}

// ---- Listening

static void pass_message(struct rank *rank, enum packet_kind kind, const struct note *note)
{
    rank->reported |= kind != PACKET_WARNING;
    streams_drain(rank);
    host_report(kind, note->value, "rank %d on %s: %s", rank->number, host.name, (const char *)note->data);
}

static void take_note(struct rank *rank, const struct note *note)
{
    switch (note->kind) {
    case NOTE_IN_USE: rank->in_use = note->value; break;
    case NOTE_LEAVING: host_lose_adopted(rank, true); break;
    case NOTE_NEEDS_ALL: programs_require_all(rank); break;
    case NOTE_ARRIVE: take_arrival(rank, note); break;
    case NOTE_WARN: pass_message(rank, PACKET_WARNING, note); break;
    case NOTE_ABORT: pass_message(rank, PACKET_FAILURE, note); break;
    case NOTE_LOSS: pass_message(rank, PACKET_PEER_LOST, note); break;
    case NOTE_REQUEST:
        host_send((struct packet){.kind = PACKET_REQUEST,
                                  .rank = rank->number,
                                  .value = note->value,
                                  .data = note->data,
                                  .bytes = (uint32_t)note->bytes});
        break;
    default: die("rank %d sent a malformed message", rank->number);
    }
}

void service_reply(const struct packet *reply)
{
    const struct rank *rank = host_rank(reply->rank);
    if (rank)
        tell(rank, &(struct note){.kind = reply->kind == PACKET_GRANTED ? NOTE_GRANTED : NOTE_DENIED,
                                  .value = reply->value,
                                  .data = reply->data,
                                  .bytes = reply->bytes});
}

static void listen_to(struct trigger *trigger)
{
    struct caller *caller = container_of(trigger, struct caller, readable);
    struct note note;
    enum receipt receipt;
    while ((receipt = note_receive(caller->socket, &note)) == RECEIVED) {
        if (caller->rank)
            take_note(caller->rank, &note);
        else
            take_hello(caller, &note);
    }
    if (receipt == PEER_GONE)
        hang_up(caller);
}

void service_drain(struct rank *rank)
{
    if (rank->caller)
        rank->caller->readable.run(&rank->caller->readable);
}

static void accept_callers(UNUSED struct trigger *trigger)
{
    pid_t process;
    for (int socket; (socket = local_accept(listener, &process)) >= 0;) {
        struct caller *caller = allocate(sizeof *caller);
        *caller = (struct caller){
            .socket = socket, .process = process, .waits_as = NOBODY, .readable.run = listen_to};
        list_append(&callers, &caller->link);
        trigger_when_readable(&caller->readable, socket);
        listen_to(&caller->readable);
    }
    if (errno == EMFILE || errno == ENFILE)
        die("cannot accept a rank's connection: %s", describe_errno());
}

void service_listen_on(int socket)
{
    static struct trigger called = {.run = accept_callers};
    listener = socket;
    arrived_cards = evbuffer_new();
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
