// What all parts of the daemon share: the job, this host's ranks, and the link to mpirun.
#pragma once

#include "base/list.h"
#include "boot/protocol.h"
#include "mpirun/process.h"
#include "mpirun/protocol/description.h"
#include "mpirun/protocol/link.h"

// A process that has connected.
struct service_client {
    struct list link;
    int socket;
    pid_t process;
    struct rank *rank; // NULL until it has said hello
    int waits_as;      // its rank number while it waits to be adopted; else negative
    struct trigger readable;
};

struct rank {
    int number;
    struct process process;
    bool exited;
    bool reported; // mpirun has been told of its failure

    // The rest is about the MPI program that this process is, or has started.
    struct service_client *client; // NULL unless it is connected
    int programs;                  // how many have joined as this rank, one after another
    pid_t program;
    bool in_use, was_in_use;
    bool has_arrived; // at the barrier
    bool uses_pmi;    // it runs on its own MPI, and has not finalized
    struct trigger vanished;
};

extern struct host {
    int number;
    const char *name;
    bool adopts; // the ranks are not our children, and their connections tell us when they end
    struct setup setup;
    struct launch launch;
    struct rank *ranks;
    int rank_count, running;

    struct link uplink;    // to mpirun, or to this host's proxy
    int32_t told_to_pause; // as in PACKET_PAUSE
    bool failed;           // a rank of this host has failed
    bool ending;           // mpirun has begun to end the job
    bool finished;         // the ranks and their output are done with
} host;

// NULL if the rank is not on this host.
struct rank *host_rank(int number);

// The job id of the MPI program that the rank runs now.
uint32_t rank_job_id(const struct rank *rank);

// Does nothing unless the rank's MPI program is connected.
void rank_tell(const struct rank *rank, const struct note *note);

// Checks each packet from mpirun against protocol/journal.h. False for a receipt, a packet out of sequence or
// one for proxies, which the caller drops.
bool host_admit(const struct tree_packet *packet);

void host_send(struct tree_packet packet);
PRINTF_LIKE(3) void host_report(enum tree_packet_kind kind, int value, const char *format, ...);

// Whether output is paused, because mpirun or the link to it cannot keep up.
bool host_is_held_back(void);
int32_t host_paused_streams(void);
