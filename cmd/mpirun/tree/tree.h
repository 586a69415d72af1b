// One node of the launcher's tree: mpirun at the root, and a proxy on every other host.
//
// A node's branches are the daemon of its own host, which is its child process and the ranks' parent, and the
// proxies that it starts on other hosts. Each of the two processes on a host cleans up if the other is
// killed. Nodes pass packets on and merge them; all that is decided about the job is decided in mpirun.
//
// Under a scheduler or another launcher, no proxy starts others, and all first connect to mpirun. Those that
// belong deeper in the tree are its guests, until their parents invite them:
//
//   mpirun --SETUP--> parent --INVITATION--> mpirun --INVITATION--> guest --connects--> parent
#pragma once

#include "mpirun/host/daemon.h"
#include "mpirun/tree/branch.h"

// Starts this host's daemon, before loop_start. `adopting_as` is the host's number if the daemon adopts its
// ranks, and otherwise NOT_ADOPTING.
void tree_fork_daemon(int adopting_as);

// Makes the tree for the hosts from `first` up to `end`, of which the first is this one. `pass_up` gets all
// that they send, and PACKET_HOSTS_LOST for those that cannot.
void tree_launch(const struct setup *job_setup, int first, int end,
                 void (*pass_up)(const struct tree_packet *packet));

// As tree_launch, in mpirun and for all hosts.
void tree_launch_all(struct setup *job_setup, void (*pass_up)(const struct tree_packet *packet));

// Where ranks are adopted, the tree comes before its setup. tree_init makes one with room for `capacity`
// branches and only this host's daemon. tree_add_host adds one for a proxy that has connected by itself.
void tree_init(const struct setup *job_setup, int capacity,
               void (*pass_up)(const struct tree_packet *packet));
void tree_add_host(int host);

// Sends the packet down to its host, or to all if that is ALL_HOSTS.
void tree_send(const struct tree_packet *packet);

// Tells the proxies below that the job is ending. They would otherwise take tree_close for a loss, and look
// for another parent.
void tree_send_closing(void);

// Closes all links, which makes the branches kill any ranks and exit. `closed` runs once they have.
void tree_close(struct trigger *closed);
