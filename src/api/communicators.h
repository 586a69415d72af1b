// What the constructors of communicators share.
#pragma once

#include "comm/create.h"
#include "comm/info.h"
#include "p2p/p2p.h"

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

// Gives every rank the root's result, with its message.
status share_result(status result, int root, struct comm *comm);

// Makes an intercommunicator of `local` and a group that makes the same call. `way` leads to the other
// leader; its communicator is NULL on other ranks, and on a leader whose `result` is a failure, which all
// then return.
status comm_bridge(struct comm *local, int leader, struct address way, status result, struct comm **inter);
