// Sources, tasks and timers: one round of progress.
#include "base/clock.h"
#include "engine/internal.h"

// Watches that no source looks after carry nothing urgent, and looking costs a system call.
static const int64_t WATCH_INTERVAL = MILLISECOND;
enum { ROUNDS_BETWEEN_CLOCKS = 1024 };

static struct list sources = EMPTY_LIST(sources);
static struct list tasks = EMPTY_LIST(tasks);
static struct list timers = EMPTY_LIST(timers); // soonest first
static int64_t watches_polled;
static unsigned rounds;

uint64_t engine_activity;

static struct source *source_at(struct list *link)
{
    return container_of(link, struct source, link);
}

static struct task *task_at(struct list *link)
{
    return container_of(link, struct task, link);
}

void engine_add_source(struct source *source)
{
    list_append(&sources, &source->link);
    engine_rouse();
}

void engine_remove_source(struct source *source)
{
    list_remove(&source->link);
}

static ALWAYS_INLINE bool poll_each_source(void)
{
    bool moved = false;
    list_each_safely(link, &sources)
        moved |= source_at(link)->poll();
    engine_activity += moved;
    return moved;
}

static struct task *next_task(bool background)
{
    list_each(link, &tasks)
        if (!background || task_at(link)->on_any_thread)
            return task_at(link);
    return NULL;
}

bool sources_poll(const struct wait *wait)
{
    return poll_each_source() || next_task(wait->background);
}

static void disarm_up_to(const struct list *end)
{
    for (struct list *link = sources.next; link != end; link = link->next)
        if (source_at(link)->disarm)
            source_at(link)->disarm();
}

bool sources_arm(void)
{
    list_each(link, &sources) {
        if (source_at(link)->arm && !source_at(link)->arm()) {
            disarm_up_to(link);
            return false;
        }
    }
    return true;
}

void sources_disarm(void)
{
    disarm_up_to(&sources);
}

void engine_unqueue(struct task *task)
{
    if (task->queued)
        list_remove(&task->link);
    task->queued = false;
}

static void queue_before(struct list *place, struct task *task, int64_t due)
{
    list_append(place, &task->link);
    task->queued = true;
    task->due = due;
    engine_rouse();
}

void engine_queue(struct task *task)
{
    if (task->queued && task->due == 0)
        return;
    engine_unqueue(task);
    queue_before(&tasks, task, 0);
}

void engine_queue_at(struct task *task, int64_t due)
{
    if (task->queued && task->due <= due)
        return;
    engine_unqueue(task);
    struct list *place = &timers;
    while (place->previous != &timers && task_at(place->previous)->due > due)
        place = place->previous;
    queue_before(place, task, due);
}

bool engine_has_timers(void)
{
    return !list_is_empty(&timers);
}

int64_t timers_next_due(void)
{
    return engine_has_timers() ? task_at(timers.next)->due : INT64_MAX;
}

void engine_attend(int64_t now)
{
    while (timers_next_due() <= now)
        engine_queue(task_at(timers.next));
    if (now - watches_polled >= WATCH_INTERVAL) {
        watches_polled = now;
        engine_poll_watches();
    }
}

// A task that queues itself again must not keep the sources from being polled.
static NOINLINE bool run_tasks(bool background)
{
    enum { TASKS_PER_ROUND = 64 };
    int ran = 0;
    for (struct task *task; ran < TASKS_PER_ROUND && (task = next_task(background)); ran++) {
        engine_unqueue(task);
        task->run(task);
        engine_activity++;
    }
    return ran > 0;
}

bool engine_progress_in_background(void)
{
    engine_attend(clock_now());
    bool moved = poll_each_source();
    return run_tasks(true) || moved;
}

bool engine_progress(void)
{
    if (unlikely(++rounds % ROUNDS_BETWEEN_CLOCKS == 0))
        engine_attend(clock_now());
    bool moved = poll_each_source();
    return likely(list_is_empty(&tasks)) ? moved : run_tasks(false);
}
