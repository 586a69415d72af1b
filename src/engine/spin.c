#include "engine/spin.h"

#include "base/clock.h"

int pauses_between_looks;

void spin_calibrate(void)
{
    enum { WANTED_NANOSECONDS = 25, TRIALS = 3, PAUSES_IN_TRIAL = 64, PAUSES_MAX = 32 };
    int64_t shortest = INT64_MAX;
    for (int trial = 0; trial < TRIALS; trial++) {
        int64_t start = clock_now();
        for (int i = 0; i < PAUSES_IN_TRIAL; i++)
            processor_pause();
        shortest = smaller(shortest, larger(1, clock_now() - start));
    }
    int64_t pauses = ((int64_t)WANTED_NANOSECONDS * PAUSES_IN_TRIAL + shortest / 2) / shortest;
    pauses_between_looks = (int)larger(1, smaller(pauses, PAUSES_MAX));
}
