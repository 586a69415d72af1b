// Records one MPI call in the profile buffer, under the lock.
//
// Only the generated api/routes.c calls these functions, and only under --profile or --trace. Between
// measurement_begin and the api function, it reports the call's arguments. They are not checked yet, so
// nothing here relies on them.
#pragma once

#include "base/arrays.h"
#include "boot/profile_buffer.h"
#include "datatype/datatype.h"
#include "engine/request.h"

struct measurement {
    struct trace_slice *call; // among the profile buffer's open calls if there is room, and otherwise `spare`
    struct comm *comm;        // or NULL
    bool persistent;          // its data moves at each MPI_Start, and not now
    bool any_source;
    bool is_counted;           // the profile was not paused when it began
    enum data_kind data_kind;  // DATA_KINDS if it moves none
    struct concern last_done;  // of the requests that it waits for
    struct measurement *outer; // the call whose callback made this one
    int64_t nested;
    struct trace_slice spare;
};

void measurements_prepare(void);

// Set by MPI_Pcontrol.
INTERNAL bool profile_is_paused;

// `comm` is the call's communicator, or that of its window or file, or NULL.
void measurement_begin(struct measurement *measurement, struct comm *comm, enum slice_kind kind);
void measurement_end(struct measurement *measurement);

// ---- Whom the call waits for

// A rank of its communicator, or a special one.
void measurement_await(struct measurement *measurement, int rank);
void measurement_await_all(struct measurement *measurement);
void measurement_await_root(struct measurement *measurement, int root);

// After a receive or probe, with the source in its status.
void measurement_learn_source(struct measurement *measurement, int source);

// ---- What data it moves: data.c

// 0 if either is unusable.
int64_t size_of_data(int64_t count, const struct datatype *type);

void measurement_move(struct measurement *measurement, enum data_kind kind, int64_t bytes);
void measurement_send(struct measurement *measurement, enum data_kind kind, int rank, int64_t bytes);

// A collective's blocks: `counts` and `types` are set in the forms that have them.
struct portions {
    int64_t count;
    struct numbers counts;
    struct datatype *type;
    struct datatypes types;
};

// Where a collective's blocks go. With TO_THE_COLLECTIVE, as in a reduction, that depends on the algorithm.
enum audience { TO_THE_COLLECTIVE, TO_EACH_RANK, TO_EACH_NEIGHBOUR, TO_THE_ROOT, FROM_THE_ROOT };
void measurement_contribute(struct measurement *measurement, enum audience audience, int root,
                            const struct portions *portions);

// Enters data in the table of sizes, and as traffic to the partner unless that is 0.
void count_data(enum data_kind kind, uint16_t partner, int64_t bytes);

// ---- Requests: requests.c

// After a call that made a request. A later wait for the request counts as waiting for this call's partners.
void measurement_hand_over(struct measurement *measurement, const struct request *request);

void measurement_restart(struct measurement *measurement, struct request *const *requests, int count);

// Around a wait or a test. Its time is put down to the request that completes last.
void measurement_watch(struct measurement *measurement, struct request *const *requests, int count);
void measurement_unwatch(struct measurement *measurement, struct request *const *requests, int count);
