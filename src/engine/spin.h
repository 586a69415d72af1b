// Watching one cache line that another core is about to write.
#pragma once

#include "base/compiler.h"

// How many paused polls of a line take about 2 µs, during which the rank serves nothing else.
enum { PAUSED_LOOKS = 80 };

// How many of the processor's pauses take about 25 ns. One takes from a few to over a hundred cycles.
INTERNAL int pauses_between_looks;
void spin_calibrate(void);

static inline void processor_pause(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

// Polling more often would take the line from the other core before that has finished writing it.
static inline void spin_pause(void)
{
    for (int i = 0; i < pauses_between_looks; i++)
        processor_pause();
}

// Up to this size, a reader prefetches the data at every poll of the line that will announce it. All lines
// then cross between the cores at once, instead of the data following the announcement.
enum { WATCHED_BYTES_MAX = 512 };

static inline void spin_watch(const char *data, int64_t bytes)
{
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch(data + at);
}

// The writer's side: prefetches all lines for writing, so that its stores do not wait for one after another.
static inline void spin_claim(const void *announcement, const char *data, int64_t bytes)
{
    prefetch_for_writing(announcement);
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        prefetch_for_writing(data + at);
}

// spin_pause for a line in which this core will reply. The line arrives in exclusive state, and so crosses
// between the cores once for each message, not twice.
static inline void spin_pause_to_answer(const void *line)
{
    spin_pause();
    prefetch_for_writing(line);
}
