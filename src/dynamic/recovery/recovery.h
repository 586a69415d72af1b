// Fault tolerance (ULFM): what a process does when others die, and the calls with which a program recovers.
//
//   the launcher's log of deaths --> failures.c --+--> collectives, messages and windows give up
//   MPIX_Comm_revoke --> revoke.c ----------------+
//   MPIX_Comm_agree, MPIX_Comm_shrink --> agreement.c --> consensus.c
//
// All of it belongs to the main worker, and its packets need no matching, so they pass on a revoked
// communicator. The functions here are called with all workers held.
#pragma once

#include "comm/comm.h"
#include "engine/request.h"

// After comms_start.
void recovery_start(void);

packet_handler recovery_on_packet;

// For a communicator that is handed to the program. Another member may have revoked it already.
void recovery_admit(struct comm *comm);

void recovery_revoke(struct comm *comm);

// The first `count` members that this process learned to be dead, in that order.
struct group *recovery_dead_members(const struct comm *comm, int count);

struct outcome {
    int flag; // the AND of the survivors' flags; on an intercommunicator, of the remote group's
    struct group *group, *remote; // those that survive, if they were asked for
    uint64_t seed;                // for a communicator of them
    status error; // MPIX_ERR_PROC_FAILED if a member is dead, and some other had not acknowledged that
};

// Every survivor gets the same outcome. `conclude` runs once, in the call that reports the request's
// completion, and gives the request's error.
struct agreement_plan {
    int flag;
    bool wants_survivors;
    status (*conclude)(struct comm *comm, const struct outcome *outcome, void *subject);
    void *subject;
};
struct request *recovery_start_agreement(struct comm *comm, struct agreement_plan plan);
status recovery_agree(struct comm *comm, struct agreement_plan plan);
