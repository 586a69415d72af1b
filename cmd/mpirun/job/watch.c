#include "mpirun/job/watch.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/hangs/hangs.h"
#include "mpirun/job/ending.h"
#include "mpirun/job/output.h"
#include "mpirun/job/profile_files.h"
#include "mpirun/tree/gathering.h"
#include "mpirun/tree/tree.h"

#include <string.h>

enum { TIMED_OUT = 110 }; // as with Open MPI
static const double SECONDS_FOR_REPLIES = 3;

// A query that awaits replies.
struct survey {
    struct gathering gathering;
    reply_handler *done;
    void *subject;
};

static struct watchdog *watchdog;
static int hosts, lost_ranks, timeout_seconds;

static void close_survey(struct gathering *gathering)
{
    const struct survey *survey = container_of(gathering, struct survey, gathering);
    gathering->sum.census.exited += lost_ranks;
    survey->done(survey->subject, &gathering->sum);
}

static void ask(const struct query *query, reply_handler *done, void *subject)
{
    static uint32_t asked;
    struct tree_packet packet = {.kind = PACKET_QUERY, .host = ALL_HOSTS, .value = (int32_t)asked++};
    struct survey *survey = allocate(sizeof *survey);
    *survey = (struct survey){{.serial = packet.value, .hosts = hosts, .done = close_survey}, done, subject};
    gathering_begin(&survey->gathering, SECONDS_FOR_REPLIES);
    SCOPED char *packed = codec_pack(code_query, query, &packet.bytes);
    packet.data = packed;
    tree_send(&packet);
}

void watch_take_reply(const struct tree_packet *reply)
{
    gathering_take(reply);
}

void watch_lose_host(int rank_count)
{
    hosts--;
    lost_ranks += rank_count;
}

static void warn(const char *report)
{
    if (ending_has_begun())
        return;
    output_print(report);
    profile_files_add_failure(report);
}

static void fail_job(const char *report)
{
    warn(report);
    ending_begin(1);
}

static void check(struct trigger *trigger)
{
    if (ending_has_begun())
        return;
    watchdog_tick(watchdog);
    trigger_after(trigger, settings.hang_check_interval);
}

void watch_start(int host_count, int rank_count, const char *program)
{
    static struct trigger next_check = {.run = check};
    hosts = host_count;
    watchdog =
        watchdog_new(&(struct watched_job){.size = rank_count,
                                           .keep_deadlocked = strcmp(settings.on_deadlock, "wait") == 0,
                                           .stall_seconds = settings.stall_time,
                                           .ask = ask,
                                           .warn = warn,
                                           .fail = fail_job});
    status_serve(events, watchdog, program);
    if (settings.hang_check_interval > 0)
        trigger_after(&next_check, settings.hang_check_interval);
}

static void report_timeout(UNUSED void *subject, const char *lines)
{
    ending_fail(TIMED_OUT, "the job has reached its timeout of %d s\n%s", timeout_seconds, lines);
}

static void time_out(UNUSED struct trigger *trigger)
{
    if (watchdog && !ending_has_begun())
        watchdog_describe(watchdog, report_timeout, NULL);
    else
        report_timeout(NULL, "");
    ending_hurry();
}

void watch_set_timeout(int seconds)
{
    static struct trigger deadline = {.run = time_out};
    timeout_seconds = seconds;
    if (seconds)
        trigger_after(&deadline, seconds);
}
