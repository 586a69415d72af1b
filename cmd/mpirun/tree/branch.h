// The branches of this node of the tree: its own host's daemon, and the proxies that connect to it.
#pragma once

#include "mpirun/process.h"
#include "mpirun/protocol/description.h"
#include "mpirun/protocol/link.h"

struct daemon_branch {
    struct link link;
    int first, end;         // its hosts
    struct process process; // the daemon or the agent, unless one command started several branches
    bool is_own_host, lost;
    bool shares_process;       // its agent runs the proxies of other branches too
    bool is_guest, is_invited; // see tree.h
};

extern struct tree_node {
    const struct setup *setup;
    void (*deliver)(const struct tree_packet *packet); // gets what the branches send
    struct daemon_branch *branches, *end, *limit;
    int32_t paused_streams;
    bool is_closing;
} tree_node;

// `ended` is called when the branch's process ends.
struct daemon_branch *branch_add(int first, int end, void (*ended)(struct process *process, int wait_status));

// NULL unless that host's proxy connects to this node.
struct daemon_branch *branch_of(int host);
const char *branch_name(const struct daemon_branch *branch);

// Takes the socket of a proxy that has connected, for the first time or again, or that has lost its parent.
void branch_connect(int host, int socket);

// Sends the packet to the branch that leads to its host, or to all branches.
void branches_send(const struct tree_packet *packet);

// Whether the branch's proxy has yet to connect for the first time.
bool branch_is_awaited(const struct daemon_branch *branch);

// Whether any branch is awaited. branches_stop_awaiting reports each such branch as lost.
bool branches_are_awaited(void);
void branches_stop_awaiting(void);

// Closes the branch's link. With `stop`, its process is told to end too.
void branch_close(struct daemon_branch *branch, bool stop);

// Passes a text up in the name of the branch's first host.
PRINTF_LIKE(4)
void branch_report(const struct daemon_branch *branch, enum tree_packet_kind kind, int value,
                   const char *format, ...);
PRINTF_LIKE(2) void branch_lose(struct daemon_branch *branch, const char *format, ...);
