#include "base/clock.h"
#include "base/memory.h"
#include "mpirun/hangs/hangs.h"
#include "mpirun/hangs/report.h"
#include "mpirun/text.h"

enum { REPORT_ROWS = 24, STATUS_ROWS = 256 };

struct watchdog {
    struct watched_job job;
    struct history history;
    enum verdict verdict; // of the last census
    int64_t last_census_at;
    struct rank_list exits; // as the last census gave them
    bool asking;            // a proof needs each census to end before the next begins
};

static void print_deadlock_heading(int waiting, int size, FILE *out)
{
    fputs("dunlin: deadlock: ", out);
    if (waiting < size)
        fputs("every rank that has not exited waits", out);
    else if (size == 1)
        fputs("the only rank waits", out);
    else
        fprintf(out, "all %d ranks wait", size);
    fputs(", and no message is on its way\n", out);
}

static const char *reason_for_doubt(const struct history *history)
{
    const struct census *census = &history->last;
    if (census->dormant)
        return "a rank that is not running may be continued";
    if (history->equal_censuses > 1 && !census_is_balanced(census) && !(census->doubts & DOUBT_OTHER_JOB))
        return "a message that was sent has not arrived";
    if (census->doubts & DOUBT_POLLING)
        return "a rank that polls may yet do something else";
    if (census->doubts & DOUBT_THREADS)
        return "another thread may yet call MPI";
    if (census->doubts & DOUBT_OTHER_JOB)
        return "another job may yet send a message";
    return "something outside the job may yet end a wait";
}

static void report_verdict(void *subject, struct reply *reply)
{
    struct watchdog *watchdog = subject;
    const struct watched_job *job = &watchdog->job;
    bool is_deadlock = watchdog->verdict == VERDICT_DEADLOCK, fails = is_deadlock && !job->keep_deadlocked;
    struct text report;
    FILE *out = text_open(&report);
    if (is_deadlock)
        print_deadlock_heading(watchdog->history.last.waiting, job->size, out);
    else
        fprintf(out, "dunlin: stalled: every rank is inside MPI, and nothing has moved for %g s\n",
                job->stall_seconds);
    report_print(reply, (struct report_style){job->size, REPORT_ROWS, is_deadlock && !fails}, out);
    if (fails)
        fputs("  to attach a debugger instead of ending the job, run with --on-deadlock=wait\n", out);
    else if (is_deadlock)
        fputs("  the job stays as it is until you end it\n", out);
    else
        fprintf(out, "  the job goes on, because %s\n", reason_for_doubt(&watchdog->history));
    fclose(out);

    watchdog->asking = false;
    (fails ? job->fail : job->warn)(report.characters);
    free(report.characters);
}

static void stop_asking(void *watchdog, UNUSED struct reply *reply)
{
    ((struct watchdog *)watchdog)->asking = false;
}

static void judge_census(void *subject, struct reply *reply)
{
    struct watchdog *watchdog = subject;
    const struct watched_job *job = &watchdog->job;
    free(watchdog->exits.ranks);
    watchdog->exits = reply->exits;
    reply->exits = (struct rank_list){0};
    int64_t now = clock_now();
    double seconds = (double)(now - watchdog->last_census_at) / SECOND;
    watchdog->last_census_at = now;
    watchdog->verdict = history_add(&watchdog->history, &reply->census, seconds,
                                    (struct limits){job->size, job->stall_seconds});
    enum standstill standstill = history_standstill(&watchdog->history);
    if (watchdog->verdict != VERDICT_NONE)
        job->ask(&(struct query){.kind = QUERY_ACTIVITIES}, report_verdict, watchdog);
    else if (standstill != STANDSTILL_NONE)
        job->ask(&(struct query){.kind = QUERY_STANDSTILL, .standstill = standstill}, stop_asking, watchdog);
    else
        watchdog->asking = false;
}

struct watchdog *watchdog_new(const struct watched_job *job)
{
    return duplicate(&(struct watchdog){.job = *job}, sizeof(struct watchdog));
}

void watchdog_tick(struct watchdog *watchdog)
{
    if (watchdog->asking)
        return;
    watchdog->asking = true;
    struct query query = {.kind = QUERY_CENSUS,
                          .mark = history_needs_mark(&watchdog->history),
                          .wants_exits = history_needs_exits(&watchdog->history),
                          .exits = watchdog->exits};
    watchdog->job.ask(&query, judge_census, watchdog);
}

struct description {
    int size;
    void (*done)(void *subject, const char *lines);
    void *subject;
};

static void finish_description(void *subject, struct reply *reply)
{
    SCOPED struct description *description = subject;
    struct text lines;
    FILE *out = text_open(&lines);
    report_print(reply, (struct report_style){description->size, STATUS_ROWS, false}, out);
    fclose(out);
    description->done(description->subject, lines.characters);
    free(lines.characters);
}

void watchdog_describe(struct watchdog *watchdog, void (*done)(void *subject, const char *lines),
                       void *subject)
{
    struct description description = {watchdog->job.size, done, subject};
    watchdog->job.ask(&(struct query){.kind = QUERY_ACTIVITIES}, finish_description,
                      duplicate(&description, sizeof description));
}
