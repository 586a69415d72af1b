// Communicators.
#pragma once

#include "comm/errhandler.h"
#include "comm/group.h"
#include "engine/worker.h"

// A context is a hash that every member computes by itself, so there is no table of free contexts to agree
// on. Its low bits are zero, and a `context_use` is added to keep a communicator's kinds of traffic apart.
enum context_use { CONTEXT_USER, CONTEXT_COLLECTIVE, CONTEXT_PARTITIONED, CONTEXT_SETUP, CONTEXT_USES };

// When one of the library's own communicators fails along with its parent: see failure.h.
enum dependence { INDEPENDENT, ON_REVOCATION, ON_ANY_FAILURE };

struct comm {
    struct object object;
    struct errhandler *errhandler;
    uint64_t context;
    int rank, size;          // in the local group
    int peer_count;          // the size of `remote`
    struct peer **peers;     // `remote->peers` on the main worker; otherwise its own
    status failure, refusal; // unless OK, the error of its collectives, and of its messages
    struct group *group;
    struct group *remote; // where messages go: `group` itself in an intracommunicator
    struct comm *local;   // an intercommunicator's own side, as an intracommunicator; otherwise NULL
    struct attribute *attributes;
    struct topology *topology; // or NULL
    // State that the layers above make on first use. Each starts with `struct comm_part`.
    struct comm_part *collectives, *bsend_pool;
    struct session *session; // that it derives from, or NULL in the world model
    struct info *hints;      // NULL until the program gives one
    uint64_t children;       // how many constructors all members have called on it
    uint64_t checked_calls;  // how many collectives --check has seen on it
    struct list in_spanning; // in comms_spanning_jobs, if it spans jobs
    char name[MPI_MAX_OBJECT_NAME];

    // See failure.h.
    int deaths_seen;                // how many entries of the death log have been applied
    int dead_members, acknowledged; // how many have died, and how many of those are acknowledged
    bool is_for_program;
    enum dependence dependence;
    uint64_t parent_context;
};
HAS_ERRHANDLER(struct comm);

struct comm_part {
    void (*destroy)(struct comm_part *part); // when the communicator is destroyed; it must not wait
};

INTERNAL struct comm comm_world, comm_self;

static inline bool comm_is_inter(const struct comm *comm)
{
    return comm->local != NULL;
}

static inline bool comm_spans_jobs(const struct comm *comm)
{
    return comm->group->spans_jobs || comm->remote->spans_jobs;
}
INTERNAL struct list comms_spanning_jobs;

static inline struct worker *comm_worker(const struct comm *comm)
{
    return worker_in(comm->object.workers);
}

struct peer *comm_find_peer(struct comm *comm, int rank);

static inline struct peer *comm_peer(struct comm *comm, int rank)
{
    return likely(comm->peers[rank]) ? comm->peers[rank] : comm_find_peer(comm, rank);
}

// For messages: its name, or for one without a name something like "a communicator of 4 ranks".
enum { COMM_LABEL_BYTES = MPI_MAX_OBJECT_NAME + 64 };
const char *comm_label(const struct comm *comm, char label[COMM_LABEL_BYTES]);

// The neighbours of this rank in the order of the neighbourhood collectives; some may be MPI_PROC_NULL.
struct neighbours {
    int source_count, destination_count;
    const int *sources, *destinations;
    bool cartesian; // then entries 2d and 2d+1 are below and above in dimension d
};

// NULL if the communicator has no topology.
const struct neighbours *comm_neighbours(const struct comm *comm);
