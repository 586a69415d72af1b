#include "mpirun/host/daemon.h"

#include "base/memory.h"
#include "base/settings.h"
#include "boot/protocol.h"
#include "engine/board.h"
#include "mpirun/hangs/hangs.h"
#include "mpirun/host/feed.h"
#include "mpirun/host/pmi/fence.h"
#include "mpirun/host/pmi/pmi.h"
#include "mpirun/host/service.h"
#include "mpirun/host/shared.h"
#include "mpirun/host/start.h"
#include "mpirun/host/streams.h"
#include "mpirun/profile/ledgers.h"
#include "mpirun/tree/tree.h"
#include "mpirun/words.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// How long a shell or script gets to show how its MPI program ended. A rank's own process shows that as soon
// as the kernel is done with it, unless it has only gone on to another program.
static const double SECONDS_FOR_WRAPPER = 0.3, SECONDS_FOR_OWN_PROCESS = 3;
static const double SECONDS_FOR_READER = 1, SECONDS_BETWEEN_CHECKS = 0.05;

struct host host;

static struct link uplink;
static bool told_to_pause, failed, ending, finished;
static int running;

struct rank *host_rank(int number)
{
    if (number < 0 || number >= host.launch.facts.rank_count || host.launch.ranks[number].host != host.number)
        return NULL;
    struct rank *rank = host.ranks;
    while (rank->number != number)
        rank++;
    return rank;
}

void host_send(struct packet packet)
{
    packet.host = host.number;
    link_send(&uplink, &packet);
}

void host_report(enum packet_kind kind, int value, const char *format, ...)
{
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    host_send((struct packet){.kind = kind, .value = value, .data = text, .bytes = (uint32_t)strlen(text)});
}

// A reader that has stopped reading the output must not cost a failed job its trace.
bool host_is_held_back(void)
{
    return (told_to_pause && !(finished && ending)) || uplink.congested;
}

static void signal_ranks(int number)
{
    for (const struct rank *rank = host.ranks; rank < host.ranks + host.rank_count; rank++)
        if (rank->process.id && kill(-rank->process.id, number))
            kill(rank->process.id, number);
    // Adopted ranks get the other signals from their own launcher.
    if (number == SIGKILL)
        service_kill_callers();
}

static void report_finished(void)
{
    host_send((struct packet){.kind = PACKET_FINISHED});
}

static void finish(void)
{
    if (finished)
        return;
    finished = true;
    pmi_close();
    if (ending)
        process_sweep();
    streams_close();
    ledgers_close(report_finished);
}

static void stop_waiting_for_stragglers(struct trigger *trigger)
{
    // A slow reader of mpirun's output is not their fault.
    if (host_is_held_back()) {
        trigger_after(trigger, SECONDS_FOR_READER);
        return;
    }
    for (int i = 0; i < host.rank_count; i++)
        streams_drain(&host.ranks[i]);
    if (streams_are_open())
        host_report(
            PACKET_WARNING, false,
            "what the ranks on %s left running has held their output for %g s (the setting kill_delay); "
            "it is not waited for, and can write no more",
            host.name, settings.kill_delay);
    finish();
}

// A program whose script has died may still be saving its work. mpirun decides when its time is up.
static void finish_when_all_have_exited(struct trigger *trigger)
{
    if (!finished && (streams_are_open() || process_signal_leftovers(0)))
        trigger_after(trigger, SECONDS_BETWEEN_CHECKS);
    else
        finish();
}

static void finish_if_done(void)
{
    static struct trigger deadline = {.run = stop_waiting_for_stragglers};
    if (running || finished)
        return;
    if (failed || ending) {
        deadline.run = finish_when_all_have_exited;
        deadline.run(&deadline);
    } else if (!streams_are_open()) {
        finish();
    } else if (!deadline.event) {
        trigger_after(&deadline, settings.kill_delay);
    }
}

// Reading debug information can take seconds, in which the crash's consequences on other hosts must not be
// taken for the cause.
static void report_crash(const struct rank *rank, int signal_number)
{
    SCOPED char *heading = format_string("rank %d on %s was killed by %s", rank->number, host.name,
                                         describe_signal(signal_number));
    host_report(PACKET_CRASH, 128 + signal_number, "%s", heading);
    SCOPED char *backtrace = hangs_explain_crash(board_slot(rank));
    host_report(PACKET_FAILURE, 128 + signal_number, "%s\n%s", heading, backtrace ? backtrace : "");
}

static void report_failure(struct rank *rank, enum packet_kind kind, int exit_status, const char *what,
                           const char *when)
{
    if (rank->reported || ending)
        return;
    rank->reported = true;
    failed |= kind == PACKET_FAILURE;
    streams_drain(rank);
    // The program's own record also tells how it ended when we are not its parent.
    int crash = ((const struct board_slot *)board_slot(rank))->crash.signal;
    if (crash > 0 && crash < NSIG)
        report_crash(rank, crash);
    else
        host_report(kind, exit_status ? exit_status : 1, "rank %d on %s %s%s", rank->number, host.name, what,
                    when);
}

static void report_vanished(struct trigger *trigger)
{
    report_failure(container_of(trigger, struct rank, vanished), PACKET_FAILURE, 1, "ended",
                   " without calling MPI_Finalize");
}

void host_lose_program(struct rank *rank, pid_t program)
{
    rank->vanished.run = report_vanished;
    trigger_after(&rank->vanished,
                  program == rank->process.id ? SECONDS_FOR_OWN_PROCESS : SECONDS_FOR_WRAPPER);
}

// Only the rank that ran the fewest MPI programs can leave others waiting for it.
static void report_exit(const struct rank *rank)
{
    static int fewest = INT32_MAX;
    if (rank->programs < fewest) {
        fewest = rank->programs;
        host_send((struct packet){.kind = PACKET_EXITED, .rank = rank->number, .value = fewest});
    }
}

static void on_rank_end(struct process *process, int wait_status)
{
    struct rank *rank = container_of(process, struct rank, process);
    rank->exited = true;
    service_drain(rank);
    int exit_status = exit_status_of(wait_status);
    if (WIFSIGNALED(wait_status))
        report_failure(rank, PACKET_FAILURE, exit_status, describe_end(wait_status), "");
    else if (rank->in_use)
        report_failure(rank, PACKET_FAILURE, exit_status, describe_end(wait_status),
                       " without calling MPI_Finalize");
    else if (exit_status && !settings.abort_on_nonzero && !ending)
        host_report(PACKET_WARNING, false, "rank %d on %s %s", rank->number, host.name,
                    describe_end(wait_status));
    else if (exit_status)
        report_failure(rank, rank->programs ? PACKET_LATE_FAILURE : PACKET_FAILURE, exit_status,
                       describe_end(wait_status), "");
    if (!ending)
        report_exit(rank);
    running--;
    finish_if_done();
}

static void on_rank_stop(struct process *process, int signal_number)
{
    if (signal_number == SIGTTIN || signal_number == SIGTTOU)
        host_report(PACKET_WARNING, false,
                    "rank %d on %s is stopped, because it used /dev/tty, which only mpirun may",
                    container_of(process, struct rank, process)->number, host.name);
}

void host_lose_adopted(struct rank *rank, bool in_order)
{
    if (rank->exited)
        return;
    rank->exited = true;
    if (rank->in_use)
        report_failure(rank, PACKET_FAILURE, 1, in_order ? "exited" : "died",
                       " without calling MPI_Finalize");
    running--;
    finish_if_done();
}

static void take_setup(const struct packet *packet)
{
    if (!setup_unpack(&host.setup, packet->data, packet->bytes) || packet->host < 0 ||
        packet->host >= host.setup.host_count)
        die("the list of hosts is malformed");
    host.number = packet->host;
    host.name = host.setup.names[host.number];
    if (!host.adopts && !(host.setup.first_local && host.number == 0))
        setup_apply_settings(&host.setup);
    if (!host.setup.measure)
        return;
    struct host_shape shape;
    status result = host_shape_measure(&host.setup.placement, &shape);
    if (result)
        die("%s", status_message(result));
    host_send((struct packet){.kind = PACKET_SHAPE, .data = (char *)&shape, .bytes = sizeof shape});
}

static struct reply reply_for_ranks(const struct query *query)
{
    SCOPED struct watched_rank *watched = allocate_zeroed((size_t)host.rank_count, sizeof *watched);
    for (int i = 0; i < host.rank_count; i++) {
        const struct rank *rank = &host.ranks[i];
        watched[i] =
            (struct watched_rank){.rank = rank->number, .exited = rank->exited, .slot = board_slot(rank)};
    }
    return hangs_reply(query, host.name, watched, host.rank_count);
}

static void ask_own_ranks(const struct query *query, reply_handler *done, void *subject)
{
    struct reply reply = reply_for_ranks(query);
    done(subject, &reply);
    reply_free(&reply);
}

// Where mpirun is on another host, `dunlin status` asks the daemon about this host's ranks.
static void serve_status(void)
{
    if (host.rank_count == 0 || (host.number == 0 && (host.adopts || host.setup.first_local)))
        return;
    struct watched_job job = {.size = host.rank_count, .ask = ask_own_ranks};
    SCOPED char *title = format_string("this host's part of %s", host.launch.apps[0].argv[0]);
    status_serve(events, watchdog_new(&job), title);
}

static void take_launch(const struct packet *packet)
{
    if (!launch_unpack(&host.launch, packet->data, packet->bytes, host.setup.host_count))
        die("the description of the job is malformed");
    int size = host.launch.facts.rank_count, count = 0;
    for (int number = 0; number < size; number++)
        count += host.launch.ranks[number].host == host.number;
    host.ranks = allocate_zeroed((size_t)count, sizeof *host.ranks);
    for (int number = 0; number < size; number++)
        if (host.launch.ranks[number].host == host.number)
            host.ranks[host.rank_count++] =
                (struct rank){.number = number, .process = {.ended = on_rank_end, .stopped = on_rank_stop}};

    streams_init(finish_if_done);
    serve_status();
    if (host.adopts) {
        running = count;
        service_admit_waiting();
        return;
    }
    status result = count ? start_ranks(&running) : OK;
    if (result)
        host_report(PACKET_FAILURE, status_code(result), "%s", status_message(result));
    else if (count && strcmp(host.launch.parent_port, NO_PARENT_PORT) == 0)
        host_send((struct packet){.kind = PACKET_STARTED});
    finish_if_done();
}

static void end_ranks(int number, int exit_status)
{
    if (host.adopts)
        service_dismiss_callers(exit_status);
    ending = true;
    if (finished)
        return;
    if (!running)
        process_signal_leftovers(number);
    signal_ranks(number);
    signal_ranks(SIGCONT);
    if (number == SIGKILL)
        finish();
    else
        finish_if_done();
}

static void answer_query(const struct packet *packet)
{
    struct query query = {0};
    SCOPED void *storage = NULL;
    if (!codec_unpack(code_query, &query, &storage, packet->data, packet->bytes))
        die("got a malformed query");
    struct reply reply = reply_for_ranks(&query);
    uint32_t bytes;
    SCOPED char *packed = codec_pack(code_reply, &reply, &bytes);
    reply_free(&reply);
    host_send((struct packet){.kind = PACKET_REPLY, .value = packet->value, .data = packed, .bytes = bytes});
}

static void update_pause(UNUSED struct link *link)
{
    streams_pause(host_is_held_back());
}

static void on_packet(struct link *link, const struct packet *packet)
{
    switch (packet->kind) {
    case PACKET_SETUP: take_setup(packet); break;
    case PACKET_LAUNCH: take_launch(packet); break;
    case PACKET_RELEASE: service_release(packet); break;
    case PACKET_FENCED: fence_take_result(packet); break;
    case PACKET_DEBUGGER_READY: service_release_held(); break;
    case PACKET_INPUT: feed_give(packet->data, packet->bytes); break;
    case PACKET_SIGNAL:
        streams_resize(packet->rank);
        signal_ranks(packet->value);
        break;
    case PACKET_END: end_ranks(packet->value, packet->rank); break;
    case PACKET_QUERY: answer_query(packet); break;
    case PACKET_GRANTED:
    case PACKET_DENIED: service_reply(packet); break;
    case PACKET_PAUSE:
        told_to_pause = packet->value;
        update_pause(link);
        break;
    default: die("got a malformed packet");
    }
}

static void leave(UNUSED struct link *link, UNUSED const char *how)
{
    // Under another launcher, nobody else may be left to say it.
    if (host.adopts && !finished && !ending && running)
        dprintf(STDERR_FILENO, "dunlin: the ranks on %s have lost touch with rank 0's host, and end\n",
                host.name);
    if (!finished)
        signal_ranks(SIGKILL);
    pmi_close();
    // As under a shell, what a successful job leaves running lives on.
    if (ending || !finished)
        process_sweep();
    _exit(0);
}

static void on_signal(int number)
{
    if (signal_asks_to_end(number))
        host_report(PACKET_FAILURE, 128 + number, "the daemon on %s got %s", host.name,
                    describe_signal(number));
}

static void report_death(const char *message)
{
    host_report(PACKET_FAILURE, 1, "on %s: %s", host.name ? host.name : "a host", message);
    _exit(1);
}

static void adopt_as(int number)
{
    static char name[HOST_NAME_BYTES];
    gethostname(name, sizeof name - 1);
    host = (struct host){.number = number, .name = name, .adopts = true};
    dup2(null_device(), STDIN_FILENO);
    service_listen_on(PASSED_DESCRIPTOR);
}

void daemon_run(int socket, int adopting_as)
{
    // With a group and a name of its own it outlives a kill of mpirun's group or name, and so can clean up.
    setpgid(0, 0);
    prctl(PR_SET_NAME, "dunlin-daemon");
    process_take_charge();
    loop_start(on_signal);
    uplink = (struct link){.received = on_packet, .broken = leave, .congestion_changed = update_pause};
    link_init(&uplink);
    link_attach(&uplink, socket);
    die_hook = report_death;
    if (adopting_as != NOT_ADOPTING)
        adopt_as(adopting_as);
    loop_run();
}
