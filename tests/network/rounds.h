// How test_layouts_in_faults.py steers a job, which runs in rounds until there is a file named "stop". The
// leader prints a line after its third round, and after one that began with a file named "tick".
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

static inline bool exists(const char *name)
{
    return access(name, F_OK) == 0;
}

// The leader calls this between rounds. True if the next round is the last.
static inline bool lead_round(int round)
{
    static bool ticked;
    if (ticked || round == 3)
        dprintf(STDOUT_FILENO, "round\n");
    ticked = unlink("tick") == 0;
    return exists("stop");
}

static inline unsigned word(int round, int from, int message, int index)
{
    return ((unsigned)round * 1000003U + (unsigned)from) * 8191U + (unsigned)message * 65599U +
           (unsigned)index;
}
