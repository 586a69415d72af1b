// Packets over a library that carries short messages, in any order, and long runs of bytes without copying.
//
// The frames for a peer are cut into numbered pieces. A piece is a message, which may also lend the receiver
// a run of payload to fetch straight into its sink. UCX and libfabric each supply a carrier.
#pragma once

#include "transport/fabric.h"
#include "transport/frame.h"

enum { ADDRESS_BYTES_MAX = 3072, NOTE_BYTES = 256, LOAN_BYTES_MAX = 16 << 20 };

// The carrier's way to one peer.
struct endpoint {
    struct peer *peer;
    union {
        void *pointer;
        uint64_t number;
    };
};

// What a receiver needs to fetch a loan.
struct ticket {
    uint64_t address, key;
    int64_t bytes;
};

// A message to send, with or without a loan, or else a loan to fetch.
struct piece {
    void *context[8]; // the carrier's, while an operation is under way
    struct endpoint *endpoint;
    int pending; // operations
    char *bulk;  // the loan's bytes here; NULL with no loan
    struct ticket ticket;
    void *bulk_region, *message_region; // the carrier's; pieces are reused, and keep the latter

    struct list link;
    struct sink sink; // of a fetch that later packets do not wait for
    uint32_t sequence;
    bool posted, ends_parcel, owns_bulk, awaits_receipt;
    size_t message_bytes;
    _Alignas(8) char message[];
};

// The functions that return bool return false when they are to be tried again later. All report errors with
// relay_fail. Each operation that they count in `pending` ends in relay_done.
struct carrier {
    const char *name;
    enum transport_kind kind;
    size_t inject_bytes, message_bytes;
    int64_t copied_bytes; // a longer payload is lent
    int64_t loan_bytes;   // the most in one loan
    bool needs_receipt;   // a lender does not learn by itself that its loan was fetched

    void (*connect)(struct endpoint *endpoint, const void *address);
    void (*cancel)(struct piece *fetch);
    void (*disconnect)(struct endpoint *endpoint); // optional; the peer has failed
    bool (*inject)(struct endpoint *endpoint, const void *message, size_t bytes); // done when it returns
    void (*lend)(struct piece *piece);                                            // fills the ticket
    bool (*post)(struct piece *piece);
    bool (*fetch)(struct piece *piece);
    void (*release_bulk)(struct piece *piece);
    bool (*progress)(void);
    bool (*arm)(void);              // as a source's; NULL if the library cannot wake a sleeper
    int descriptor;                 // that `arm` makes readable
    void (*forget)(struct piece *); // before the piece is freed
    void (*close)(void);
};

// What opening a library gives.
struct opening {
    const struct carrier *carrier;
    char note[NOTE_BYTES]; // what it runs on
    size_t address_bytes;
    char address[ADDRESS_BYTES_MAX];
};

// Uses the carrier until the process exits.
void relay_start(const struct carrier *chosen);

// `address` is the peer's, from its opening, and stays valid.
void relay_attach(struct peer *peer, const void *address);

// ---- For carriers

void relay_receive(const void *message, size_t bytes);
void relay_done(struct piece *piece);
void relay_fail(struct endpoint *endpoint, const char *cause);
