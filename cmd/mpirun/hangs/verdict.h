// Deciding from a series of censuses whether a job is deadlocked or stalled. Nothing here has side effects.
#pragma once

#include "engine/wait_table.h"

// Sums over all ranks. Each rank's counters only grow, so equal sums mean that no rank's have changed.
struct census {
    int exited;
    int waiting, polling;
    int dormant; // in a wait, but not running: stopped, frozen or starved
    int unsure;  // in a wait, and has not polled again since the marking census
    unsigned doubts;
    uint64_t changes, progress, packets_sent, packets_received;
    int64_t packets_lost; // at least so many went to ranks that have exited, and will never be received
};

// Whether no packet is on its way to a rank that could receive it.
bool census_is_balanced(const struct census *census);

// What the censuses so far have shown. It starts zeroed.
struct history {
    struct census last;
    int equal_censuses; // in a row, with every rank inside MPI
    bool all_inside;
    double still_seconds; // with all inside, and no progress
    bool reported, proven;
};

enum verdict { VERDICT_NONE, VERDICT_STALLED, VERDICT_DEADLOCK };

struct limits {
    int size;
    double stall_seconds; // 0: never
};

// Whether the next census must mark the ranks, which makes each unsure until it has polled again.
bool history_needs_mark(const struct history *history);

// Whether the next census should count the packets that went to ranks which have exited.
bool history_needs_exits(const struct history *history);

// Whether the last census shows that flow control should give way.
enum standstill history_standstill(const struct history *history);

// Adds a census that was begun after the one before had ended. Each standstill gets one verdict at most.
enum verdict history_add(struct history *history, const struct census *census, double seconds_since_last,
                         struct limits limits);
