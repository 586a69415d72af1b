// What a rank tells another of its calls. Announcements are packets of their own, so the program's messages
// stay as they are, and one that is sent before a message also arrives before it.
#pragma once

#include "check/types.h"
#include "comm/comm.h"

enum announcement_kind {
    ANNOUNCE_MESSAGE,
    ANNOUNCE_WITHDRAWAL, // one of the sender's announced messages may not come
    ANNOUNCE_COLLECTIVE,
    ANNOUNCE_ARRIVAL, // a round of check_await_members
    ANNOUNCE_ACCESS,
    ANNOUNCEMENT_KINDS
};

enum { ACCESS_RUNS_MAX = 4 };

// The first bytes of a window that a one-sided call touches.
struct window_access {
    uint64_t fence;    // how many fences came before it
    uint64_t checksum; // of a put's data, and otherwise 0
    char head[16];     // how that data starts
    int head_bytes, target, run_count;
    uint8_t element; // of an atomic call, as an `enum builtin_type`
    bool writes, is_atomic;
    struct byte_range {
        int64_t low, high;
    } runs[ACCESS_RUNS_MAX];
};

struct announcement {
    struct announcement *next; // for the receiver's use
    enum announcement_kind kind;
    int source; // in the communicator
    uint64_t context;
    uint64_t number; // a message's tag, or a collective's number and topic
    int call;        // a collective's kind and form, or whether a message's receive must be posted
    struct caller caller;
    union {
        struct type_signature types;
        struct window_access access;
    };
};

// Every job has this handler, since one that is not checked may be connected to one that is.
packet_handler announcement_on_packet;

// Fills in the source and the context.
void announce(struct comm *comm, int rank, struct announcement *announcement);

// A handler takes over the announcement, and obeys the rules of a source's `poll`.
typedef void announcement_handler(struct announcement *announcement);
announcement_handler on_message_announced, on_message_withdrawn, on_collective_announced,
    on_arrival_announced, on_access_announced;

static inline uint64_t announcement_key(uint64_t context, int source, uint64_t number)
{
    return hash_mix(hash_mix(context, (uint64_t)source), number);
}
