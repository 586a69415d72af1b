#include "base/clock.h"
#include "base/memory.h"
#include "mpirun/hangs/hangs.h"
#include "mpirun/hangs/report.h"
#include "mpirun/text.h"

enum { REPORT_ROWS = 24, STATUS_ROWS = 256 };

struct watchdog {
    struct watched_job job;
    struct history history;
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

static void report_deadlock(void *subject, struct reply *reply)
{
    struct watchdog *watchdog = subject;
    const struct watched_job *job = &watchdog->job;
    struct text report;
    FILE *out = text_open(&report);
    print_deadlock_heading(watchdog->history.last.waiting, job->size, out);
    report_print(reply, (struct report_style){job->size, REPORT_ROWS, job->keep_deadlocked}, out);
    fputs(job->keep_deadlocked
              ? "  the job stays as it is until you end it\n"
              : "  to attach a debugger instead of ending the job, run with --on-deadlock=wait\n",
          out);
    fclose(out);
    watchdog->asking = false;
    (job->keep_deadlocked ? job->warn : job->fail)(report.characters);
    free(report.characters);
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

static void report_stall(void *subject, struct reply *reply)
{
    struct watchdog *watchdog = subject;
    const struct watched_job *job = &watchdog->job;
    struct text report;
    FILE *out = text_open(&report);
    fprintf(out, "dunlin: stalled: every rank is inside MPI, and nothing has moved for %g s\n",
            job->stall_seconds);
    report_print(reply, (struct report_style){job->size, REPORT_ROWS, false}, out);
    fprintf(out, "  the job goes on, because %s\n", reason_for_doubt(&watchdog->history));
    fclose(out);
    watchdog->asking = false;
    job->warn(report.characters);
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
    enum verdict verdict = history_add(&watchdog->history, &reply->census, seconds,
                                       (struct limits){job->size, job->stall_seconds});
    enum standstill standstill = history_standstill(&watchdog->history);
    if (verdict == VERDICT_NONE && standstill != STANDSTILL_NONE)
        job->ask(&(struct query){.kind = QUERY_STANDSTILL, .standstill = standstill}, stop_asking, watchdog);
    else if (verdict == VERDICT_NONE)
        watchdog->asking = false;
    else
        job->ask(&(struct query){.kind = QUERY_ACTIVITIES},
                 verdict == VERDICT_DEADLOCK ? report_deadlock : report_stall, watchdog);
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
