// A communicator that has lost a member, or has been revoked. Both are for good.
//
//                                       collectives    messages
//   the program's, with a dead member   fail           fail only with that member
//   the library's, with a dead member   fail           fail, since its other ranks may have given up
//   revoked                             fail           fail
//
// These functions make later operations fail. dynamic/recovery/ ends those that are under way.
#pragma once

#include "comm/comm.h"

bool comm_includes(const struct comm *comm, process_id process);

// Catches up with the log of deaths, and returns the communicator's `failure`.
status comm_note_deaths(struct comm *comm);

// Makes the communicator's messages and collectives fail with `refusal` from now on.
COLD void comm_refuse(struct comm *comm, status refusal);

// Makes `comm`, one of the library's own or NULL, fail along with its parent. Otherwise a constructor would
// wait on it for ranks that have given up. Returns `comm`.
struct comm *comm_depend_on(struct comm *comm, const struct comm *parent, enum dependence dependence);

// Fails `comm` if it depends on `parent`, and that has failed. False if nothing changed.
bool comm_inherit_failure(struct comm *comm, const struct comm *parent);

// For a communicator that is handed to the program: it no longer fails with its parent.
void comm_stand_alone(struct comm *comm);

// While this is true, a receive or probe from any source must not wait, since its sender may be dead.
static inline bool comm_has_unacknowledged(const struct comm *comm)
{
    return comm->dead_members > comm->acknowledged;
}
