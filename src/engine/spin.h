// Watching one cache line that another core is about to write.
#pragma once

#include "base/compiler.h"

// For about 2 µs, in which a rank serves nothing else.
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

// A look that comes sooner takes the line from the other core before that has finished with it.
static inline void spin_pause(void)
{
    for (int i = 0; i < pauses_between_looks; i++)
        processor_pause();
}

// Up to this much, a reader does best to ask for the data along with the line that will announce it, at every
// look. All then cross between the cores at once, where the data would otherwise follow the announcement.
enum { WATCHED_BYTES_MAX = 512 };

static inline void spin_watch(const char *data, int64_t bytes)
{
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        __builtin_prefetch(data + at);
}

// For the writer of such data, whose stores would otherwise wait for one line after another.
static inline void spin_claim(const void *announcement, const char *data, int64_t bytes)
{
    prefetch_for_writing(announcement);
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        prefetch_for_writing(data + at);
}

// For a line that this core will answer in. It then arrives ready to be written, and so crosses between the
// cores once for each message and not twice.
static inline void spin_pause_to_answer(const void *line)
{
    spin_pause();
    prefetch_for_writing(line);
}
