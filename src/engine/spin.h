// Watching one cache line that another core is about to write.
#pragma once

#include "base/compiler.h"

// For about 2 µs, in which a rank serves nothing else.
enum { PAUSED_LOOKS = 40 };

// How many of the processor's pauses take about 50 ns. One takes from a few to over a hundred cycles.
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

// For a line that this core will answer in. It then arrives ready to be written, and so crosses between the
// cores once for each message and not twice.
static inline void spin_pause_to_answer(const void *line)
{
    spin_pause();
    prefetch_for_writing(line);
}
