#include "mpirun/job/ending.h"

#include "base/memory.h"
#include "base/settings.h"
#include "boot/end_job.h"
#include "mpirun/job/children.h"
#include "mpirun/job/kill_wait.h"
#include "mpirun/job/output.h"
#include "mpirun/job/profile_files.h"
#include "mpirun/job/spawned.h"
#include "mpirun/tree/tree.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

// The delay before SIGTERM. Ranks often fail together, and the one that knows why needs time to say so.
static const double SECONDS_FOR_LAST_WORDS = 0.25;
// A rank can notice that its peer is gone before the peer's daemon has said why.
static const double SECONDS_FOR_CAUSE = 1;
static const double SECONDS_FOR_BACKTRACE = 10;
// After SIGKILL, for the daemons to report that their ranks are gone.
static const double SECONDS_FOR_DAEMONS = 3;
// The same wait, if the daemons must first find the source lines of a profile.
static const double SECONDS_FOR_PROFILES = 30;
static const double SECONDS_FOR_READER = 1;

static const struct setup *setup;
static bool *awaited; // by host
static int awaited_count;
static int job_status;
static bool has_errors, begun, interrupted, got_sigterm, hurried, closing, tree_is_closed;

// What is reported unless a better report comes in time: a lost peer, or a crash without its backtrace.
static struct {
    char *text;
    int exit_status, host;
    bool is_crash;
} provisional;

// The rank that has started the most MPI programs, and the one that exited after the fewest.
static struct tree_packet most_joined, fewest_joined = {.value = INT32_MAX};

static void leave(void)
{
    _exit(job_status);
}

static void leave_unflushed(UNUSED struct trigger *trigger)
{
    leave();
}

static void flush_and_leave(UNUSED struct trigger *trigger)
{
    static struct trigger deadline = {.run = leave_unflushed};
    tree_is_closed = true;
    if (hurried && !deadline.event)
        trigger_after(&deadline, SECONDS_FOR_READER);
    output_flush();
}

void ending_hurry(void)
{
    hurried = true;
    if (tree_is_closed)
        flush_and_leave(NULL);
}

static void report_provisional(UNUSED struct trigger *trigger)
{
    ending_fail(provisional.exit_status, "%s", provisional.text);
}

static void send_end(int signal_number)
{
    tree_send(&(struct tree_packet){
        .kind = PACKET_END, .host = ALL_HOSTS, .rank = job_status, .value = signal_number});
}

static void close_job(void)
{
    static struct trigger closed = {.run = flush_and_leave};
    if (provisional.text)
        report_provisional(NULL);
    closing = true;
    ending_keep_status(has_errors);
    // A daemon that knows of the failure kills what its ranks have left running.
    if (begun)
        send_end(SIGKILL);
    if (!profile_files_close(job_status))
        ending_keep_status(1);
    tree_send_closing();
    tree_close(&closed);
}

static void abandon_hosts(UNUSED struct trigger *trigger)
{
    if (closing)
        return;
    int host = 0;
    while (host < setup->host_count && !awaited[host])
        host++;
    if (host < setup->host_count)
        output_say("the daemon on %s has not confirmed that its ranks are gone", setup->names[host]);
    close_job();
}

static void kill_ranks(UNUSED struct trigger *trigger)
{
    static struct trigger deadline = {.run = abandon_hosts};
    if (!deadline.event)
        trigger_after(&deadline, profile_files_are_open() ? SECONDS_FOR_PROFILES : SECONDS_FOR_DAEMONS);
    send_end(SIGKILL);
}

// Slurm is asked only now, because most ranks have ended within kill_delay.
static void grant_kill_wait(struct trigger *trigger)
{
    int seconds = closing || setting_find("kill_delay")->source ? 0 : slurm_kill_wait(got_sigterm);
    trigger->run = kill_ranks;
    trigger_after(trigger, seconds > settings.kill_delay ? seconds - settings.kill_delay : 0);
}

static void end_ranks(int signal_number)
{
    static struct trigger deadline = {.run = grant_kill_wait};
    if (!deadline.event)
        trigger_after(&deadline, settings.kill_delay);
    send_end(signal_number);
    children_end();
    branches_stop_awaiting();
}

static void terminate_ranks(UNUSED struct trigger *trigger)
{
    if (!interrupted)
        end_ranks(SIGTERM);
}

void ending_keep_status(int exit_status)
{
    if (!job_status)
        job_status = exit_status;
}

void ending_note_error(void)
{
    has_errors = true;
}

static void begin_after(double seconds, int exit_status, const char *cause)
{
    static struct trigger delay = {.run = terminate_ranks};
    got_sigterm |= exit_status == 128 + SIGTERM;
    if (begun)
        return;
    begun = true;
    ending_keep_status(exit_status);
    trigger_after(&delay, seconds);
    profile_files_add_failure(cause);
    if (!spawned_report_failure(exit_status, cause) && *cause)
        output_say("%s", cause);
}

void ending_begin(int exit_status)
{
    begin_after(0, exit_status, "");
}

void ending_fail(int exit_status, const char *format, ...)
{
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    begin_after(SECONDS_FOR_LAST_WORDS, exit_status > 0 && exit_status < 256 ? exit_status : 1, text);
}

void ending_interrupt(int signal_number)
{
    ending_fail(128 + signal_number, "mpirun got %s, and is ending the job", describe_signal(signal_number));
    // A second Ctrl-C kills the ranks at once. Other signals do not, since they often come twice: to mpirun
    // and to its group.
    if (!interrupted)
        end_ranks(signal_number);
    else if (signal_number == SIGINT)
        kill_ranks(NULL);
    interrupted = true;
    ending_hurry();
}

bool ending_has_begun(void)
{
    return begun || closing;
}

void ending_await_host(int host)
{
    awaited[host] = true;
    awaited_count++;
}

void ending_check(void)
{
    if (awaited_count == 0 && list_is_empty(&children))
        close_job();
}

static void finish_hosts(int first, int end)
{
    for (int host = first; host < smaller(end, setup->host_count); host++) {
        awaited_count -= awaited[host];
        awaited[host] = false;
    }
    ending_check();
}

static void check_all_can_join(void)
{
    if (most_joined.value > fewest_joined.value)
        ending_fail(
            1, "rank %d on %s exited without calling MPI_Init%s, so rank %d on %s would wait for it for ever",
            fewest_joined.rank, setup->names[fewest_joined.host], fewest_joined.value ? " again" : "",
            most_joined.rank, setup->names[most_joined.host]);
}

static void keep_provisional(const struct tree_packet *packet)
{
    static struct trigger patience = {.run = report_provisional};
    bool is_crash = packet->kind == PACKET_CRASH;
    if (provisional.is_crash || (provisional.text && !is_crash))
        return;
    free(provisional.text);
    provisional.text = format_string("%.*s", (int)packet->bytes, packet->data);
    provisional.exit_status = packet->value;
    provisional.host = packet->host;
    provisional.is_crash = is_crash;
    trigger_after(&patience, is_crash ? SECONDS_FOR_BACKTRACE : SECONDS_FOR_CAUSE);
}

static void note_failure(const struct tree_packet *packet)
{
    if (packet->value == ENDS_WITHOUT_FAILURE)
        ending_begin(0);
    else if (!provisional.is_crash || provisional.host == packet->host)
        ending_fail(packet->value, "%.*s", (int)packet->bytes, packet->data);
}

static void note_late_failure(const struct tree_packet *packet)
{
    if (job_status || provisional.is_crash)
        return;
    job_status = packet->value;
    output_say("%.*s", (int)packet->bytes, packet->data);
}

bool ending_take(const struct tree_packet *packet)
{
    switch (packet->kind) {
    case PACKET_JOINED:
        if (packet->value > most_joined.value)
            most_joined = *packet;
        check_all_can_join();
        break;
    case PACKET_EXITED:
        if (packet->value < fewest_joined.value)
            fewest_joined = *packet;
        check_all_can_join();
        break;
    case PACKET_FAILURE: note_failure(packet); break;
    case PACKET_LATE_FAILURE: note_late_failure(packet); break;
    case PACKET_CRASH:
    case PACKET_PEER_LOST: keep_provisional(packet); break;
    case PACKET_HOSTS_LOST:
        ending_fail(1, "%.*s", (int)packet->bytes, packet->data);
        finish_hosts(packet->host, packet->value);
        break;
    case PACKET_FINISHED: finish_hosts(packet->host, packet->host + 1); break;
    default: return false;
    }
    return true;
}

void ending_init(const struct setup *job_setup, const struct launch_plan *plan)
{
    static const struct output_owner owner = {.failed = ending_fail, .flushed = leave};
    output_init(plan, &owner);
    setup = job_setup;
    awaited = allocate_zeroed((size_t)setup->host_count, sizeof *awaited);
}
