// Messages between two ranks: matching, and the eager and rendezvous protocols.
#pragma once

#include "comm/comm.h"
#include "engine/request.h"
#include "p2p/queue.h"

// A standard send of this much completes without a posted receive. A transport may raise the limit.
enum { EAGER_BYTES_MAX = 64 << 10 };

// Who a message is for, or from. A receive's rank and tag may be wildcards; no rank is MPI_PROC_NULL.
// It fits two registers: see copy_by_words in transport/shm/send.c for what passing it in memory would cost.
struct address {
    struct comm *comm;
    enum context_use use : 3;
    int rank : 29;
    int tag;
};

// What the sender of a collective's message believes the collective to be. Only the collectives look inside.
struct signature {
    uint64_t words[2];
};

// One send or receive. Its owner sets up `request`, starts it, and keeps it until the request is done.
// The owner also keeps the buffer's layout and the communicator alive.
struct transfer {
    struct request request;
    struct buffer buffer;
    struct address address;
    // Carried by messages of CONTEXT_COLLECTIVE: set it before sending, read it after receiving.
    struct signature signature;

    // The rest is p2p's own.
    struct channel *channel; // NULL in a receive from any source, until it is matched
    struct queue_entry entry;
    uint64_t order; // of a receive among all receives, or of an RTS on its channel
    uint8_t stage, mode;
    struct send_descriptor desc;
};
_Static_assert(sizeof(struct transfer) <= REQUEST_BYTES, "a transfer can have a handle");

// For a transfer inside something else or on the stack.
static inline void transfer_init(struct transfer *transfer, const struct request_type *type,
                                 const struct buffer *buffer, struct address address)
{
    request_init(&transfer->request, type, NULL);
    transfer->buffer = *buffer;
    transfer->address = address;
}

enum send_mode {
    SEND_STANDARD = 0,
    SEND_SYNCHRONOUS = 1,
    SEND_ATTENDED = 2,   // the sender stays in MPI until the send is done, so it can help to copy
    SEND_AMONG_MANY = 4, // many ranks send to this receiver at once, so prefer a rendezvous
};

// A message that is too long completes its receive with MPI_ERR_TRUNCATE, and fills the buffer.
void p2p_start_send(struct transfer *send, unsigned mode);
void p2p_start_receive(struct transfer *receive);

// Completes a receive that has not been matched, as cancelled. A send is cancelled if it has not left,
// or if its receiver agrees.
void p2p_cancel_receive(struct transfer *receive);
void p2p_cancel_send(struct transfer *send);

// Sends a short message at once if it can, with no transfer. `signature` is for CONTEXT_COLLECTIVE only.
bool p2p_send_now(const struct buffer *data, struct address to, const struct signature *signature);

// Blocking forms, for the user's and the set-up contexts. `message_status` may be NULL.
status p2p_send(const struct buffer *data, struct address to, unsigned mode);
status p2p_receive(const struct buffer *data, struct address from, struct message_status *message_status);

// A send to this process and its receive, as one copy. Does nothing and returns false if either could match
// something else, or if the data is noncontiguous or too long.
bool p2p_exchange_with_self(const struct buffer *data, const struct buffer *room, struct address both,
                            struct message_status *message_status);

// Types for transfers whose owner needs no other. A request from request_new holds its buffer's layout.
INTERNAL const struct request_type send_type, receive_type;

// Their member functions, for use in other request types.
void p2p_describe_send(const struct request *send, FILE *out);
int p2p_count_rendezvous(const struct request *send);
int p2p_count_rendezvous_of_receive(const struct request *receive);
void p2p_describe_receive(const struct request *receive, FILE *out);
void p2p_describe_address(struct address address, const char *direction, FILE *out);
status p2p_cancel_send_request(struct request *send);
status p2p_cancel_receive_request(struct request *receive);
status p2p_destroy_transfer(struct request *transfer);

// True while a send waits for credit; a round of progress may release it.
bool p2p_is_held(const struct transfer *send);

// As engine_poll_pending and engine_wait, for a wait on these requests. If they include every send of a
// worker that is in a rendezvous, receivers meanwhile treat the sends as SEND_ATTENDED.
bool p2p_poll(const struct wait *wait, struct request *const *requests, int count);
void p2p_wait_for_any(const struct wait *wait, struct request *const *requests, int count);
void p2p_wait_for_all(const struct wait *wait, struct request *const *requests, int count);

// Whether the request's worker has any send in a rendezvous. If not, request_wait does as well as the above.
bool p2p_has_rendezvous(const struct request *request);

// True if the peer could copy this buffer as a long message at about the speed of memcpy.
bool p2p_is_quick_to_reach(const struct peer *peer, const struct buffer *buffer);

// Brackets a wait for all other ranks that posts no receive. Flow control meanwhile grants credit to every
// sender. Calls nest.
void p2p_expect_everyone(bool expect);

int64_t p2p_posted_receives(void);

// A message that has arrived, and that no receive has matched.
struct unexpected_summary {
    struct peer *peer;
    uint64_t context; // with its use
    int source, tag;
    int64_t bytes;
    struct signature signature;
};

// Visits the unexpected messages of the workers that the caller holds, until `visit` returns false. `visit`
// must not send, receive or make progress.
void p2p_each_unexpected(bool (*visit)(void *subject, const struct unexpected_summary *message),
                         void *subject);

// After fabric_prepare.
void p2p_start(void);

// For a worker other than the main one, once it has an endpoint.
void p2p_start_worker(struct worker *worker);

// With all workers held: waits until everything that this rank has sent has left it, buffered sends included.
void p2p_flush(void);
