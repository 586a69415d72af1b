#include "profile/recording.h"

#include "base/clock.h"
#include "engine/gate.h"
#include "profile/control.h"
#include "profile/rows.h"

static THREAD_LOCAL struct recording *innermost;
static THREAD_LOCAL uint32_t thread_number; // from 1, in the order of their first calls
static uint32_t thread_count;
static int open_count;
bool profile_is_paused;

void recordings_prepare(void)
{
    thread_number = ++thread_count;
    job.ledger->partner_count = job.ledger->team_count = 1;
    job.ledger->crowded = job.crowded;
    job.ledger->began = clock_now();
    job.ledger->paused_since = profile_is_paused ? job.ledger->began : 0;
}

void profile_control(int level)
{
    if (level < 0 || (job.size && !job.ledger))
        return;
    engine_enter(EVERY_WORKER);
    struct ledger *ledger = job.ledger;
    if (ledger && !ledger->ended) {
        int64_t now = clock_now();
        ledger->paused += ledger->paused_since ? now - ledger->paused_since : 0;
        ledger->paused_since = level == 0 ? now : 0;
    }
    profile_is_paused = level == 0;
    engine_unlock();
}

static struct slice *find_room(struct recording *recording)
{
    for (struct slice *call = job.ledger->open_calls; call < job.ledger->open_calls + OPEN_CALLS_MAX; call++)
        if (!call->began)
            return call;
    return &recording->spare;
}

void recording_begin(struct recording *recording, struct comm *comm, enum slice_kind kind)
{
    int64_t now = clock_now();
    if (unlikely(!thread_number))
        thread_number = ++thread_count;
    *recording = (struct recording){.call = profile_is_paused ? &recording->spare : find_room(recording),
                                    .is_counted = !profile_is_paused,
                                    .comm = comm,
                                    .data_kind = DATA_KINDS,
                                    .outer = innermost};
    *recording->call = (struct slice){.began = now,
                                      .calls = 1,
                                      .thread = thread_number,
                                      .concern.team = comm ? team_row(comm) : 0,
                                      .site = site_row(),
                                      .kind = kind};
    innermost = recording;
    if (recording->is_counted && open_count++ == 0)
        job.ledger->busy_since = now;
    job.ledger->ended = 0;
}

void recording_end(struct recording *recording)
{
    struct slice *call = recording->call;
    call->ended = clock_now();
    if (recording->is_counted) {
        ledger_add_call(job.ledger, call, recording->nested);
        sample_stack(call->site, call->ended - call->began - recording->nested);
    }
    innermost = recording->outer;
    if (innermost)
        innermost->nested += call->ended - call->began;
    call->began = 0;
    if (recording->is_counted && --open_count == 0)
        ledger_end_busy_spell(job.ledger, call->ended);
    if (api_gate == GATE_CLOSED)
        job.ledger->ended = call->ended;
}

void recording_await(struct recording *recording, int rank)
{
    uint16_t partner = partner_row(recording->comm, rank);
    recording->any_source = rank == MPI_ANY_SOURCE;
    if (partner || recording->any_source) {
        recording->call->concern.partner = partner;
        recording->call->concern.waits = WAITS_FOR_PARTNER;
    }
}

void recording_await_all(struct recording *recording)
{
    recording->call->concern.waits = WAITS_FOR_TEAM;
}

void recording_await_root(struct recording *recording, int root)
{
    if (root >= 0 && (root != recording->comm->rank || comm_is_inter(recording->comm)))
        recording_await(recording, root);
}

// Another thread may have freed the communicator meanwhile.
void recording_learn_source(struct recording *recording, int source)
{
    if (recording->any_source && recording->comm->object.handles)
        recording_await(recording, source);
}
