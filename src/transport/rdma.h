// Put and get by the network itself, which UCX and libfabric have. On an RDMA adapter they need nothing of
// the target's processor. They are ordered neither with packets nor with each other.
//
// Over TCP they travel as packets (rdma_packets.h). A transfer that moves there in mid-run goes on, and its
// owner notices nothing.
#pragma once

#include "transport/peer.h"

enum { KEY_BYTES_MAX = 488 };

// Lets the job's other processes reach some memory. Only its first memory_key_bytes need travel.
struct memory_key {
    uint64_t address;
    uint64_t export_id;
    uint64_t data_bytes;
    char data[KEY_BYTES_MAX];
};

static inline size_t memory_key_bytes(const struct memory_key *key)
{
    return offsetof(struct memory_key, data) + key->data_bytes;
}

// Reads a key that has travelled. False if the bytes are no whole key.
bool memory_key_read(struct memory_key *key, const void *data, size_t bytes);

// True if the peer's transport has put and get.
bool rdma_reaches(struct peer *peer);

// True if an adapter does them, so that they beat packets at any length.
bool rdma_is_in_hardware(void);

// True if a get is the best way for this peer to take a long message, as it is over several TCP rails.
bool rdma_suits_messages(struct peer *peer);

// ---- At the target

// NULL if the memory cannot be registered. The key lasts as long as the result.
struct rdma_export *rdma_export(void *start, int64_t bytes, bool writable);
const struct memory_key *rdma_export_key(const struct rdma_export *memory);
void rdma_export_free(struct rdma_export *memory);

// ---- At the origin

// NULL if the key is of no use. No transfer may be under way when it is closed.
struct rdma_region *rdma_region_open(struct peer *peer, const struct memory_key *key);
void rdma_region_close(struct rdma_region *region);

struct rdma_transfer {
    bool puts;
    char *local;
    int64_t offset, bytes; // within the region
    // The bytes are at their destination, or the peer has failed. It obeys the rules of a source's `poll`.
    void (*done)(void *subject, status result);
    void *subject;
};

// Never waits. Transfers with one peer are done in the order in which they began, if rdma_reaches was true
// when their regions were opened.
void rdma_start(struct rdma_region *region, const struct rdma_transfer *transfer);

// ---- For transports

struct rdma_stripe {
    int64_t offset, bytes;
};

// One of `count` nearly equal parts. All but the last are whole pages.
static inline struct rdma_stripe rdma_stripe_of(int64_t bytes, int index, int count)
{
    int64_t each = bytes / count / 4096 * 4096;
    return (struct rdma_stripe){index * each, index + 1 < count ? each : bytes - index * each};
}
