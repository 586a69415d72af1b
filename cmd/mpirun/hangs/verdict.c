// Two equal censuses show that there was a moment at which all ranks waited and no packet was on its way.
// That is no proof yet: a flag in shared memory may have been set just before, or a barrier's release may
// be passing through the daemons. A third census follows that release down the tree and marks the ranks.
// Once each has looked again and is still in the same wait, nothing is left that could end it.
#include "mpirun/hangs/verdict.h"

enum { CENSUS_THAT_MARKS = 3 };

// A longer gap counts as this: mpirun itself may have been suspended, and the job with it.
static const double longest_gap_seconds = 5;

static bool are_equal(const struct census *a, const struct census *b)
{
    return a->changes == b->changes && a->exited == b->exited && a->packets_sent == b->packets_sent &&
           a->packets_received == b->packets_received;
}

bool census_is_balanced(const struct census *census)
{
    return census->packets_sent - (uint64_t)larger(census->packets_lost, 0) == census->packets_received;
}

static bool proves_deadlock(const struct history *history)
{
    const struct census *census = &history->last;
    return history->equal_censuses > CENSUS_THAT_MARKS && !census->unsure && !census->dormant &&
           !census->polling && !census->doubts && census_is_balanced(census);
}

bool history_needs_mark(const struct history *history)
{
    return history->equal_censuses < CENSUS_THAT_MARKS;
}

bool history_needs_exits(const struct history *history)
{
    const struct census *census = &history->last;
    return history->all_inside && census->exited > 0 && census->packets_sent != census->packets_received;
}

enum standstill history_standstill(const struct history *history)
{
    const struct census *census = &history->last;
    if (!(census->doubts & DOUBT_STANDSTILL) || history->still_seconds == 0 || census->dormant)
        return STANDSTILL_NONE;
    bool is_certain = census->doubts == DOUBT_STANDSTILL && census_is_balanced(census);
    return is_certain ? STANDSTILL_CERTAIN : STANDSTILL_POSSIBLE;
}

enum verdict history_add(struct history *history, const struct census *census, double seconds_since_last,
                         struct limits limits)
{
    int active = census->waiting + census->polling;
    bool all_inside = active > 0 && active + census->dormant + census->exited == limits.size;
    bool progressed = census->progress != history->last.progress || census->exited != history->last.exited;
    double seconds = seconds_since_last < longest_gap_seconds ? seconds_since_last : longest_gap_seconds;
    history->equal_censuses =
        all_inside && are_equal(&history->last, census) ? history->equal_censuses + 1 : all_inside;
    history->still_seconds =
        all_inside && history->all_inside && !progressed ? history->still_seconds + seconds : 0;
    history->reported &= !progressed;
    history->all_inside = all_inside;
    history->last = *census;

    if (proves_deadlock(history)) {
        bool is_new = !history->proven;
        history->proven = history->reported = true;
        return is_new ? VERDICT_DEADLOCK : VERDICT_NONE;
    }
    if (history->reported || limits.stall_seconds <= 0 || history->still_seconds < limits.stall_seconds)
        return VERDICT_NONE;
    history->reported = true;
    return VERDICT_STALLED;
}
