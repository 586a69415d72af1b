// What the constructors of communicators share.
//
// Every constructor waits for all ranks, with a barrier if it has nothing to exchange. The standard does not
// ask for that, but Open MPI and MPICH do it, and programs separate their rounds of messages by it.
#pragma once

#include "comm/create.h"
#include "comm/info.h"

// Tells tools of a communicator that the program is about to get. Takes NULL.
void comm_announce(const struct comm *comm);

// comm_inherit, and then comm_announce.
struct comm *comm_hand_over(struct comm *comm, const struct comm *parent);

// Keeps those of the given hints that communicators know. Both arguments may be NULL.
void comm_take_hints(struct comm *comm, const struct info *given);

// A colour that leaves a rank out of a split.
#define NO_COLOUR UINT64_MAX
status comm_split(struct comm *comm, uint64_t colour, int key, struct comm **newcomm);

// For members that share no communicator, and so no count of constructors. They meet under `seed`, which
// no other meeting may be using at the time. `purpose` names the meeting in reports about hangs.
status comm_convene(struct group *group, uint64_t seed, const char *purpose, struct comm **comm);

// Makes an intercommunicator of `local` and a group that makes the same call, whose leader is `other`. The
// two leaders meet under `seed`. Those and `result` count only on the leader: if it has failed, all return
// that.
status comm_bridge(struct comm *local, int leader, process_id other, uint64_t seed, status result,
                   struct comm **inter);
