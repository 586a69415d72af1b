// What recovery keeps for one communicator, found by its context. A roster is made by the first packet or
// call that needs it, so it may exist before its communicator. It also outlasts the communicator, since
// another member may still need a decision or a revocation from this one.
#pragma once

#include "comm/comm.h"
#include "dynamic/recovery/consensus.h"

struct roster {
    struct list link; // in `rosters`, oldest first
    uint64_t context;
    // Members are numbered through both sides of an intercommunicator. NULL until the communicator is known.
    struct group *sides[2];

    struct consensus consensus;
    struct list agreements; // the first is under way
    uint64_t agreements_begun;

    bool is_revoked;
    struct map told, absent; // members that were sent the revocation, and those that cannot pass it on
};
INTERNAL struct list rosters;

struct roster *roster_with_context(uint64_t context);
struct roster *roster_find(uint64_t context); // NULL if there is none

// With all workers held.
struct roster *roster_of(const struct comm *comm);

process_id roster_process(const struct roster *roster, int member);
int roster_member(const struct roster *roster, process_id process); // or MPI_UNDEFINED

// The header of PACKET_RECOVERY.
struct recovery_header {
    uint64_t context, number;
    int32_t from, to;
    enum { RECOVERY_VOTE, RECOVERY_DECISION, RECOVERY_REVOKE, RECOVERY_ABSENT } kind;
    uint32_t unused;
};

// Fills in the header's context and sender.
void roster_send(const struct roster *roster, struct recovery_header header, const void *data, size_t bytes);

// ---- agreement.c

packet_handler agreement_take_packet;
void agreement_review(struct roster *roster);

// ---- revoke.c

packet_handler revoke_take_packet;
void revoke_spread(struct roster *roster);

// ---- failures.c

// With all workers held: ends what is under way on a communicator that has failed.
void comm_interrupt(struct comm *comm);
