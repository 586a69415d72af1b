// The file of --record and --replay. Ranks write it directly, through mapped blocks, so it survives a crash.
// It is sparse, and they take its blocks in turn:
//
//   | rank 0, block 0 | rank 1, block 0 | ... | rank 0, block 1 | rank 1, block 1 | ...
//
// A block is 64 KB: a header, and then decisions until one is zero. Numbers are little-endian. Any change to
// this layout, or to what the decisions mean, needs a new RECORDING_VERSION.
#pragma once

#include "base/status.h"

enum { RECORDING_VERSION = 1 };

enum decision_kind {
    DECISION_NONE,
    DECISION_MISSES,  // outcome: how many tests and probes in a row found nothing
    DECISION_RECEIVE, // from any source; argument: the tag; outcome: the source
    DECISION_PROBE,   // likewise, or a nonblocking one that found a message
    DECISION_TEST,    // that succeeded; argument: how many requests
    DECISION_ANY,     // argument: likewise; outcome: the index
    DECISION_SOME,    // argument: likewise; outcome: how many DECISION_ANY follow
    DECISION_CANCEL,  // of a receive; outcome: whether it succeeded
    DECISION_FINALIZE,
    DECISION_KINDS
};

struct decision {
    int32_t kind, argument, outcome;
};

status recording_create(const char *path);
status recording_open(const char *path);

// The decision stays mapped, so its outcome can be filled in later.
struct decision *recording_append(struct decision decision);

// The next decision, which recording_skip passes. NULL at the end.
struct decision *recording_peek(void);
void recording_skip(void);

// How many decisions have been passed.
int64_t recording_position(void);
