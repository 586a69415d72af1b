// Messages between two ranks: matching, and the eager and rendezvous protocols.
#pragma once

#include "comm/comm.h"
#include "engine/request.h"
#include "p2p/queue.h"

// A standard send of this much completes without a posted receive.
enum { EAGER_BYTES_MAX = 64 << 10 };

// Who a message is for, or from. A receive's rank and tag may be wildcards; no rank is MPI_PROC_NULL.
struct address {
    struct comm *comm;
    enum context_use use;
    int rank, tag;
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
    struct peer *peer;
    struct queue_entry entry;
    uint64_t order;
    struct parcel parcel;
    uint8_t stage;
};

enum send_mode {
    SEND_STANDARD = 0,
    SEND_SYNCHRONOUS = 1,
    SEND_ATTENDED = 2, // the sender stays in the engine until the send is done, so it can copy its share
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

// Types for transfers whose owner needs no other.
INTERNAL const struct request_type send_type, receive_type;

// A message that has arrived, and that no receive has matched.
struct unclaimed {
    struct peer *peer;
    uint64_t context; // with its use
    int source, tag;
    int64_t bytes;
    struct signature signature;
};

// Visits them until `visit` returns false. It must not send, receive or make progress.
void p2p_each_unclaimed(bool (*visit)(void *subject, const struct unclaimed *message), void *subject);

// How many of them belong to collectives. `p2p_unclaimed_collective_hook`, if set, hears of each as it
// arrives, under the rules of a source's `poll`.
INTERNAL int64_t p2p_unclaimed_collectives;
INTERNAL void (*p2p_unclaimed_collective_hook)(const struct unclaimed *message);

// After fabric_start. Later calls do nothing.
void p2p_start(void);

// Waits until everything that this rank has sent has left it, buffered sends included.
void p2p_flush(void);
