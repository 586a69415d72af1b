// Support for programs that poll a window in a loop. Such a loop must let the engine run, and is reported as
// stalled if it keeps reading the same values. To keep that cheap, only a few accesses after each check are
// sampled.
#pragma once

#include "rma/window.h"

struct polling {
    int calls_until_check;
    int samples_wanted;
    bool wants_memory;
};
INTERNAL struct polling polling;

void polling_check(void);
COLD void polling_sample(uint64_t place, struct buffer result);
COLD void polling_sample_memory(const struct window *window);

// Every flush and sync counts as one iteration of such a loop.
static inline void polling_count_iteration(void)
{
    if (unlikely(--polling.calls_until_check < 0))
        polling_check();
}

// Notes that an access has read `result` from `place`. An empty result means a write.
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
