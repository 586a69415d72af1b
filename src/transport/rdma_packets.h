// Put and get by packets, which the target's progress serves. They stand in for a netmod that cannot do a
// transfer, and they stripe a long one over TCP's rails:
//
//   origin                     target
//   rail 0   GET first half -->
//   rail 1   GET second half -->
//                              <-- REPLY, straight into place, on the rail that asked
#pragma once

#include "transport/rdma.h"

packet_handler rdma_packets_take;
void rdma_packets_detach(struct peer *peer);

// Its owner fills the upper part, and keeps it in place while it is served.
struct served_memory {
    char *start;
    int64_t bytes;
    bool writable; // if not, it does not change while it is served

    uint64_t id;
};

void rdma_packets_serve(struct served_memory *memory);
void rdma_packets_withdraw(const struct served_memory *memory);

// Never waits. Transfers may end in any order.
void rdma_packets_start(struct peer *peer, uint64_t memory_id, const struct rdma_transfer *whole);
