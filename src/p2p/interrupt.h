// Messages on a communicator that has lost a member, or has been revoked: see comm/failure.h.
#pragma once

#include "p2p/p2p.h"

// Fails the transfers that can no longer succeed. A matched transfer runs to its end, and a send whose RTS
// has left ends once the receiver has dropped that, so no buffer is in use after its request is done.
COLD void p2p_interrupt(struct comm *comm);

// Counts calls of p2p_interrupt and receive_interrupt_wildcard. A change makes waiters recheck requests.
INTERNAL atomic_uint p2p_interruptions;

// Resumes the suspended receives from any source, if all failures have been acknowledged.
COLD void p2p_resume_wildcards(struct comm *comm);

// Removes a posted receive from its queue, and completes it with `failure`.
COLD void receive_fail(struct transfer *receive, status failure);

// Suspends a posted receive from any source if the program has a handle for it, and otherwise fails it.
COLD void receive_interrupt_wildcard(struct transfer *receive);

// The error of a probe or receive from any source while a failure is unacknowledged.
COLD status wildcard_error(const struct comm *comm, int code);
