// An aggregator's side of a collective access. It gathers the ranks' pieces of one window of the file and
// writes them at once, or reads the window and deals them out.
#pragma once

#include "io/file.h"

// For each piece, a rank sends the aggregator its outline and then its stripes. Both count from the window's
// start.
struct outline {
    int64_t start, end, stripe_count;
};

// Runs of one size, evenly spaced.
struct stripe {
    int64_t start, bytes, count, stride;
};

struct aggregator {
    struct file *file;
    bool writing;
    int64_t window_bytes;
    status error; // the first; after it the aggregator still answers, but leaves the disk alone
    // Made on first use.
    char *window, *sieve;
    uint64_t *filled; // a bit for each byte that a rank has written
};

void aggregator_serve(struct aggregator *aggregator, int64_t place, const int *ranks, int count);
void aggregator_destroy(struct aggregator *aggregator);
