// For a source whose every poll is a system call. A program that tests in its inner loop would spend most of
// that loop in those calls. Once many have found nothing, they are spaced out, which delays a message by a
// small part of the time that it was awaited.
#pragma once

#include "base/clock.h"
#include "engine/engine.h"

// Zeroed at first.
struct idle_polls {
    int empty; // in a row, up to a limit
    int64_t next;
};

static ALWAYS_INLINE bool poll_unless_idle(struct idle_polls *polls, bool (*poll)(void))
{
    enum { EMPTY_MAX = 64 };
    bool is_idle = polls->empty == EMPTY_MAX && main_worker->waiting_threads == 0;
    if (is_idle && clock_now() < polls->next)
        return false;
    bool any = poll();
    polls->empty = any ? 0 : polls->empty + (polls->empty < EMPTY_MAX);
    if (is_idle)
        polls->next = clock_now() + MICROSECOND;
    return any;
}
