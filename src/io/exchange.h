// Messages among a file's ranks. They go straight through p2p, so that a file's own thread can wait for them.
#pragma once

#include "coll/sparse.h"
#include "io/file.h"
#include "p2p/p2p.h"

// Each step has its own tag: ranks in different calls then show in a deadlock report, and never mix their
// data.
enum file_step {
    STEP_OPEN,
    STEP_CLOSE,
    STEP_SYNC,
    STEP_RESIZE,
    STEP_ATOMICITY,
    STEP_VIEW,
    STEP_SEEK,
    STEP_ORDER,
    STEP_READ,
    STEP_WRITE,
    STEP_MORE_TO_CONVERT,
    STEP_OUTCOME,
    STEP_ROUNDS,
    // The steps of a subrequest. Each leg has its own three: see step_on.
    STEP_HEADER,
    STEP_PATTERNS,
    STEP_DATA
};

// A subrequest goes straight to its aggregator, or by way of a rank of its own host (see relay.h).
enum leg { LEG_DIRECT, LEG_TO_RELAY, LEG_FROM_RELAY };

static inline enum file_step step_on(enum leg leg, enum file_step step)
{
    return step + leg * (STEP_DATA - STEP_HEADER + 1);
}

void exchange_send(const struct file *file, struct transfer *transfer, struct buffer data, int rank,
                   enum file_step step);
void exchange_receive(const struct file *file, struct transfer *transfer, struct buffer data, int rank,
                      enum file_step step);
status exchange_wait(const struct file *file, struct transfer *transfer);

// Receives and waits.
status exchange_take(const struct file *file, void *data, int64_t bytes, int rank, enum file_step step);

// coll_oob_max among the file's ranks.
status file_agree(const struct file *file, enum file_step step, status error, int64_t *values, int count);

// As file_agree, for one value that must be the same everywhere. `what` names it for the message.
status file_agree_on(const struct file *file, enum file_step step, status error, int64_t value,
                     const char *what);

// coll_exchange_sparse among the file's ranks.
status file_exchange_sparse(const struct file *file, enum file_step step, struct records *records);
