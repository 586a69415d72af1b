// The daemon: the parent of one host's ranks. It starts them, serves them, and leaves none behind.
#pragma once

#include "mpirun/process.h"
#include "mpirun/tree/description.h"
#include "mpirun/tree/link.h"

// `socket` leads to mpirun, or to this host's proxy. The daemon exits when the other end closes.
// `adopting_as` is as for tree_fork_daemon.
_Noreturn void daemon_run(int socket, int adopting_as);

// ---- For the daemon's own parts

struct rank {
    int number;
    struct process process;
    bool exited;
    bool reported; // as failed

    // Of the MPI program that the process is, or has started
    struct caller *caller; // NULL unless it is connected
    int programs;          // how many have joined as this rank, one after another
    bool in_use;
    bool uses_pmi; // it runs on its own MPI, and has not finalized
    struct trigger vanished;
};

extern struct host {
    int number;
    const char *name;
    bool adopts; // the ranks are not our children, and their connections tell us when they end
    struct setup setup;
    struct launch launch;
    struct rank *ranks;
    int rank_count;
} host;

// NULL if it is not on this host.
struct rank *host_rank(int number);

void host_send(struct packet packet);
PRINTF_LIKE(3) void host_report(enum packet_kind kind, int value, const char *format, ...);

// Whether mpirun is behind with what it has been sent.
bool host_is_held_back(void);

// The rank's MPI program closed its connection while it was using MPI.
void host_lose_program(struct rank *rank, pid_t program);

// An adopted rank has ended: by calling exit if `in_order`, and otherwise we cannot know how.
void host_lose_adopted(struct rank *rank, bool in_order);
