#include "boot/ledger.h"

#include "base/clock.h"

// Polls that are further apart have work between them, which a trace should show.
static const int64_t POLLS_APART = 10 * MICROSECOND;

static bool try_to_write(struct ledger *ledger, const struct slice *slice)
{
    uint64_t written = atomic_load_explicit(&ledger->slices_written, memory_order_relaxed);
    if (written - atomic_load_explicit(&ledger->slices_read, memory_order_acquire) >= SLICES_MAX)
        return false;
    ledger->slices[written % SLICES_MAX] = *slice;
    atomic_store_explicit(&ledger->slices_written, written + 1, memory_order_release);
    return true;
}

// Calls are entered as they end, so gaps that go by those times never overlap.
void gap_widen(struct slice *gap, const struct slice *slice)
{
    if (!gap->calls)
        *gap = (struct slice){.began = slice->kind == SLICE_GAP ? slice->began : slice->ended,
                              .kind = SLICE_GAP};
    gap->ended = slice->ended;
    gap->calls = (uint32_t)smaller((int64_t)gap->calls + slice->calls, UINT32_MAX);
}

void ledger_flush_trace(struct ledger *ledger)
{
    if (ledger->gap.calls && try_to_write(ledger, &ledger->gap))
        ledger->gap.calls = 0;
    if (ledger->latest.calls && (ledger->gap.calls || !try_to_write(ledger, &ledger->latest)))
        gap_widen(&ledger->gap, &ledger->latest);
    ledger->latest.calls = 0;
}

static bool continues_polling(const struct slice *run, const struct slice *call)
{
    return run->calls && run->calls < UINT32_MAX && run->kind == SLICE_POLL && call->kind == SLICE_POLL &&
           run->thread == call->thread &&
           (uint64_t)call->began - (uint64_t)run->ended < (uint64_t)POLLS_APART;
}

static void trace_call(struct ledger *ledger, const struct slice *call)
{
    if (continues_polling(&ledger->latest, call)) {
        ledger->latest.ended = call->ended;
        ledger->latest.calls++;
    } else {
        ledger_flush_trace(ledger);
        ledger->latest = *call;
    }
}

void ledger_add_call(struct ledger *ledger, const struct slice *call, int64_t nested)
{
    int64_t time = call->ended - call->began - nested;
    struct site *site = &ledger->sites[call->site % SITES_MAX];
    site->calls++;
    site->time += time;
    site->bytes += call->bytes;
    site->longest = larger(site->longest, time);

    struct team *team = &ledger->teams[call->concern.team % TEAMS_MAX];
    team->calls++;
    team->time += time;
    team->bytes += call->bytes;
    if (call->concern.waits == WAITS_FOR_TEAM)
        team->waited += time;
    else if (call->concern.waits == WAITS_FOR_PARTNER)
        ledger->partners[call->concern.partner].waited += time;
    if (ledger->is_traced)
        trace_call(ledger, call);
}

static void double_periods(int64_t busy[PERIODS])
{
    for (size_t i = 0; i < PERIODS; i++)
        busy[i] = i < PERIODS / 2 ? busy[2 * i] + busy[2 * i + 1] : 0;
}

void ledger_end_busy_spell(struct ledger *ledger, int64_t now)
{
    int64_t from = larger(ledger->busy_since - ledger->epoch, 0), to = now - ledger->epoch;
    int shift = ledger->period_shift % 56;
    for (; to >> shift >= PERIODS; shift++)
        double_periods(ledger->busy_by_period);
    ledger->period_shift = (uint8_t)shift;
    ledger->busy += now - ledger->busy_since;
    ledger->busy_since = 0;
    for (int64_t end; from < to; from = end) {
        end = smaller(to, ((from >> shift) + 1) << shift);
        ledger->busy_by_period[from >> shift] += end - from;
    }
}
