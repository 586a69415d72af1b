// Sources, tasks and timers: one round of progress.
#include "base/clock.h"
#include "engine/internal.h"

// Polling the watches costs a system call. Sources poll the urgent ones themselves, so the rest can wait.
static const int64_t ATTEND_INTERVAL = MILLISECOND;
enum { ROUNDS_BETWEEN_CLOCKS = 1024, TASKS_PER_ROUND = 64, ROUNDS_OF_HELP = 64 };

// ---- Sources

static struct source *source_at(struct list *link)
{
    return container_of(link, struct source, link);
}

void engine_add_source(struct worker *worker, struct source *source)
{
    list_append(&worker->sources, &source->link);
    engine_rouse();
}

void engine_add_idle_source(struct worker *worker, struct source *source)
{
    list_append(&worker->idle_sources, &source->link);
}

void idle_sources_poll(const struct worker *worker)
{
    list_each_safely(link, &worker->idle_sources)
        source_at(link)->poll(source_at(link));
}

void engine_remove_source(struct source *source)
{
    list_remove(&source->link);
}

static ALWAYS_INLINE bool poll_each_source(struct worker *worker)
{
    bool moved = false;
    list_each_safely(link, &worker->sources)
        moved |= source_at(link)->poll(source_at(link));
    worker->activity += moved;
    return moved;
}

void sources_disarm(worker_set set)
{
    each_worker(worker, set) {
        list_each(link, &worker->sources) {
            struct source *source = source_at(link);
            if (source->is_armed && source->disarm)
                source->disarm(source);
            source->is_armed = false;
        }
    }
}

bool sources_arm(worker_set set)
{
    each_worker(worker, set) {
        list_each(link, &worker->sources) {
            struct source *source = source_at(link);
            source->is_armed = !source->arm || source->arm(source);
            if (!source->is_armed) {
                sources_disarm(set);
                return false;
            }
        }
    }
    return true;
}

// ---- Tasks and timers

static struct task *task_at(struct list *link)
{
    return container_of(link, struct task, link);
}

static struct worker *worker_of(const struct task *task)
{
    return task->worker ? task->worker : main_worker;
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
    queue_before(&worker_of(task)->tasks, task, 0);
}

void engine_queue_at(struct task *task, int64_t due)
{
    if (task->queued && task->due <= due)
        return;
    engine_unqueue(task);
    struct list *timers = &worker_of(task)->timers, *place = timers;
    while (place->previous != timers && task_at(place->previous)->due > due)
        place = place->previous;
    queue_before(place, task, due);
}

int64_t timers_next_due(worker_set set)
{
    int64_t due = INT64_MAX;
    each_worker(worker, set)
        if (!list_is_empty(&worker->timers))
            due = smaller(due, task_at(worker->timers.next)->due);
    return due;
}

static struct task *next_task(const struct worker *worker, bool background)
{
    list_each(link, &worker->tasks)
        if (!background || task_at(link)->on_any_thread)
            return task_at(link);
    return NULL;
}

// A task that queues itself again must not keep the sources from being polled.
static NOINLINE bool run_tasks(struct worker *worker, bool background)
{
    int ran = 0;
    for (struct task *task; ran < TASKS_PER_ROUND && (task = next_task(worker, background)); ran++) {
        engine_unqueue(task);
        task->run(task);
        worker->activity++;
    }
    return ran > 0;
}

// ---- Rounds

bool sources_poll(worker_set set, const struct wait *wait)
{
    bool moved = false;
    each_worker(worker, set)
        moved |= poll_each_source(worker) || next_task(worker, wait->background);
    return moved;
}

static ALWAYS_INLINE bool worker_progress(struct worker *worker, bool background)
{
    bool moved = poll_each_source(worker);
    return likely(list_is_empty(&worker->tasks)) ? moved : run_tasks(worker, background) || moved;
}

bool workers_progress(worker_set set, bool background)
{
    bool moved = false;
    each_worker(worker, set)
        moved |= worker_progress(worker, background);
    return moved;
}

// True if ATTEND_INTERVAL had passed.
static bool worker_attend(struct worker *worker, int64_t now)
{
    while (timers_next_due(worker->self) <= now)
        engine_queue(task_at(worker->timers.next));
    bool is_time = now - worker->attended_at >= ATTEND_INTERVAL;
    if (is_time)
        worker->attended_at = now;
    if (is_time && worker == main_worker)
        engine_poll_watches();
    // This comes last, since polling the watches may have consumed the wake-up for an idle source's event.
    idle_sources_poll(worker);
    return is_time;
}

bool workers_help(worker_set set, bool background)
{
    worker_set own = current_call.workers, others = set & workers_in_use & ~own;
    bool moved = false;
    each_worker(worker, others) {
        if (pthread_mutex_trylock(&worker->lock) != 0)
            continue;
        current_call.workers = own | worker->self;
        worker_attend(worker, clock_now());
        for (int round = 0; round < ROUNDS_OF_HELP && worker_progress(worker, background); round++)
            moved = true;
        workers_release(worker->self);
        current_call.workers = own;
    }
    return moved;
}

void engine_attend(int64_t now, bool background)
{
    worker_set held = held_workers();
    bool is_time = false;
    each_worker(worker, held)
        is_time |= worker_attend(worker, now);
    if (is_time)
        workers_help(EVERY_WORKER, background);
}

static ALWAYS_INLINE void count_round(struct worker *worker)
{
    unsigned rounds = atomic_load_explicit(&worker->rounds, memory_order_relaxed) + 1;
    atomic_store_explicit(&worker->rounds, rounds, memory_order_relaxed);
    if (unlikely(rounds % ROUNDS_BETWEEN_CLOCKS == 0))
        engine_attend(clock_now(), false);
}

static NOINLINE bool progress_among_threads(void)
{
    worker_set held = held_workers();
    each_worker(worker, held)
        count_round(worker);
    return workers_progress(held, false);
}

bool engine_progress(void)
{
    if (unlikely(engine_is_threaded))
        return progress_among_threads();
    count_round(main_worker);
    return worker_progress(main_worker, false);
}

void engine_notify(void)
{
    worker_set held = held_workers();
    each_worker(worker, held)
        worker->activity++;
    engine_rouse();
}
