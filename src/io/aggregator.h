// An aggregator's side of two-phase I/O (see collective.c). It gathers the ranks' subrequests for one domain
// and writes them at once, or reads the domain and scatters it.
#pragma once

#include "io/exchange.h"

// A subrequest is this header, its patterns, and then its data. Positions count from the domain's start.
struct subrequest_header {
    int64_t start, end, pattern_count, bytes;
};

// Runs of one size, evenly spaced.
struct run_pattern {
    int64_t start, bytes, count, stride;
};

struct aggregator {
    struct file *file;
    bool writing;
    int64_t domain_bytes;
    status error; // the first; later subrequests still get replies, but no disk access
    // Made on first use.
    char *domain, *sieve;
    uint64_t *filled; // a bit for each byte that a rank has written
};

// Where one subrequest comes from. A relay is listed once for each subrequest that it forwards.
struct client {
    int rank;
    enum leg leg;
};

void aggregator_serve(struct aggregator *aggregator, int64_t position, const struct client *clients,
                      int count);
void aggregator_destroy(struct aggregator *aggregator);
