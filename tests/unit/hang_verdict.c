// The verdict on series of censuses, and the grouping of a report's rows.
#include "base/memory.h"
#include "mpirun/hangs/report.h"
#include "mpirun/text.h"

#include <assert.h>
#include <string.h>

static const struct limits limits = {.size = 4, .stall_seconds = 30};
static const struct census stuck = {.waiting = 4, .changes = 9, .packets_sent = 5, .packets_received = 5};

struct outcome {
    int deadlocks, stalls;
    int first_at; // counted in censuses, from 1
};

static struct outcome repeat(struct history *history, struct census census, int times, double seconds)
{
    struct outcome outcome = {0};
    for (int i = 1; i <= times; i++) {
        enum verdict verdict = history_add(history, &census, seconds, limits);
        outcome.deadlocks += verdict == VERDICT_DEADLOCK;
        outcome.stalls += verdict == VERDICT_STALLED;
        if (verdict != VERDICT_NONE && !outcome.first_at)
            outcome.first_at = i;
    }
    return outcome;
}

static struct outcome for_100_seconds(struct census census)
{
    return repeat(&(struct history){0}, census, 100, 1);
}

static void deadlock_is_reported_once_and_only_after_the_mark(void)
{
    struct history history = {0};
    assert(!repeat(&history, stuck, 2, 1).first_at && history_needs_mark(&history));
    assert(!repeat(&history, stuck, 1, 1).first_at && !history_needs_mark(&history));
    struct outcome outcome = repeat(&history, stuck, 100, 1);
    assert(outcome.first_at == 1 && outcome.deadlocks == 1 && outcome.stalls == 0);
    assert(for_100_seconds((struct census){.waiting = 3, .exited = 1}).deadlocks == 1);
    assert(for_100_seconds((struct census){.waiting = 3, .exited = 1, .packets_sent = 2, .packets_lost = 2})
               .deadlocks == 1);
}

static void every_doubt_turns_a_deadlock_into_one_stall(void)
{
    const struct census doubtful[] = {
        {.waiting = 4, .unsure = 1},       {.waiting = 3, .dormant = 1},
        {.waiting = 3, .polling = 1},      {.waiting = 4, .doubts = DOUBT_THREADS},
        {.waiting = 4, .packets_sent = 1}, {.waiting = 3, .exited = 1, .packets_sent = 2, .packets_lost = 1}};
    for (size_t i = 0; i < LENGTH(doubtful); i++) {
        struct outcome outcome = for_100_seconds(doubtful[i]);
        assert(outcome.deadlocks == 0 && outcome.stalls == 1 && outcome.first_at == 31);
    }
}

static void running_suspended_and_finished_jobs_get_no_report(void)
{
    assert(!for_100_seconds((struct census){.waiting = 3}).first_at);
    assert(!for_100_seconds((struct census){.dormant = 4}).first_at);
    assert(!for_100_seconds((struct census){.exited = 4}).first_at);
    assert(!repeat(&(struct history){0}, (struct census){.polling = 4}, 3, 3600).first_at);
}

static void any_movement_starts_the_proof_again(void)
{
    struct history history = {0};
    struct census census = stuck;
    for (int round = 0; round < 50; round++) {
        assert(!repeat(&history, census, 3, 1).first_at);
        census.progress++;
        census.changes += round % 2;
        census.packets_received = census.packets_sent += !(round % 2);
    }
}

static void packets_without_progress_make_one_stall(void)
{
    struct history history = {0};
    struct census census = {.waiting = 3, .polling = 1};
    int stalls = 0;
    for (int round = 0; round < 100; round++) {
        census.changes = census.packets_received = ++census.packets_sent;
        stalls += repeat(&history, census, 1, 1).stalls;
    }
    assert(stalls == 1);
}

static void a_ring_of_a_thousand_ranks_takes_two_rows(void)
{
    enum { SIZE = 1000 };
    static struct activity ring[SIZE];
    static char hosts[SIZE][16], calls[SIZE][48];
    for (int rank = 0; rank < SIZE; rank++) {
        snprintf(hosts[rank], sizeof hosts[rank], "n%d", rank / 100);
        snprintf(calls[rank], sizeof calls[rank], "MPI_Recv from rank %d, tag 7", (rank + 1) % SIZE);
        ring[rank] = (struct activity){rank, 0, hosts[rank], calls[rank], "ring.c:4", ""};
    }
    struct text text;
    FILE *out = text_open(&text);
    report_print(&(struct reply){.activity_count = SIZE, .activities = ring},
                 (struct report_style){.size = SIZE + 2, .rows = 24}, out);
    fclose(out);
    assert(strcmp(text.characters,
                  "  ranks 0-998 on n0,n1,n2 and 7 more  MPI_Recv from rank self+1, tag 7    ring.c:4\n"
                  "  rank 999 on n9                      MPI_Recv from rank 0, tag 7         ring.c:4\n"
                  "  no answer came for 2 of the ranks, of which the first is rank 1000\n") == 0);
    free(text.characters);
}

int main(void)
{
    deadlock_is_reported_once_and_only_after_the_mark();
    every_doubt_turns_a_deadlock_into_one_stall();
    running_suspended_and_finished_jobs_get_no_report();
    any_movement_starts_the_proof_again();
    packets_without_progress_make_one_stall();
    a_ring_of_a_thousand_ranks_takes_two_rows();
    return 0;
}
