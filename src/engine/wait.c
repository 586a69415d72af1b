// How a rank waits: it spins while that pays, then offers its core to others, and then sleeps.
#include "base/clock.h"
#include "boot/boot.h"
#include "engine/blocked.h"
#include "engine/internal.h"

#include <sched.h>
#include <stdatomic.h>

static const int64_t SPIN_TIME = 30 * MICROSECOND;

// Being woken costs some 50 µs, which is lost in a wait as long as this.
static const int64_t YIELD_TIME = 2 * MILLISECOND;
static const int64_t YIELD_TIME_AMONG_COPIES = 20 * MILLISECOND;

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

static struct crowd unshared_crowd;
static _Atomic bool unshared_is_away;
struct crowd *engine_crowd = &unshared_crowd;
_Atomic bool *engine_is_away = &unshared_is_away;
static int64_t sleep_limit;
static int waiting_threads; // of the program's
uint64_t engine_idle_polls;

// Counts the rounds of threads that are not asleep, so that sleepers can leave the polling to them.
static uint64_t eager_rounds;

struct patience {
    unsigned idle_rounds;
    int64_t idle_since; // 0 until the clock is first read
    uint64_t eager_rounds;
    bool reported;
};

static bool may_yield(int64_t now)
{
    return now >= atomic_load_explicit(&engine_crowd->yield_ban, memory_order_relaxed);
}

void engine_note_long_copy(void)
{
    if (job.crowded)
        atomic_store_explicit(&engine_crowd->copied_at, clock_now(), memory_order_relaxed);
}

static int64_t last_copy(void)
{
    return atomic_load_explicit(&engine_crowd->copied_at, memory_order_relaxed);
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
    static int costly;
    costly = after - now > COSTLY_YIELD && last_copy() < now ? costly + 1 : 0;
    if (costly >= COSTLY_YIELDS_BEFORE_BAN)
        atomic_store_explicit(&engine_crowd->yield_ban, after + YIELD_BAN, memory_order_relaxed);
}

static bool something_happens_soon(const struct wait *wait)
{
    int64_t end = clock_now() + ARMED_SPIN_TIME;
    for (bool last = false; !last;) {
        last = clock_now() >= end;
        if (sources_poll(wait) || wait->is_over(wait->subject))
            return true;
    }
    return false;
}

static void report(const struct wait *wait, struct patience *patience)
{
    if (wait->background)
        return;
    blocked_tick(wait);
    patience->reported = true;
}

void engine_limit_sleep(int64_t nanoseconds)
{
    sleep_limit = smaller(sleep_limit, nanoseconds);
}

static void sleep_on_watches(const struct wait *wait, struct patience *patience, int64_t now)
{
    sleep_limit = LONGEST_SLEEP;
    if (!sources_arm()) {
        if (now - patience->idle_since > YIELD_TIME)
            report(wait, patience);
        yield(now);
        return;
    }
    if (!something_happens_soon(wait)) {
        if (now - patience->idle_since > YIELD_TIME)
            report(wait, patience);
        int64_t time = larger(0, smaller(sleep_limit, timers_next_due() - now));
        engine_unlock();
        set_away(true);
        watches_sleep(time);
        set_away(false);
        engine_lock();
    }
    sources_disarm();
}

static void sleep_once(const struct wait *wait, struct patience *patience, int64_t now)
{
    bool others_poll = engine_is_threaded && patience->eager_rounds != eager_rounds;
    patience->eager_rounds = eager_rounds;
    struct sleeper sleeper = {.wait = wait};
    if (!others_poll && threads_take_watches(&sleeper)) {
        sleep_on_watches(wait, patience, now);
        threads_leave_watches(&sleeper);
        engine_poll_watches();
    } else {
        report(wait, patience);
        threads_sleep(wait, others_poll ? NAP : LONGEST_SLEEP);
    }
}

static bool core_is_shared(void)
{
    return job.crowded || (engine_is_threaded && (waiting_threads > 1 || lock_is_wanted()));
}

static NOINLINE void pass_time(const struct wait *wait, struct patience *patience)
{
    int64_t now = clock_now();
    if (!patience->idle_since)
        patience->idle_since = now;
    int64_t idle = now - patience->idle_since;
    if (idle < YIELD_TIME || (idle < YIELD_TIME_AMONG_COPIES && now - last_copy() < YIELD_TIME)) {
        patience->eager_rounds = ++eager_rounds;
        if (idle < SPIN_TIME && !core_is_shared())
            return;
        if (may_yield(now)) {
            yield(now);
            return;
        }
    }
    engine_attend(now);
    if (!sources_poll(wait) && !wait->is_over(wait->subject))
        sleep_once(wait, patience, now);
    // The next fruitless round comes straight back here.
    patience->idle_rounds |= ROUNDS_BETWEEN_LOOKS - 1;
}

// The program's own threads must get their turn, however long messages keep this one busy.
static NOINLINE void let_others_in(void)
{
    bool wanted = lock_is_wanted();
    engine_unlock_mutex();
    if (wanted)
        sched_yield();
    engine_lock_mutex();
}

// Requests come in bursts, so the thread stays up for a moment after each.
static NOINLINE void wait_in_background(const struct wait *wait)
{
    struct patience patience = {.eager_rounds = eager_rounds};
    int64_t spin_until = 0;
    while (!wait->is_over(wait->subject)) {
        int64_t now = clock_now();
        bool others_poll = patience.eager_rounds != eager_rounds;
        if (!others_poll && engine_progress_in_background()) {
            spin_until = now + SPIN_TIME;
            let_others_in();
        } else if (!others_poll && now < spin_until && may_yield(now)) {
            yield(now);
        } else {
            sleep_once(wait, &patience, now);
        }
    }
}

void engine_wait(const struct wait *wait)
{
    if (unlikely(wait->background)) {
        wait_in_background(wait);
        return;
    }
    struct patience patience = {.eager_rounds = ++eager_rounds};
    int64_t published = 0;
    waiting_threads++;
    while (!wait->is_over(wait->subject)) {
        uint64_t activity = engine_activity;
        if (!engine_progress()) {
            if (++patience.idle_rounds % ROUNDS_BETWEEN_LOOKS == 0 || core_is_shared())
                pass_time(wait, &patience);
            // What another thread did is no reason for this one to spin again.
            if (activity == engine_activity || engine_is_threaded)
                continue;
        } else if (unlikely(engine_is_threaded) && !wait->is_over(wait->subject)) {
            patience.eager_rounds = ++eager_rounds;
            let_others_in();
        }
        if (unlikely(patience.reported))
            blocked_resume();
        if (unlikely(blocked_windows.was_asked))
            blocked_serve(wait, &published);
        patience = (struct patience){.eager_rounds = patience.eager_rounds};
    }
    waiting_threads--;
    if (unlikely(patience.reported))
        blocked_resume();
}

static void found_nothing(const struct wait *wait)
{
    static int64_t reported;
    int64_t now = clock_now();
    engine_idle_polls++;
    engine_attend(now);
    if (now - reported >= POLLING_REPORT_INTERVAL) {
        reported = now;
        blocked_polling(wait);
    }
    if (job.crowded || (engine_is_threaded && lock_is_wanted()))
        yield(now);
}

bool engine_poll(const struct wait *wait)
{
    eager_rounds++;
    for (int round = 0; round < ROUNDS_PER_TEST && !wait->is_over(wait->subject); round++) {
        if (!engine_progress()) {
            if (round == 0)
                found_nothing(wait);
            break;
        }
    }
    return wait->is_over(wait->subject);
}
