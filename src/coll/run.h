// The executor: one schedule, being carried out over point-to-point messages.
#pragma once

#include "coll/history.h"
#include "coll/schedule.h"

// A message's tag is its collective's number, so that a stray one cannot match a later call.
enum {
    TAG_SEQUENCES = LANES * LANE_LENGTH,
    TAG_PERSISTENT = TAG_SEQUENCES,     // such a collective keeps its number for as long as it lives
    TAG_OWN_SIDE = TAG_PERSISTENT << 1, // an intercommunicator's message, sent over its local communicator
};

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

    int next_step;
    int started;         // sends and receives
    int awaited;         // the next step needs this many of them to have finished
    struct list flights; // those that have not, oldest first
    struct task task;
    status failure;
    struct list link;
    enum { RUN_UNLISTED, RUN_LISTED, RUN_INDEXED } listing;
    bool advancing;
    uint8_t idle_checks; // see runs_question
};

// Each takes a call that has been recorded. `request` gets the nonblocking or persistent request.
status run_to_end(const struct collective *call);
status run_new(const struct collective *call, struct request **request);

// A run that waits for something, or is persistent; otherwise NULL.
struct run *run_find(uint64_t context, int tag);

// Makes it withdraw its messages and end with `failure`. A persistent run fails from then on.
void run_fail(struct run *run, status failure, bool tell_others);
