#include "engine/blocked.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "engine/backtrace.h"
#include "engine/internal.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(struct wait_entry) <= WAIT_ENTRY_BYTES, "an entry must fit its place in the table");

// Most waits that sleep are still short, and are not worth a description.
#define PUBLISH_AFTER (50 * MILLISECOND)
// A loop that uses this much CPU time between two tests is computing, not polling, provided that it gets 5%
// of a core. With ten times as much it counts as computing however little of a core it gets.
#define WORK_BETWEEN_POLLS (100 * MICROSECOND)
#define SURE_WORK_BETWEEN_POLLS MILLISECOND

#define STANDSTILL_TIME (400 * MILLISECOND)

// For this long after a window's packet, the engine's activity may be due to such packets alone.
#define WINDOW_PACKETS_LINGER (3 * SECOND)

enum { LOOKS_TO_JUDGE_ALONE = 4 };

struct blocked_context blocked_context;
struct blocked_windows blocked_windows;

// A thread in a wait that has called blocked_tick.
struct waiter {
    struct list link;
    int64_t since;             // time of its first tick or last publication; 0 outside such a wait
    struct blocked_call *call; // set once it is among `waiters`
    bool external, looked;
};

static THREAD_LOCAL struct waiter self;
static struct {
    struct list waiters, backlogs;
    struct wait_entry *entry;
    bool has_daemon;
    uint64_t activity_seen;

    // For count_progress
    uint64_t window_packets, other_events;
    int64_t quiet_from;

    // For judge_alone
    uint64_t changes_judged, first_look;
} reporter = {.waiters = EMPTY_LIST(reporter.waiters), .backlogs = EMPTY_LIST(reporter.backlogs)};

static struct rank_record *begin_writing(void)
{
    atomic_fetch_add(&reporter.entry->version, 1);
    atomic_thread_fence(memory_order_release);
    return &reporter.entry->record;
}

static void end_writing(void)
{
    atomic_fetch_add(&reporter.entry->version, 1);
}

// Text that does not fit ends in dots.
static void write_text(char *text, size_t room, void (*writer)(void *subject, FILE *out), void *subject)
{
    memset(text, 0, room);
    FILE *out = writer ? fmemopen(text, room, "w") : NULL;
    if (!out)
        return;
    writer(subject, out);
    fclose(out);
    if (text[room - 2])
        memcpy(text + room - sizeof "...", "...", sizeof "...");
}

static void describe_call(struct blocked_call *call, const struct wait *wait)
{
    snprintf(call->name, sizeof call->name, "%s", current_call.name ? current_call.name : "MPI");
    write_text(call->detail, sizeof call->detail, wait ? wait->describe : NULL, wait ? wait->subject : NULL);
    backtrace_record_caller(&call->backtrace);
}

static void list_near_misses(UNUSED void *subject, FILE *out)
{
    list_each(link, &reporter.backlogs)
        container_of(link, struct backlog, link)->describe(out);
}

void blocked_add_backlog(struct backlog *backlog)
{
    if (!backlog->link.next)
        list_append(reporter.backlogs.next, &backlog->link);
}

static void sum_traffic(struct rank_record *record)
{
    record->packets_sent = record->packets_received = record->messages_consumed = 0;
    record->destination_count = 0;
    each_worker(worker, workers_in_use) {
        record->packets_sent += worker->traffic.packets_sent;
        record->packets_received += worker->traffic.packets_received;
        record->messages_consumed += worker->traffic.messages_consumed;
        for (const struct traffic_to *to = worker->traffic.destinations;
             to && record->destination_count < DESTINATIONS_MAX; to = to->next)
            if (to->packets)
                record->destinations[record->destination_count++] =
                    (struct destination){to->rank, to->packets};
    }
}

static void count_progress(struct rank_record *record, bool was_active)
{
    int64_t now = clock_now();
    if (reporter.window_packets != blocked_windows.packets_received)
        reporter.quiet_from = now + WINDOW_PACKETS_LINGER;
    reporter.window_packets = blocked_windows.packets_received;
    uint64_t events = record->packets_received - reporter.window_packets + record->messages_consumed +
                      blocked_windows.changes;
    record->progress += events != reporter.other_events || (was_active && now >= reporter.quiet_from);
    reporter.other_events = events;
}

// True if anything has moved since the last time.
static bool count_traffic(struct rank_record *record)
{
    uint64_t packets_before = record->packets_sent + record->packets_received;
    uint64_t activity = 0;
    each_worker(worker, workers_in_use)
        activity += worker->activity;
    bool was_active = reporter.activity_seen != activity;
    reporter.activity_seen = activity;
    sum_traffic(record);
    count_progress(record, was_active);
    return was_active || record->packets_sent + record->packets_received != packets_before;
}

static void note_change(struct rank_record *record)
{
    record->changes++;
    write_text(record->near_misses, sizeof record->near_misses, list_near_misses, NULL);
}

static bool has_free_threads(int waiting)
{
    struct stat tasks; // a folder has a link for each subfolder, and two more
    return (blocked_context.threads_may_call || blocked_context.calls_overlap) &&
           (stat("/proc/self/task", &tasks) != 0 ||
            (int)tasks.st_nlink - 2 != waiting + blocked_context.own_threads);
}

static void publish_waiters(struct rank_record *record)
{
    int count = 0;
    bool external = timers_next_due(workers_in_use) != INT64_MAX || blocked_context.disk_calls > 0;
    list_each(link, &reporter.waiters) {
        struct waiter *waiter = container_of(link, struct waiter, link);
        external |= waiter->external;
        if (count < CALLS_MAX)
            record->calls[count] = *waiter->call;
        count++;
    }
    record->state = count ? RANK_WAITS : RANK_COMPUTES;
    record->call_count = (uint32_t)smaller(count, CALLS_MAX);
    record->doubts = (external ? DOUBT_EXTERNAL : 0) |
                     (count && has_free_threads(count) ? DOUBT_THREADS : 0) |
                     (blocked_context.knows_other_job ? DOUBT_OTHER_JOB : 0) |
                     (blocked_context.standstills_wanted > 0 ? DOUBT_STANDSTILL : 0);
}

static void count_look(struct rank_record *record)
{
    self.looked = true;
    list_each(link, &reporter.waiters)
        if (!container_of(link, struct waiter, link)->looked)
            return;
    list_each(link, &reporter.waiters)
        container_of(link, struct waiter, link)->looked = false;
    record->looks++;
}

// A singleton has no daemon to watch it, so it detects its own deadlock.
static void judge_alone(const struct rank_record *record)
{
    if (record->changes != reporter.changes_judged || record->doubts ||
        record->packets_sent != record->packets_received) {
        reporter.changes_judged = record->changes;
        reporter.first_look = record->looks;
    }
    if (record->looks - reporter.first_look >= LOOKS_TO_JUDGE_ALONE)
        boot_abort(
            1, format_string("deadlock: the only rank waits in %s %s", self.call->name, self.call->detail));
}

static bool is_watched(void)
{
    return reporter.has_daemon && settings.hang_check_interval > 0;
}

static atomic_uint own_standstills;

// With no launcher to detect standstills for flow control, a rank counts its own time without progress.
static void count_own_standstill(int64_t nanoseconds)
{
    static THREAD_LOCAL int64_t stood;
    stood += nanoseconds;
    own_standstills += stood >= STANDSTILL_TIME;
    stood %= STANDSTILL_TIME;
}

void blocked_tick(const struct wait *wait)
{
    int64_t now = clock_now();
    if (!self.since)
        self.since = now;
    if (now - self.since < PUBLISH_AFTER)
        return;
    self.since = now;

    struct rank_record *record = begin_writing();
    bool is_new = !self.call;
    if (is_new) {
        self.call = allocate(sizeof *self.call);
        self.external = wait->external;
        list_append(&reporter.waiters, &self.link);
    }
    if (count_traffic(record) || is_new)
        note_change(record);
    describe_call(self.call, wait);
    publish_waiters(record);
    count_look(record);
    record->looked_at = now;
    end_writing();
    if (!reporter.has_daemon && job.size == 1)
        judge_alone(record);
    if (!is_watched())
        count_own_standstill(PUBLISH_AFTER);
}

void blocked_resume(void)
{
    if (self.call) {
        worker_set own = engine_hold(EVERY_WORKER);
        list_remove(&self.link);
        free(self.call);
        struct rank_record *record = begin_writing();
        record->changes++;
        publish_waiters(record);
        end_writing();
        engine_hold(own);
    }
    self = (struct waiter){0};
}

// Tells a polling loop, with or without pauses, from a computation that tests now and then.
static bool works_between_polls(int64_t now)
{
    static THREAD_LOCAL struct sample {
        int64_t time, processor_time;
        uint64_t polls;
    } last;
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    struct sample before = last;
    last = (struct sample){now, used.tv_sec * SECOND + used.tv_nsec, engine_idle_polls};
    int64_t work = last.processor_time - before.processor_time;
    int64_t each = work / larger(1, (int64_t)(last.polls - before.polls));
    return each > SURE_WORK_BETWEEN_POLLS || (each > WORK_BETWEEN_POLLS && work > (now - before.time) / 20);
}

static void publish_polling(const struct wait *what, int64_t now, enum rank_state state)
{
    worker_set own = engine_hold(EVERY_WORKER);
    struct rank_record *record = begin_writing();
    if (count_traffic(record) || record->state == RANK_COMPUTES)
        note_change(record);
    publish_waiters(record);
    record->progress += state == RANK_COMPUTES;
    if (state != RANK_COMPUTES && record->state != RANK_WAITS) {
        record->state = state;
        record->doubts |= DOUBT_POLLING;
        describe_call(&record->calls[record->call_count++], what);
        record->looked_at = now;
    }
    end_writing();
    engine_hold(own);
}

void blocked_polling(const struct wait *what)
{
    int64_t now = clock_now();
    bool works = works_between_polls(now);
    publish_polling(what, now, works ? RANK_COMPUTES : RANK_POLLS);
    // The launcher takes a rank that works between polls to be computing, but it may be polling for ever.
    if (works || !is_watched())
        count_own_standstill(STANDSTILL_TIME / 4);
}

unsigned blocked_job_standstills(enum standstill kind)
{
    return atomic_load_explicit(&reporter.entry->standstills[kind], memory_order_relaxed);
}

unsigned blocked_standstills(enum standstill kind)
{
    return blocked_job_standstills(kind) + (kind == STANDSTILL_POSSIBLE ? own_standstills : 0);
}

// `published` is the time of the last report. Before the first, it is the time of the first call, negated.
void blocked_serve(const struct wait *wait, int64_t *published)
{
    int64_t now = clock_now();
    blocked_windows.was_asked = false;
    if (*published == 0)
        *published = -now;
    bool was_withdrawn = *published > 0 && reporter.entry->record.state == RANK_COMPUTES;
    if (now - llabs(*published) >= PUBLISH_AFTER || was_withdrawn) {
        *published = now;
        publish_polling(wait, now, RANK_SERVES);
    }
}

// The job's counts of packets sent and received balance only if ranks that exit publish their final counts.
static void publish_last_counts(void)
{
    if (getpid() != reporter.entry->record.pid || !engine_lock_at_exit())
        return;
    count_traffic(begin_writing());
    end_writing();
    engine_unlock();
}

void blocked_start(void)
{
    reporter.entry = boot_wait_entry();
    reporter.has_daemon = reporter.entry != NULL;
    if (!reporter.has_daemon)
        reporter.entry = allocate_zeroed(1, sizeof *reporter.entry);
    begin_writing()->pid = getpid();
    end_writing();
    atexit(publish_last_counts);
}
