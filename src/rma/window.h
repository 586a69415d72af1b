// Windows, and what a rank knows of each of their members.
//
// An origin reaches a target's memory by loads and stores where it can map it, and by packets otherwise.
// Either way, locks and accumulates go through the target's one `struct window_control`, so the paths mix
// safely.
//
//                   rank 0's block, which local members map
//                 +---------+-------------------------------+
//   local origin  | control | memory of MPI_Win_allocate    |  loads, stores and atomics
//                 +---------+-------------------------------+
//                      ^           ^
//   remote origin --packets--> rank 0, or its progress thread (target.c)
//                 --RDMA-----> the memory itself (rdma.c)
#pragma once

#include "comm/comm.h"
#include "datatype/datatype.h"
#include "rma/exposures.h"
#include "rma/regions.h"
#include "rma/ticket_lock.h"
#include "transport/shm/heap.h"

// In shared memory.
struct window_control {
    // See accumulate_lock.h.
    _Alignas(CACHE_LINE) _Atomic uint64_t accumulate_sequence; // odd while the lock is held
    atomic_int accumulate_holder, accessor_count;

    _Alignas(CACHE_LINE) struct ticket_lock lock;
    atomic_int exclusive_holder; // its rank plus one, or 0; for reports
    atomic_bool is_closed;       // see revocable_close

    // One for each local member, taken at its first short update.
    struct atomic_accessor {
        _Alignas(CACHE_LINE) _Atomic uint64_t state;
        atomic_int rank;
    } accessors[];
};

// One for each rank of the host, after the accessors: see revocable.h.
struct revocable_counts {
    _Atomic uint64_t taken, seen;
    atomic_bool is_copying; // the origin is in process_vm_*
};

// What entitles an origin to access a target. The last three are the passive-target epochs.
enum epoch { EPOCH_NONE, EPOCH_FENCE, EPOCH_STARTED, EPOCH_SHARED, EPOCH_EXCLUSIVE, EPOCH_UNCHECKED };

static inline bool epoch_is_passive(enum epoch epoch)
{
    return epoch >= EPOCH_SHARED;
}

// Made on first use.
struct window_member {
    struct window *window;
    int rank;
    struct window_member *next; // in the window's list of all that have been made

    // The member as a target of this rank. Valid after window_reach.
    enum epoch epoch; // never EPOCH_FENCE, which is the window's
    bool reached, locking;
    bool direct;  // `memory` is its memory, mapped here
    bool settled; // the last access was itself a memory fence, so a flush needs none
    char *memory;
    int64_t size, unit;
    uint64_t address;                 // of a local member's memory, in its own process
    struct window_control *control;   // NULL unless it is a local member
    struct atomic_accessor *accessor; // this rank's slot in `control`, from its first short update on
    struct shared_block control_block;
    struct rdma_target *rdma;          // see rdma.c
    struct window_member *next_locked; // in the window's list

    // See lock.c.
    bool locks_briefly;
    uint64_t packets_at_lock, others_at_lock;

    // Packets to it: see origin.c.
    struct outgoing {
        uint64_t packets; // of any kind
        // Each pair counts what has begun, and how much of that has ended.
        uint64_t sent, departed; // packets that could not leave at once
        uint64_t asked, replied;
        uint64_t rdma_started, rdma_done; // puts and gets by the network itself
        uint64_t rdma_update;             // an update by RDMA is pending until `rdma_done` reaches this
        bool unconfirmed;  // something has been sent since the last packet that asks for a reply
        int writes;        // puts and updates since the last flush, counted up to 2
        bool flushes_each; // the last flush covered a single write
        uint64_t grant;    // the lock is held once `replied` reaches this
        bool wants_exclusive;
        int operations;               // not yet finished
        struct list awaiting_reply;   // oldest first
        struct datatype *target_type; // the last one sent
        status error;                 // for the next synchronisation to report
        bool contacted;
        struct window_member *next_contacted;

        // See revocable.c.
        struct revocable_state {
            uint64_t made, open;
            int64_t open_bytes;
            struct list link; // zeroed unless in the `watched` list
            uint64_t oldest_at_look;
            int64_t deadline;
            uint64_t last_withdrawn; // 0 once requests resume
            int to_skip, pause;      // in accesses
            unsigned burst;          // accesses since the last flush
            bool is_refused;         // by the kernel
        } revocable;
    } outgoing;

    // Packets from it: see target.c.
    struct incoming {
        enum epoch lock; // the lock that this rank holds on its behalf
        struct lock_ticket ticket;
        struct list link;    // queued until the ticket is granted
        struct list backlog; // packets deferred until then
        struct datatype *target_type;
        int posts;   // RMA_POST packets that no MPI_Win_start has used yet
        int fences;  // RMA_FENCE packets that no MPI_Win_fence has used yet
        bool posted; // it is in the group of MPI_Win_post, and has not completed
    } incoming;
};

struct window {
    struct object object;
    struct errhandler *errhandler;
    struct comm *comm; // a private duplicate, whose name is the window's label in messages
    int size, flavor;
    struct window_member **members; // by rank: a sparse array
    struct window_member *self, *newest_member;

    char *base;
    int64_t bytes;
    struct regions attached;
    struct rdma_export *exposed; // the RDMA registration, made when an origin first asks
    struct window_control *control;
    struct shared_block own_block;   // the control, and the memory of MPI_Win_allocate
    struct shared_block whole_block; // the memory of MPI_Win_allocate_shared, which rank 0 owns

    struct exposures exposures;
    int *local_members; // the ranks that share memory with this one, itself among them
    int local_count;
    struct window_member *contacted; // a list that holds every target with accesses to complete

    // See epochs.c.
    bool exposed_by_fence;
    bool fenced;     // an access now would belong to the last fence
    bool used_fence; // an access has followed the last fence
    enum epoch lock_all;
    struct window_member *locked; // a list of the targets that MPI_Win_lock_all has locked so far
    int locks;
    struct ranks {
        int *list; // NULL outside the epoch
        int count;
    } started, posted;

    bool has_flags;    // a target may reset a word that it has seen a put arrive in, as OpenSHMEM allows
    bool served;       // the window has retained the progress thread
    bool has_deleters; // MPI_Win_free has begun, and found a delete callback on some rank
    struct attribute *attributes;
    struct info *hints; // NULL stands for the defaults, until window_hints makes them
    char name[MPI_MAX_OBJECT_NAME];
};
HAS_ERRHANDLER(struct window);

struct window_plan {
    int flavor;
    void *base; // for MPI_WIN_FLAVOR_CREATE
    int64_t size, unit;
    const struct info *info;
    status refusal; // the error in this rank's arguments, if any
};

// Collective. If it fails on one member, it does on all.
status window_new(const struct window_plan *plan, struct comm *parent, struct window **made);

// Collective, outside all epochs.
status window_free(struct window *window);

// The last step of freeing: releases this rank's resources, with no communication.
void window_dismantle(struct window *window);

void window_set_name(struct window *window, const char *name);
struct info *window_hints(struct window *window);
status window_set_hints(struct window *window, const struct info *given);

// NULL if this rank has no such window, or has freed it.
struct window *window_with_context(uint64_t context);
void window_each(void (*visit)(struct window *window, void *subject), void *subject);

struct window_member *window_member(struct window *window, int rank);
void member_free(struct window_member *member);

bool window_is_local(const struct window *window, int rank);

// Looks a member up as a target. The first call maps its control and its memory, where possible.
status window_reach(struct window *window, int rank, struct window_member **target);

static inline const char *window_label(const struct window *window)
{
    return window->comm->name;
}

static inline struct peer *member_peer(const struct window_member *member)
{
    return comm_peer(member->window->comm, member->rank);
}

static inline bool member_is_self(const struct window_member *member)
{
    return member->rank == member->window->comm->rank;
}
