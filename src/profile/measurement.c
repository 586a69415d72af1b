#include "profile/measurement.h"

#include "base/clock.h"
#include "engine/gate.h"
#include "profile/control.h"
#include "profile/rows.h"

static THREAD_LOCAL struct measurement *innermost;
static THREAD_LOCAL uint32_t thread_number; // from 1, in the order of their first calls
static uint32_t thread_count;
static int open_count;
bool profile_is_paused;

void measurements_prepare(void)
{
    thread_number = ++thread_count;
    job.profile->partner_count = job.profile->team_count = 1;
    job.profile->oversubscribed = job.oversubscribed;
    job.profile->began = clock_now();
    job.profile->paused_since = profile_is_paused ? job.profile->began : 0;
}

void profile_control(int level)
{
    if (level < 0 || (job.size && !job.profile))
        return;
    engine_enter(EVERY_WORKER);
    struct profile_buffer *profile = job.profile;
    if (profile && !profile->ended) {
        int64_t now = clock_now();
        profile->paused += profile->paused_since ? now - profile->paused_since : 0;
        profile->paused_since = level == 0 ? now : 0;
    }
    profile_is_paused = level == 0;
    engine_unlock();
}

static struct trace_slice *find_room(struct measurement *measurement)
{
    for (struct trace_slice *call = job.profile->open_calls; call < job.profile->open_calls + OPEN_CALLS_MAX;
         call++)
        if (!call->began)
            return call;
    return &measurement->spare;
}

void measurement_begin(struct measurement *measurement, struct comm *comm, enum slice_kind kind)
{
    int64_t now = clock_now();
    if (unlikely(!thread_number))
        thread_number = ++thread_count;
    *measurement =
        (struct measurement){.call = profile_is_paused ? &measurement->spare : find_room(measurement),
                             .is_counted = !profile_is_paused,
                             .comm = comm,
                             .data_kind = DATA_KINDS,
                             .outer = innermost};
    *measurement->call = (struct trace_slice){.began = now,
                                              .calls = 1,
                                              .thread = thread_number,
                                              .concern.team = comm ? team_row(comm) : 0,
                                              .site = site_row(),
                                              .kind = kind};
    innermost = measurement;
    if (measurement->is_counted && open_count++ == 0)
        job.profile->busy_since = now;
    job.profile->ended = 0;
}

void measurement_end(struct measurement *measurement)
{
    struct trace_slice *call = measurement->call;
    call->ended = clock_now();
    if (measurement->is_counted) {
        profile_add_call(job.profile, call, measurement->nested);
        sample_stack(call->site, call->ended - call->began - measurement->nested);
    }
    innermost = measurement->outer;
    if (innermost)
        innermost->nested += call->ended - call->began;
    call->began = 0;
    if (measurement->is_counted && --open_count == 0)
        profile_end_busy_spell(job.profile, call->ended);
    if (api_gate == GATE_CLOSED)
        job.profile->ended = call->ended;
}

void measurement_await(struct measurement *measurement, int rank)
{
    uint16_t partner = partner_row(measurement->comm, rank);
    measurement->any_source = rank == MPI_ANY_SOURCE;
    if (partner || measurement->any_source) {
        measurement->call->concern.partner = partner;
        measurement->call->concern.waits = WAITS_FOR_PARTNER;
    }
}

void measurement_await_all(struct measurement *measurement)
{
    measurement->call->concern.waits = WAITS_FOR_TEAM;
}

void measurement_await_root(struct measurement *measurement, int root)
{
    if (root >= 0 && (root != measurement->comm->rank || comm_is_inter(measurement->comm)))
        measurement_await(measurement, root);
}

// Another thread may have freed the communicator meanwhile.
void measurement_learn_source(struct measurement *measurement, int source)
{
    if (measurement->any_source && measurement->comm->object.handles)
        measurement_await(measurement, source);
}
