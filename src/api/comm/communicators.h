// What the constructors of communicators share.
//
// Every constructor waits for all ranks, with a barrier if it has nothing to exchange. The standard does not
// ask for that, but Open MPI and MPICH do it, and programs separate their rounds of messages by it.
#pragma once

#include "comm/create.h"
#include "comm/info.h"

// Readies a new communicator, which may be NULL, for the program: it inherits its parent's handler and
// session, and tools are told of it. Returns `comm`.
struct comm *comm_for_program(struct comm *comm, const struct comm *parent);

// Keeps those of the given hints that communicators know. Both arguments may be NULL.
void comm_take_hints(struct comm *comm, const struct info *given);

// A colour that leaves a rank out of a split.
#define NO_COLOUR UINT64_MAX
status comm_split(struct comm *comm, uint64_t colour, int key, struct comm **newcomm);
