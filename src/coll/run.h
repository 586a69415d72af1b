// The executor: one schedule, being carried out over point-to-point messages.
#pragma once

#include "coll/history.h"
#include "coll/schedule.h"
#include "coll/slice.h"

struct run {
    struct request request;
    struct comm *comm;
    struct schedule *schedule;
    struct buffer regions[REGION_BLOCKS];
    struct op *op;
    struct datatype *type; // that the operation is applied to
    struct signature signature;
    uint32_t sequence;
    int tag;
    int message_tag; // with TAG_AFRESH, once it has started so

    int next_step;
    int started;         // sends and receives
    int awaited;         // the next step needs this many of them to have finished
    struct list flights; // those that have not, oldest first
    struct task task;
    int64_t cursor; // in the scratch, within a bundle
    status failure;
    bool interrupted; // by a failure, or to start afresh
    struct list link;
    enum { RUN_UNLISTED, RUN_LISTED, RUN_INDEXED } listing;
    bool advancing;
    uint8_t idle_checks; // see waiting.c
};

// A send or receive that has not finished.
struct flight {
    struct list link; // first, so that a leak checker sees the spare ones held
    struct transfer transfer;
    struct run *run;
    const struct step *step;
    int number;
    bool withdrawn;
    struct slice slice;
};

static inline struct flight *flight_at(const struct list *link)
{
    return container_of(link, struct flight, link);
}

// Each takes a call that has been recorded. `request` gets the nonblocking or persistent request.
status run_to_end(const struct collective *call);
status run_new(const struct collective *call, struct request **request);

// For the head of a lane, in a barrier or a reduction by a predefined operation: reduces `data` in place with
// that lane's heads on the other hosts. The messages carry the signature of the whole call.
status run_among_hosts(const struct collective *call, int lanes, void *data, int64_t bytes);
