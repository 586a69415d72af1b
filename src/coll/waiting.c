#include "coll/waiting.h"

#include "base/clock.h"

static struct list unindexed_runs = EMPTY_LIST(unindexed_runs);
static struct map runs;

static uint64_t key_of(uint64_t context, int tag)
{
    return hash_mix(context, (uint64_t)tag);
}

// Most runs end before anyone looks for one, and never pay for hashing.
static void index_runs(void)
{
    list_each(link, &unindexed_runs) {
        struct run *run = container_of(link, struct run, link);
        map_put(&runs, key_of(run->comm->context, run->tag), run);
        run->listing = RUN_INDEXED;
    }
    list_init(&unindexed_runs);
}

struct run *run_find(uint64_t context, int tag)
{
    index_runs();
    return map_get(&runs, key_of(context, tag));
}

void run_enlist(struct run *run)
{
    if (run->listing == RUN_UNLISTED) {
        list_append(&unindexed_runs, &run->link);
        run->listing = RUN_LISTED;
    }
}

void run_unindex(const struct run *run)
{
    map_remove(&runs, key_of(run->comm->context, run->tag));
}

// ---- Asking

static void question_idle_runs(struct task *task);
static struct task questioner = {.run = question_idle_runs};
static int64_t check_interval = 100 * MILLISECOND;

static void question_soon(void)
{
    if (unlikely(!questioner.queued))
        engine_queue_at(&questioner, clock_now() + check_interval);
}

void runs_question_sooner(void)
{
    check_interval = MILLISECOND;
    engine_queue_at(&questioner, clock_now() + check_interval);
}

void run_note_wait(struct run *run)
{
    run->idle_checks = 0;
    run_enlist(run);
    question_soon();
}

// Ranks that disagree may all wait and send nothing, as two roots of a reduction do. So a run that has stood
// still for two checks shows its signature, once, to the ranks that it waits for.
static void question_idle_runs(UNUSED struct task *task)
{
    enum { PATIENCE = 2 };
    index_runs();
    for (size_t i = 0; i < runs.capacity; i++) {
        struct run *run = runs.slots[i].value;
        if (!run || run->failure || list_is_empty(&run->flights) || run->idle_checks == PATIENCE)
            continue;
        if (++run->idle_checks < PATIENCE)
            question_soon();
        else
            list_each(link, &run->flights)
                if (link == run->flights.next || flight_at(link)->step->action == STEP_RECEIVE)
                    news_question(run->comm, flight_at(link)->transfer.address, run->signature);
    }
}
