// Loops that poll a window: letting the rest of the job run meanwhile, and telling them from work, so that
// one which finds nothing new is reported as stalled.
//
// Accesses are only sampled. After each look, the next few say what they did.
#pragma once

#include "rma/window.h"

struct polling {
    int calls_until_look;
    int samples_wanted;
    bool wants_memory;
};
INTERNAL struct polling polling;

void polling_look(void);
COLD void polling_sample(uint64_t place, struct buffer result);
COLD void polling_sample_memory(const struct window *window);

// Such a loop comes through here on every turn.
static inline void polling_count_turn(void)
{
    if (unlikely(--polling.calls_until_look < 0))
        polling_look();
}

// An access has brought `result` from some place. One that brings nothing is a write.
static inline void polling_note_access(uint64_t place, struct buffer result)
{
    if (unlikely(polling.samples_wanted > 0))
        polling_sample(place, result);
}

static inline void polling_note_write(void)
{
    polling_note_access(0, (struct buffer){0});
}

// The program is about to load from the window's memory.
static inline void polling_note_sync(const struct window *window)
{
    if (unlikely(polling.wants_memory))
        polling_sample_memory(window);
}
