#include "mpirun/host/daemon.h"

#include "base/memory.h"
#include "boot/ancestors.h"
#include "boot/protocol.h"
#include "mpirun/hangs/hangs.h"
#include "mpirun/host/arrivals.h"
#include "mpirun/host/deaths.h"
#include "mpirun/host/failures.h"
#include "mpirun/host/finish.h"
#include "mpirun/host/pmi/fence.h"
#include "mpirun/host/pmi/pmi.h"
#include "mpirun/host/service.h"
#include "mpirun/host/shared.h"
#include "mpirun/host/start.h"
#include "mpirun/host/stdin.h"
#include "mpirun/host/streams.h"
#include "mpirun/plan/host_names.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static void signal_ranks(int number)
{
    for (const struct rank *rank = host.ranks; rank < host.ranks + host.rank_count; rank++)
        if (rank->process.id && kill(-rank->process.id, number))
            kill(rank->process.id, number);
    // Adopted ranks get the other signals from their own launcher.
    if (number == SIGKILL)
        service_kill_clients();
}

static void on_rank_end(struct process *process, int wait_status)
{
    struct rank *rank = container_of(process, struct rank, process);
    rank->exited = true;
    service_drain(rank);
    failures_check_exit(rank, wait_status);
    host.running--;
    finish_if_done();
}

static void on_rank_stop(struct process *process, int signal_number)
{
    if (signal_number == SIGTTIN || signal_number == SIGTTOU)
        host_report(PACKET_WARNING, false,
                    "rank %d on %s is stopped, because it used /dev/tty, which only mpirun may",
                    container_of(process, struct rank, process)->number, host.name);
}

static void take_setup(const struct tree_packet *packet)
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
    die_on_error(host_shape_measure(&host.setup.placement, &shape));
    host_send((struct tree_packet){.kind = PACKET_SHAPE, .data = (char *)&shape, .bytes = sizeof shape});
}

static struct reply reply_for_ranks(const struct query *query)
{
    SCOPED struct watched_rank *watched = allocate_zeroed((size_t)host.rank_count, sizeof *watched);
    for (int i = 0; i < host.rank_count; i++) {
        const struct rank *rank = &host.ranks[i];
        watched[i] =
            (struct watched_rank){.rank = rank->number, .exited = rank->exited, .slot = wait_entry(rank)};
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

static void on_streams_closed(UNUSED struct trigger *trigger)
{
    finish_if_done();
}

static void take_launch(const struct tree_packet *packet)
{
    static struct trigger streams_closed = {.run = on_streams_closed};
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

    streams_init(&streams_closed);
    serve_status();
    if (host.adopts) {
        host.running = count;
        service_admit_waiting();
        return;
    }
    status result = count ? start_ranks(&host.running) : OK;
    if (result)
        host_report(PACKET_FAILURE, status_code(result), "%s", status_message(result));
    else if (count && strcmp(host.launch.parent_port, NO_PARENT_PORT) == 0)
        host_send((struct tree_packet){.kind = PACKET_STARTED});
    finish_if_done();
}

static void end_ranks(int number, int exit_status)
{
    if (host.adopts)
        service_dismiss_clients(exit_status);
    host.ending = true;
    if (host.finished)
        return;
    if (!host.running)
        process_signal_orphans(number);
    signal_ranks(number);
    signal_ranks(SIGCONT);
    if (number == SIGKILL)
        finish_now();
    else
        finish_if_done();
}

static void answer_query(const struct tree_packet *packet)
{
    struct query query = {0};
    SCOPED void *storage = NULL;
    if (!codec_unpack(code_query, &query, &storage, packet->data, packet->bytes))
        die("got a malformed query");
    struct reply reply = reply_for_ranks(&query);
    uint32_t bytes;
    SCOPED char *packed = codec_pack(code_reply, &reply, &bytes);
    reply_free(&reply);
    host_send(
        (struct tree_packet){.kind = PACKET_REPLY, .value = packet->value, .data = packed, .bytes = bytes});
}

static void update_pause(UNUSED struct link *link)
{
    streams_pause(host_paused_streams());
}

static void leave(UNUSED struct link *link, UNUSED const char *how)
{
    // Under another launcher, no mpirun may be left to tell the user.
    if (host.adopts && !host.finished && !host.ending && host.running)
        dprintf(STDERR_FILENO, "dunlin: the ranks on %s have lost touch with rank 0's host, and end\n",
                host.name);
    if (!host.finished)
        signal_ranks(SIGKILL);
    pmi_close();
    // As under a shell, what a successful job leaves running lives on.
    if (host.ending || !host.finished)
        process_sweep();
    _exit(0);
}

static void on_packet(struct link *link, const struct tree_packet *packet)
{
    // A host that was given up must end its ranks even if this packet is not the next in line.
    if (packet->kind == PACKET_DEAD_HOST && packet->value == host.number)
        leave(link, "");
    if (!host_admit(packet))
        return;
    switch (packet->kind) {
    case PACKET_SETUP: take_setup(packet); break;
    case PACKET_LAUNCH: take_launch(packet); break;
    case PACKET_RELEASE: arrivals_release(packet); break;
    case PACKET_ADDRESSES: service_take_page(packet); break;
    case PACKET_DEATHS: deaths_take(packet); break;
    case PACKET_DEAD_HOST: break;
    case PACKET_FENCED: fence_take_result(packet); break;
    case PACKET_DEBUGGER_READY: service_release_held(); break;
    case PACKET_INPUT: stdin_forward(packet->data, packet->bytes); break;
    case PACKET_SIGNAL:
        streams_resize(packet->rank);
        signal_ranks(packet->value);
        break;
    case PACKET_END: end_ranks(packet->value, packet->rank); break;
    case PACKET_QUERY: answer_query(packet); break;
    case PACKET_GRANTED:
    case PACKET_DENIED: service_reply(packet); break;
    case PACKET_PAUSE:
        host.told_to_pause = packet->value;
        update_pause(link);
        break;
    default: die("got a malformed packet");
    }
}

static void on_signal(int number)
{
    if (signal_asks_to_end(number))
        host_report(PACKET_FAILURE, 128 + number, "the daemon on %s got %s", host.name,
                    describe_signal(number));
}

static void adopt_as(int number)
{
    host.number = number;
    host.name = host_own_name();
    host.adopts = true;
    dup2(null_device(), STDIN_FILENO);
    service_listen_on(PASSED_DESCRIPTOR);
}

void daemon_run(int socket, int adopting_as)
{
    // With its own group and name, the daemon survives a kill of mpirun's group or name, and cleans up.
    setpgid(0, 0);
    prctl(PR_SET_NAME, DAEMON_NAME);
    process_take_charge();
    loop_start(on_signal);
    host.uplink = (struct link){.received = on_packet, .broken = leave, .congestion_changed = update_pause};
    link_init(&host.uplink);
    link_attach(&host.uplink, socket);
    if (adopting_as != NOT_ADOPTING)
        adopt_as(adopting_as);
    loop_run();
}
