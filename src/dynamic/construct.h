// Making a communicator of processes that have no common parent to derive its context from.
#pragma once

#include "p2p/p2p.h"

// Collective over `group`; `*comm` is NULL for other processes. The members find each other by `key`, which
// no other call may be using at the time. `subject` names the group in reports about hangs.
// `parent` is the communicator whose revocation ends the call, or NULL.
status construct_from_group(const struct comm *parent, struct group *group, uint64_t key, const char *subject,
                            struct comm **comm);

// Collective over `local` and another group, whose leader `remote_leader` addresses. That and `error` are
// significant only at the leader. If the leader has an error, every local rank returns it.
status construct_intercomm(struct comm *local, int leader, struct address remote_leader, status error,
                           struct comm **inter);

// The same for leaders that share no communicator, and find each other by `key`.
status construct_intercomm_with(struct comm *local, int leader, process_id remote_leader, uint64_t key,
                                status error, struct comm **inter);

// In place of construct_intercomm_with, for a leader whose group has lost a rank. The other group fails too.
void construct_give_up(process_id remote_leader, uint64_t key);

// coll_oob_max over a communicator of the program's.
status oob_max_over(struct comm *comm, status error, int64_t *values, int count);
