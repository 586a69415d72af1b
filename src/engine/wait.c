// How a rank waits: it spins while that pays, then yields its core between polls, and then sleeps.
#include "base/clock.h"
#include "boot/boot.h"
#include "engine/blocked.h"
#include "engine/internal.h"
#include "engine/spin.h"

#include <sched.h>
#include <stdatomic.h>

static const int64_t SPIN_TIME = 30 * MICROSECOND;

// Being woken costs 50 to 300 µs. A waiter stays awake for the longer time unless others could use its core.
static const int64_t YIELD_TIME = 2 * MILLISECOND;
static const int64_t LONG_YIELD_TIME = 20 * MILLISECOND;

// See transport/shm/doorbell.h.
static const int64_t ARMED_SPIN_TIME = 3 * MICROSECOND;

static const int64_t LONGEST_SLEEP = 250 * MILLISECOND;
static const int64_t NAP = MILLISECOND;
static const int64_t POLLING_REPORT_INTERVAL = 100 * MILLISECOND;

// A yield that takes this long gave the core to something that computes. Each further yield would lose a
// whole time slice, whereas a sleeper that is woken gets its core back at once.
static const int64_t COSTLY_YIELD = MILLISECOND;
static const int64_t YIELD_BAN = 24 * MILLISECOND;
enum { COSTLY_YIELDS_BEFORE_BAN = 3 }; // in a row: otherwise yielding is several times faster

enum { ROUNDS_BETWEEN_LOOKS = 32, ROUNDS_PER_TEST = 256 };

static struct core_sharing unshared_cores;
static _Atomic bool unshared_is_away;
static _Atomic int64_t unshared_waited_at;
struct core_sharing *engine_core_sharing = &unshared_cores;
_Atomic bool *engine_is_away = &unshared_is_away;
_Atomic int64_t *engine_waited_at = &unshared_waited_at;
THREAD_LOCAL uint64_t engine_idle_polls;

static THREAD_LOCAL struct {
    int64_t sleep_limit;
    int costly_yields;
    int64_t polled_at, polling_reported_at;
    uint64_t polls_at_look;
    uint64_t eager_rounds[WORKERS_MAX]; // each worker's, when this thread last looked or added to it
} this_thread;

struct patience {
    unsigned idle_rounds;
    int64_t idle_since; // 0 until the clock is first read
    bool reported;
};

// ---- Yielding

static bool may_yield(int64_t now)
{
    return now >= atomic_load_explicit(&engine_core_sharing->yield_ban, memory_order_relaxed);
}

void engine_note_long_copy(void)
{
    if (job.oversubscribed)
        atomic_store_explicit(&engine_core_sharing->copied_at, clock_now(), memory_order_relaxed);
}

static int64_t last_copy(void)
{
    return atomic_load_explicit(&engine_core_sharing->copied_at, memory_order_relaxed);
}

static void set_away(bool away)
{
    atomic_store_explicit(engine_is_away, away, memory_order_relaxed);
}

static void yield(int64_t now)
{
    engine_unlock();
    set_away(true);
    sched_yield();
    set_away(false);
    int64_t after = clock_now();
    engine_lock();
    bool was_costly = after - now > COSTLY_YIELD && last_copy() < now;
    this_thread.costly_yields = was_costly ? this_thread.costly_yields + 1 : 0;
    if (this_thread.costly_yields >= COSTLY_YIELDS_BEFORE_BAN)
        atomic_store_explicit(&engine_core_sharing->yield_ban, after + YIELD_BAN, memory_order_relaxed);
}

// ---- Sleeping, with all workers held

static NOINLINE void show_eagerness(void)
{
    worker_set held = engine_is_threaded ? held_workers() : 0;
    each_worker(worker, held)
        this_thread.eager_rounds[worker - workers] = ++worker->eager_rounds;
}

// The workers that other threads have polled since this thread last asked.
static worker_set polled_by_others(void)
{
    worker_set held = held_workers(), polled = 0;
    each_worker(worker, held) {
        uint64_t *seen = &this_thread.eager_rounds[worker - workers];
        polled |= *seen != worker->eager_rounds ? worker->self : 0;
        *seen = worker->eager_rounds;
    }
    return polled;
}

static bool something_happens_soon(const struct sleeper *sleeper)
{
    const struct wait *wait = sleeper->wait;
    int64_t end = clock_now() + ARMED_SPIN_TIME;
    for (bool last = false; !last;) {
        last = clock_now() >= end;
        if (sources_poll(sleeper->watched, wait) || wait->is_over(wait->subject))
            return true;
    }
    return false;
}

static void report(const struct wait *wait, struct patience *patience, int64_t now)
{
    if (wait->background || now - patience->idle_since <= YIELD_TIME)
        return;
    blocked_tick(wait);
    patience->reported = true;
}

void engine_limit_sleep(int64_t nanoseconds)
{
    this_thread.sleep_limit = smaller(this_thread.sleep_limit, nanoseconds);
}

static void sleep_on_watches(const struct sleeper *sleeper, struct patience *patience, int64_t now)
{
    if (!sources_arm(sleeper->watched)) {
        report(sleeper->wait, patience, now);
        yield(now);
        return;
    }
    if (!something_happens_soon(sleeper)) {
        report(sleeper->wait, patience, now);
        int64_t time = larger(0, smaller(this_thread.sleep_limit, timers_next_due(sleeper->watched) - now));
        engine_unlock();
        set_away(true);
        watches_sleep(time);
        set_away(false);
        engine_lock();
    }
    sources_disarm(sleeper->watched);
}

// A thread that polls a worker wakes the sleepers whose waits it ends, but may stop polling at any time. So
// while another thread polls, this one sleeps only for NAP. So does a wait on several workers, since a thread
// that holds only one of them cannot evaluate its `is_over`.
static void sleep_once(const struct wait *wait, struct patience *patience)
{
    struct sleeper sleeper = {.wait = wait, .workers = held_workers()};
    worker_set own = engine_hold(EVERY_WORKER);
    worker_set polled = polled_by_others();
    sleeper.watched = held_workers() & ~polled;
    int64_t now = clock_now();
    this_thread.sleep_limit = polled ? NAP : LONGEST_SLEEP;
    engine_attend(now, wait->background);
    if (workers_progress(sleeper.watched | sleeper.workers, wait->background) ||
        wait->is_over(wait->subject)) {
        patience->idle_since = 0;
    } else if (!(polled & (sleeper.workers | MAIN_WORKER)) && sleeper_take_watches(&sleeper)) {
        sleep_on_watches(&sleeper, patience, now);
        sleeper_leave_watches(&sleeper);
        engine_poll_watches();
    } else {
        report(wait, patience, now);
        sleeper_sleep(&sleeper, sleeper.workers & (sleeper.workers - 1) ? NAP : this_thread.sleep_limit);
    }
    engine_hold(own);
}

// ---- Waiting

static bool core_is_shared(const struct worker *worker)
{
    return job.oversubscribed || (engine_is_threaded && (worker->waiting_threads > 1 || lock_is_wanted()));
}

static NOINLINE void pass_time(const struct worker *worker, const struct wait *wait,
                               struct patience *patience)
{
    idle_sources_poll(worker);
    int64_t now = clock_now();
    if (!patience->idle_since || (engine_is_threaded && workers_help(familiar_workers, false)))
        patience->idle_since = now;
    int64_t idle = now - patience->idle_since;
    bool stays_long = !core_is_shared(worker) || now - last_copy() < YIELD_TIME;
    if (idle < (stays_long ? LONG_YIELD_TIME : YIELD_TIME)) {
        show_eagerness();
        if (idle < SPIN_TIME && !core_is_shared(worker))
            return;
        if (now - atomic_load_explicit(engine_waited_at, memory_order_relaxed) > MILLISECOND)
            atomic_store_explicit(engine_waited_at, now, memory_order_relaxed);
        if (may_yield(now)) {
            yield(now);
            return;
        }
    }
    atomic_store_explicit(engine_waited_at, now + LONGEST_SLEEP, memory_order_relaxed);
    sleep_once(wait, patience);
    atomic_store_explicit(engine_waited_at, clock_now(), memory_order_relaxed);
    // Makes the next idle round call pass_time again.
    patience->idle_rounds |= ROUNDS_BETWEEN_LOOKS - 1;
}

// Lets other threads take the locks, however long incoming messages keep this one busy.
static NOINLINE void let_others_in(void)
{
    bool wanted = lock_is_wanted();
    engine_unlock();
    if (wanted)
        sched_yield();
    engine_lock();
}

// Window accesses come in bursts, so the thread keeps polling for a moment after each.
static NOINLINE void wait_in_background(const struct wait *wait)
{
    int64_t spin_until = 0;
    polled_by_others();
    while (!wait->is_over(wait->subject)) {
        int64_t now = clock_now();
        engine_attend(now, true);
        if (workers_progress(held_workers(), true)) {
            spin_until = clock_now() + SPIN_TIME;
            let_others_in();
        } else if (now < spin_until && may_yield(now)) {
            yield(now);
        } else {
            sleep_once(wait, &(struct patience){0});
        }
    }
}

// blocked_resume lets other threads run, and they may consume what ended the wait. So check again after it.
static ALWAYS_INLINE bool is_over(const struct wait *wait, struct patience *patience)
{
    if (!wait->is_over(wait->subject))
        return false;
    if (likely(!patience->reported))
        return true;
    patience->reported = false;
    blocked_resume();
    return wait->is_over(wait->subject);
}

void engine_wait(const struct wait *wait)
{
    if (unlikely(wait->background)) {
        wait_in_background(wait);
        return;
    }
    struct worker *worker = unlikely(engine_is_threaded) ? worker_in(held_workers()) : main_worker;
    struct patience patience = {0};
    int64_t published = 0;
    if (unlikely(engine_is_threaded))
        show_eagerness();
    worker->waits++;
    if (unlikely(worker->waiting_threads++ > 0))
        blocked_context.calls_overlap = true;
    while (!is_over(wait, &patience)) {
        uint64_t activity = worker->activity;
        if (!engine_progress()) {
            if (++patience.idle_rounds % ROUNDS_BETWEEN_LOOKS == 0 || core_is_shared(worker))
                pass_time(worker, wait, &patience);
            else
                spin_pause();
            // Another thread's activity does not restart this one's spinning.
            if (activity == worker->activity || (engine_is_threaded && patience.idle_since))
                continue;
        } else if (unlikely(!atomic_load_explicit(&own_bias.has_bias, memory_order_relaxed)) &&
                   !wait->is_over(wait->subject)) {
            show_eagerness();
            let_others_in();
        }
        if (unlikely(patience.reported))
            blocked_resume();
        if (worker == main_worker && unlikely(blocked_windows.was_asked))
            blocked_serve(wait, &published);
        patience = (struct patience){0};
    }
    worker->waiting_threads--;
}

// ---- Testing

static NOINLINE void look_around(const struct wait *wait, int64_t coarse_time)
{
    this_thread.polled_at = coarse_time;
    this_thread.polls_at_look = engine_idle_polls;
    int64_t now = clock_now();
    engine_attend(now, false);
    if (now - this_thread.polling_reported_at >= POLLING_REPORT_INTERVAL) {
        this_thread.polling_reported_at = now;
        blocked_polling(wait);
    }
}

static NOINLINE void share_core(void)
{
    workers_help(familiar_workers, false);
    if (job.oversubscribed || lock_is_wanted())
        yield(clock_now());
}

// True if the wait may have ended meanwhile.
static ALWAYS_INLINE bool found_nothing(const struct wait *wait)
{
    // Even clock_coarse takes a third of a test call, so a program that polls rapidly reads it less often.
    enum { RAPID_POLLS = 1024, RAPID_POLLS_PER_CLOCK = 16 };
    bool is_rapid = ++engine_idle_polls - this_thread.polls_at_look > RAPID_POLLS;
    int64_t coarse_time =
        is_rapid && engine_idle_polls % RAPID_POLLS_PER_CLOCK ? this_thread.polled_at : clock_coarse();
    bool looks = unlikely(coarse_time != this_thread.polled_at);
    if (looks)
        look_around(wait, coarse_time);
    if (likely(!job.oversubscribed && !engine_is_threaded))
        return looks;
    share_core();
    return true;
}

static NOINLINE bool poll_on(const struct wait *wait)
{
    for (int round = 1; !wait->is_over(wait->subject); round++)
        if (round == ROUNDS_PER_TEST || !engine_progress())
            return false;
    return true;
}

bool engine_poll_pending(const struct wait *wait)
{
    if (unlikely(engine_is_threaded))
        show_eagerness();
    return engine_progress() ? poll_on(wait) : found_nothing(wait) && wait->is_over(wait->subject);
}
