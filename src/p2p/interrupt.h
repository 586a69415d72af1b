// Messages on a communicator that has lost a member, or has been revoked: see comm/failure.h.
#pragma once

#include "p2p/p2p.h"

// Fails what can no longer succeed. A transfer that has been matched runs to its end, and a send that has
// been announced ends once its receiver has dropped it, so no buffer is in use after its request is done.
COLD void p2p_interrupt(struct comm *comm);

// Grows with each of those calls, and whenever a receive is suspended.
INTERNAL atomic_uint p2p_interruptions;

// Resumes the suspended receives from any source, if all failures have been acknowledged.
COLD void p2p_resume_wildcards(struct comm *comm);

// For a posted receive.
COLD void receive_fail(struct transfer *receive, status failure);

// For a posted receive from any source. It fails, or is suspended if the program has a handle for it.
COLD void receive_interrupt_wildcard(struct transfer *receive);

// Why a probe or receive from any source must not wait.
COLD status wildcard_error(const struct comm *comm, int code);
