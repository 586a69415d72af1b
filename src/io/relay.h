// In a large job, short subrequests leave their host through a relay: one of its ranks for each aggregator.
// An aggregator then has a connection with each host, and not with each rank.
//
//   client --LEG_TO_RELAY--> relay --LEG_FROM_RELAY--> aggregator
//
// Messages keep their order, so subrequests need no identifiers: a relay goes through a round's subrequests
// by client, and through each client's by aggregator.
#pragma once

#include "io/aggregator.h"

// The three messages of a subrequest, as its client or relay sends them.
struct subrequest {
    struct subrequest_header header;
    struct run_pattern *patterns;
    struct transfer header_transfer, patterns_transfer, data_transfer;
};

// Starts the three transfers. `data` is sent or filled, according to `writing`.
void subrequest_start(const struct file *file, struct subrequest *subrequest, struct client to, bool writing,
                      struct buffer data);
status subrequest_finish(const struct file *file, struct subrequest *subrequest);

struct relayed {
    int client, aggregator;
    struct subrequest subrequest;
    char *data;
};

// Takes a subrequest from its client and starts it towards its aggregator. It waits only for the client.
// io_relay_finish follows, after a failure too.
status io_relay_start(const struct file *file, struct relayed *relayed, bool writing);
status io_relay_finish(const struct file *file, struct relayed *relayed, bool writing);
