#include "engine/threads.h"

#include "base/clock.h"
#include "base/settings.h"
#include "base/thread.h"
#include "boot/boot.h"
#include "device/device.h"
#include "engine/blocked.h"
#include "engine/gate.h"
#include "engine/internal.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

int own_thread_start(pthread_t *thread, void *(*run)(void *subject), void *subject)
{
    int error = thread_start(thread, run, subject);
    blocked_context.own_threads += error == 0;
    return error;
}

void own_thread_end(void)
{
    blocked_context.own_threads--;
    engine_unlock();
}

int64_t cores_of_this_rank(void)
{
    cpu_set_t allowed;
    int64_t cores = sysconf(_SC_NPROCESSORS_ONLN) / job.local_size;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? smaller(cores, CPU_COUNT(&allowed)) : cores;
}

// ---- The progress thread
//
// Waking a thread would cost a call more than most messages do. So the thread wakes by itself at intervals,
// and serves each worker that has work for it and that the program has not polled in the last interval. It
// stops serving when the program polls again, and exits when it has long had nothing to do.

static const int64_t SHORTEST_INTERVAL = MILLISECOND, LONGEST_INTERVAL = 4 * MILLISECOND;
enum { IDLE_LOOKS_BEFORE_ENDING = 64 };

static atomic_bool is_running;
static atomic_int windows_served;

// Programs leave receives and windows behind at MPI_Finalize. Polling after that would see the other ranks'
// exits as failures, and race with the network libraries' exit handlers.
static worker_set workers_with_work(void)
{
    if (world_stage == WORLD_FINALIZED && api_gate == GATE_CLOSED)
        return 0;
    worker_set set = windows_served > 0 ? MAIN_WORKER : 0;
    each_worker(worker, workers_in_use)
        set |= worker->overlapped > 0 ? worker->self : 0;
    return set;
}

struct shift {
    worker_set workers;
    uint64_t eager_rounds;
};

static uint64_t eager_rounds_of(worker_set set)
{
    uint64_t sum = 0;
    each_worker(worker, set)
        sum += worker->eager_rounds;
    return sum;
}

// An operation may be complete here while its last packet to the other side has yet to leave.
static bool shift_is_over(void *subject)
{
    const struct shift *shift = subject;
    bool has_work = workers_with_work() & shift->workers;
    each_worker(worker, shift->workers)
        has_work |= worker->traffic.packets_unsent > 0;
    return !has_work || eager_rounds_of(shift->workers) != shift->eager_rounds;
}

static void serve(worker_set set)
{
    engine_enter(set);
    struct shift shift = {set, eager_rounds_of(set)};
    each_worker(worker, set)
        worker_set_attending(worker, true);
    engine_wait(&(struct wait){.is_over = shift_is_over, .subject = &shift, .background = true});
    each_worker(worker, set)
        worker_set_attending(worker, false);
    if (set == MAIN_WORKER)
        bias_restore();
    else
        engine_unlock();
}

static worker_set workers_left_alone(unsigned *rounds_seen)
{
    worker_set set = 0;
    each_worker(worker, workers_in_use) {
        unsigned rounds = atomic_load_explicit(&worker->rounds, memory_order_relaxed);
        set |= rounds == rounds_seen[worker - workers] ? worker->self : 0;
        rounds_seen[worker - workers] = rounds;
    }
    return set;
}

// Work may be added just as the thread exits. Either this check sees the work, or see_that_it_runs finds
// `is_running` clear and starts a new thread.
static bool stays(void)
{
    is_running = false;
    return workers_with_work() && !atomic_exchange(&is_running, true);
}

static int64_t processor_time(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

// Sleeps. Returns the time slept if the program kept all its cores busy meanwhile, and otherwise 0.
static int64_t sleep_and_measure(int64_t interval, int64_t cores)
{
    int64_t start = clock_now(), used = processor_time();
    nanosleep(&(struct timespec){.tv_nsec = interval}, NULL);
    int64_t elapsed = clock_now() - start;
    return processor_time() - used > elapsed * cores - elapsed / 2 ? elapsed : 0;
}

// Within a host there is no latency to hide, and a thread that competes with the program for a core copies
// more slowly than the program's own wait would. So the thread holds off while no rank waits, for 40 ms at
// most, since a rank may be polling. It never holds off with a GPU, where a busy core often only spins for
// the device.
static bool holds_off(int64_t busy_time)
{
    return busy_time > 0 && busy_time < 40 * MILLISECOND && job.host_count == 1 && windows_served == 0 &&
           clock_now() - *engine_waited_at > 2 * MILLISECOND && !device_kind;
}

static void *make_progress(UNUSED void *argument)
{
    pthread_setname_np(pthread_self(), "dunlin-progress");
    is_progress_thread = true;
    unsigned rounds_seen[WORKERS_MAX] = {0};
    int64_t interval = SHORTEST_INTERVAL, cores = cores_of_this_rank(), busy_time = 0;
    for (int idle_looks = 0; idle_looks < IDLE_LOOKS_BEFORE_ENDING || stays();) {
        workers_left_alone(rounds_seen);
        int64_t busy = sleep_and_measure(interval, cores);
        worker_set with_work = workers_with_work(), wanted = with_work & workers_left_alone(rounds_seen);
        busy_time = wanted && busy ? busy_time + busy : 0;
        if (holds_off(busy_time))
            wanted = 0;
        if (wanted)
            serve(wanted);
        idle_looks = with_work ? 0 : idle_looks + 1;
        interval = wanted || windows_served > 0 ? SHORTEST_INTERVAL : smaller(2 * interval, LONGEST_INTERVAL);
    }
    blocked_context.own_threads--;
    return NULL;
}

static status see_that_it_runs(void)
{
    if (is_running || atomic_exchange(&is_running, true))
        return OK;
    pthread_t thread;
    int error = own_thread_start(&thread, make_progress, NULL);
    if (error) {
        is_running = false;
        return fail(MPI_ERR_OTHER, "cannot start the progress thread: %s; see ulimit -u", strerror(error));
    }
    pthread_detach(thread);
    return OK;
}

status progress_thread_retain(void)
{
    windows_served++;
    status result = see_that_it_runs();
    windows_served -= result != OK;
    return result;
}

void progress_thread_release(void)
{
    windows_served--;
}

// An oversubscribed host has no CPU time to spare for the thread.
bool progress_thread_overlaps(void)
{
    return settings.overlap && !job.oversubscribed;
}

// If the thread cannot start, the request still moves whenever the program is inside MPI.
void progress_thread_take_on(struct request *request)
{
    if (request->done || !progress_thread_overlaps())
        return;
    request->is_overlapped = true;
    progress_thread_add_work(worker_in(request->object.workers));
}

void progress_thread_add_work(struct worker *worker)
{
    worker->overlapped++;
    if (settings.overlap)
        see_that_it_runs();
}
