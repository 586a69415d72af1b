#include "boot/profile_buffer.h"

#include "base/clock.h"

// Polls that are further apart have work between them, which a trace should show.
static const int64_t POLLS_APART = 10 * MICROSECOND;

static bool try_to_write(struct profile_buffer *profile, const struct trace_slice *slice)
{
    uint64_t written = atomic_load_explicit(&profile->slices_written, memory_order_relaxed);
    if (written - atomic_load_explicit(&profile->slices_read, memory_order_acquire) >= SLICES_MAX)
        return false;
    profile->slices[written % SLICES_MAX] = *slice;
    atomic_store_explicit(&profile->slices_written, written + 1, memory_order_release);
    return true;
}

// Calls are recorded as they end, so gaps that are bounded by end times never overlap.
void gap_widen(struct trace_slice *gap, const struct trace_slice *slice)
{
    if (!gap->calls)
        *gap = (struct trace_slice){.began = slice->kind == SLICE_GAP ? slice->began : slice->ended,
                                    .kind = SLICE_GAP};
    gap->ended = slice->ended;
    gap->calls = (uint32_t)smaller((int64_t)gap->calls + slice->calls, UINT32_MAX);
}

void profile_flush_trace(struct profile_buffer *profile)
{
    if (profile->gap.calls && try_to_write(profile, &profile->gap))
        profile->gap.calls = 0;
    if (profile->latest.calls && (profile->gap.calls || !try_to_write(profile, &profile->latest)))
        gap_widen(&profile->gap, &profile->latest);
    profile->latest.calls = 0;
}

static bool continues_polling(const struct trace_slice *run, const struct trace_slice *call)
{
    return run->calls && run->calls < UINT32_MAX && run->kind == SLICE_POLL && call->kind == SLICE_POLL &&
           run->thread == call->thread &&
           (uint64_t)call->began - (uint64_t)run->ended < (uint64_t)POLLS_APART;
}

static void trace_call(struct profile_buffer *profile, const struct trace_slice *call)
{
    if (continues_polling(&profile->latest, call)) {
        profile->latest.ended = call->ended;
        profile->latest.calls++;
    } else {
        profile_flush_trace(profile);
        profile->latest = *call;
    }
}

void profile_add_call(struct profile_buffer *profile, const struct trace_slice *call, int64_t nested)
{
    int64_t time = call->ended - call->began - nested;
    struct site *site = &profile->sites[call->site % SITES_MAX];
    site->calls++;
    site->time += time;
    site->bytes += call->bytes;
    site->longest = larger(site->longest, time);

    struct profiled_comm *team = &profile->teams[call->concern.team % TEAMS_MAX];
    team->calls++;
    team->time += time;
    team->bytes += call->bytes;
    if (call->concern.waits == WAITS_FOR_TEAM)
        team->waited += time;
    else if (call->concern.waits == WAITS_FOR_PARTNER)
        profile->partners[call->concern.partner].waited += time;
    if (profile->is_traced)
        trace_call(profile, call);
}

static void double_periods(int64_t busy[PERIODS])
{
    for (size_t i = 0; i < PERIODS; i++)
        busy[i] = i < PERIODS / 2 ? busy[2 * i] + busy[2 * i + 1] : 0;
}

void profile_end_busy_spell(struct profile_buffer *profile, int64_t now)
{
    int64_t from = larger(profile->busy_since - profile->epoch, 0), to = now - profile->epoch;
    int shift = profile->period_shift % 56;
    for (; to >> shift >= PERIODS; shift++)
        double_periods(profile->busy_by_period);
    profile->period_shift = (uint8_t)shift;
    profile->busy += now - profile->busy_since;
    profile->busy_since = 0;
    for (int64_t end; from < to; from = end) {
        end = smaller(to, ((from >> shift) + 1) << shift);
        profile->busy_by_period[from >> shift] += end - from;
    }
}
