// mpirun --check. The generated stand-in of each MPI call describes the call as an operation, and makes it:
//
//   check_begin -> check_buffer, check_send, ... -> check_start -> the api function -> check_end
//
// An operation lasts until its call returns, its request is reported complete, or its window is synchronised.
// Ranks compare their operations through announcements (announce.h). All of this runs under the one worker's
// lock, and before the arguments are checked, so nothing here relies on them.
//
// Only proven mistakes are reported. Where a limit is reached or a match is ambiguous, the check is skipped.
#pragma once

#include "check/announce.h"
#include "check/findings.h"
#include "coll/collective.h"

struct message;
struct window;
struct extent;

// One side of a point-to-point call.
struct message_use {
    struct comm *comm; // NULL if the operation has no such side
    int rank, tag;
    struct type_signature types;
};

struct operation {
    struct request_type type; // replaces its request's type: the original, with hooks
    const struct request_type *original;
    struct request *request;
    struct list link; // among the calls in progress, the requests, or a window's pending accesses

    const struct caller *caller;
    struct call_site *site;
    struct operation *outer; // the operation whose callback made this call
    bool is_sampled;         // it gets the checks that are too slow for every call
    bool outlives_call, is_started, is_cancelled, is_ready_send;
    bool watches_results; // nothing writes its short results between MPI calls, unless a packet arrives

    struct watched_buffer *buffers;
    struct message_use send, receive;
    struct list in_receives; // empty once its message has been compared
    struct window_access access;
    const struct window *window; // of a one-sided call that has a request
    const struct comm *collective_comm;
    uint64_t collective_number; // among that communicator's

    struct request *const *awaited;
    int awaited_count;
};

// ---- operation.c

enum lifetime { UNTIL_RETURN, UNTIL_COMPLETE };
struct operation *check_begin(enum lifetime lifetime);
void check_start(struct operation *operation);

// `request` is where the call gave one, or NULL. Returns `outcome`.
status check_end(struct operation *operation, status outcome, struct request **request);

// Ends an operation that a window kept.
void operation_close(struct operation *operation);

void check_request_free(struct request *request);
void check_cancel(struct request *request);

// A flush or an unlock frees the buffers of a window's requests too.
void requests_release_buffers(const struct window *window);

// Whether some thread is blocked until this request completes.
bool request_is_awaited(const struct request *request);

// The operation of the call that this thread is in.
INTERNAL THREAD_LOCAL struct operation *current_operation;

// A call has returned an error, so ranks may be out of step.
INTERNAL bool some_call_has_failed;

// How many calls there have been.
INTERNAL uint64_t calls_checked;

// Before MPI_Finalize, and after it.
void threads_check_at_finalize(const struct operation *operation);
void requests_check_at_finalize(void);

// ---- buffers.c

enum use { READS, WRITES };

// Checks that the memory can hold the elements. False if there are none, or the arguments are unusable.
bool check_bounds(struct operation *operation, struct side elements);

// As check_bounds, and watches the memory for as long as the operation lasts.
void check_buffer_use(struct operation *operation, struct side elements, enum use use);

void buffers_start(struct operation *operation);
void buffers_finish(struct operation *operation, bool compares_contents);
void buffers_free(struct operation *operation);

// For when the last call in progress returns, and when the next begins.
void results_watch(void);
void results_compare(const struct operation *next_call);

// Fills in what a started put writes.
void buffers_describe_put(const struct operation *operation, struct window_access *access);

// ---- declarations.c

// `variable` is where the buffer starts, or NULL if that is not known.
void declarations_compare(const struct operation *operation, struct side elements,
                          const struct extent *variable);

// ---- messages.c

void check_outgoing(struct operation *operation, struct side elements, int rank, int tag, struct comm *comm);
void check_incoming(struct operation *operation, struct side elements, int rank, int tag, struct comm *comm);

// After a receive, with its status.
void check_received(struct operation *operation, const struct message_status *message_status);

// After a matching probe, and before the receive of its message.
void check_probed(const struct message *message);
void check_probed_receive(struct operation *operation, struct side elements, const struct message *message);

void messages_start(struct operation *operation);
void messages_withdraw(const struct operation *operation); // the send that was announced may never come
void messages_check_at_finalize(void);

// ---- collectives.c

void check_collective(struct operation *operation, enum collective_kind kind, enum collective_form form,
                      struct side send, struct side receive, int root, struct comm *comm);

// For after a blocking collective that some ranks may leave early.
void check_await_members(struct operation *operation, struct comm *comm);

// ---- windows.c

// After a one-sided call that succeeded. `op` is NULL for a put or a get.
void check_window_access(struct operation *operation, struct window *window, int rank, int64_t displacement,
                         struct side target, enum use use, const struct op *op);

// In place of check_window_access, for a call that has a request.
void check_window_request(struct operation *operation, struct window *window);

// Compares the types on the two sides of a one-sided call.
void check_window_types(struct operation *operation, struct side from, struct side to);

// After a call that completes the accesses to a rank, or to ALL_TARGETS. `opened` is 1 or -1 if the call
// opens or closes an epoch other than a fence's.
enum { ALL_TARGETS = MPI_ANY_SOURCE };
void check_window_sync(struct window *window, int rank, int opened);
void check_flush_local(struct window *window, int rank);

// Before MPI_Win_fence and MPI_Win_free.
void check_fence(struct operation *operation, struct window *window, int assertion);
void check_window_free(struct operation *operation, struct window *window);

// After a window's constructor, and after MPI_Win_fence.
void check_window_made(struct window *window);
void check_fenced(struct operation *operation, struct window *window);

// After MPI_Win_free, with the context that the window's communicator had.
void check_window_freed(uint64_t context);

// ---- handles.c

// After a call has given the program a new handle, which may be NULL.
void check_new_handle(struct operation *operation, struct object *object);

// After MPI_Finalize.
void check_at_finalize(void);

// ---- Generated

// Puts the stand-ins in front of those in the routes table.
void check_install(void);
