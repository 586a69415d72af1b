#include "mpirun/job/root.h"

#include "base/map.h"
#include "base/memory.h"
#include "boot/findings.h"
#include "boot/protocol.h"
#include "mpirun/job/barrier.h"
#include "mpirun/job/children.h"
#include "mpirun/job/debugger.h"
#include "mpirun/job/ending.h"
#include "mpirun/job/fence.h"
#include "mpirun/job/input.h"
#include "mpirun/job/libraries.h"
#include "mpirun/job/output.h"
#include "mpirun/job/profile_files.h"
#include "mpirun/job/request.h"
#include "mpirun/job/spawned.h"
#include "mpirun/job/survivors.h"
#include "mpirun/job/watch.h"
#include "mpirun/tree/receipts.h"
#include "mpirun/tree/tree.h"

#include <signal.h>
#include <sodium/randombytes.h>
#include <unistd.h>

static const struct setup *setup;
static bool quiet;
static int busy_hosts, started_hosts;
static uint32_t job_id;

static void report_finding(const struct tree_packet *finding)
{
    static struct map seen;
    bool is_error = finding->value & FINDING_ERROR;
    if (!map_put(&seen, (uint64_t)finding->value, &seen) && (is_error || !quiet))
        output_say("%.*s", (int)finding->bytes, finding->data);
    if (is_error)
        ending_note_error();
}

static void warn(const struct tree_packet *warning)
{
    static uint64_t shown; // a bit for each warning_group
    uint64_t group = warning->value ? UINT64_C(1) << (warning->value & 63) : 0;
    if (!quiet && !(group & shown))
        output_say("%.*s", (int)warning->bytes, warning->data);
    shown |= group;
}

static void count_started_host(void)
{
    if (++started_hosts != busy_hosts)
        return;
    libraries_note_all_joined();
    spawned_report_start(job_id);
}

void root_take(const struct tree_packet *packet)
{
    bool well_formed = true;
    switch (packet->kind) {
    case PACKET_OUTPUT: well_formed = output_write(packet); break;
    case PACKET_INPUT_TAKEN: input_taken(packet); break;
    case PACKET_ARRIVED: well_formed = barrier_arrive(packet); break;
    case PACKET_REPLY: watch_take_reply(packet); break;
    case PACKET_REQUEST: well_formed = request_take(packet); break;
    case PACKET_PROFILE:
    case PACKET_TRACE: profile_files_take(packet); break;
    case PACKET_WARNING: (packet->value & FINDING_KEYED ? report_finding : warn)(packet); break;
    case PACKET_FENCE: fence_take_part(packet); break;
    case PACKET_LIBRARY: libraries_check(setup, packet, quiet); break;
    case PACKET_ALL_JOINED:
        well_formed = debugger_take_ranks(packet, setup->names[packet->host]);
        count_started_host();
        break;
    case PACKET_STARTED: count_started_host(); break;
    default: well_formed = survivors_take(packet) || ending_take(packet);
    }
    if (!well_formed)
        ending_fail(1, "the daemon on %s sent a malformed packet", setup->names[packet->host]);
}

static void on_signal(int number)
{
    if (signal_asks_to_end(number)) {
        ending_interrupt(number);
        return;
    }
    tree_send(&(struct tree_packet){
        .kind = PACKET_SIGNAL, .host = ALL_HOSTS, .rank = output_terminal_size(), .value = number});
    children_signal(number);
    if (number == SIGTSTP)
        raise(SIGSTOP);
}

static void listen_to_parent(struct trigger *trigger)
{
    struct note note;
    enum note_outcome outcome;
    while ((outcome = note_receive(STDIN_FILENO, &note)) == RECEIVED)
        survivors_spread(note.data, note.bytes, STDIN_FILENO);
    if (outcome != PEER_GONE)
        return;
    trigger_cancel(trigger);
    ending_begin(1);
    ending_hurry();
}

void root_start(const struct setup *job_setup, const struct launch_plan *plan)
{
    const struct launch_options *options = &plan->options;
    setup = job_setup;
    quiet = options->quiet && !options->report_bindings;
    die_on_error(profile_files_open(quiet));
    loop_start(on_signal);
    ending_init(setup, plan);
    receipts_start(setup->host_count);
    watch_set_timeout(options->timeout_seconds);
    static struct trigger parent = {.run = listen_to_parent};
    if (*spawned_parent_port())
        trigger_when_readable(&parent, STDIN_FILENO);
}

void root_launch(struct launch *launch, int daemon_count)
{
    // Programs that a rank runs one after another count up from the id, and must not reach 0.
    if (!launch->facts.job_id)
        launch->facts.job_id = randombytes_uniform(INT32_MAX) + 1;
    job_id = launch->facts.job_id;
    launch->parent_port = spawned_parent_port();
    debugger_add_launch(launch);
    profile_files_add_launch(launch);
    struct tree_packet packet = {.kind = PACKET_LAUNCH, .host = ALL_HOSTS};
    SCOPED char *packed = launch_pack(launch, &packet.bytes);
    packet.data = packed;
    tree_send(&packet);

    SCOPED bool *busy = allocate_zeroed((size_t)setup->host_count, sizeof *busy);
    for (int i = 0; i < launch->facts.rank_count; i++) {
        busy_hosts += !busy[launch->ranks[i].host];
        busy[launch->ranks[i].host] = true;
    }
    survivors_start(launch, setup->host_count);
    barrier_init(busy_hosts, launch->facts.rank_count);
    watch_start(daemon_count, launch->facts.rank_count, launch->apps[0].argv[0]);
}
