// Who this process is, and how it reaches the launcher that started it. A process with no launcher is a
// job of one rank. The connection is made once and lasts until the process exits.
#pragma once

#include "base/status.h"

enum { JOB_SECRET_BYTES = 32, PUBLISHED_BYTES_MAX = 4096, WAIT_ENTRY_BYTES = 16384 };

// A process anywhere: its job's id above its rank in that job.
typedef uint64_t process_id;

static inline process_id process_in_job(uint32_t job_id, int rank)
{
    return (uint64_t)job_id << 32 | (uint32_t)rank;
}

static inline uint32_t process_job(process_id process)
{
    return (uint32_t)(process >> 32);
}

static inline int process_rank(process_id process)
{
    return (int)(uint32_t)process;
}

// Where in its host a rank is bound: the numbers of its package, NUMA node and last cache, highest bits
// first. Each counts from 1, and is 0 where the rank is not bound to just one.
typedef uint32_t place;
enum { PLACE_LEVELS = 3, PLACE_LEVEL_BITS = 10 };

struct job {
    uint32_t id; // random, never 0
    int rank, size;
    int host, host_count;
    int local_rank, local_size; // among the ranks on this host, in rank order
    int app_number, universe_size;
    const int32_t *host_of;       // by rank
    const int32_t *local_rank_of; // by rank
    const int32_t *local_ranks;   // the ranks on this host, by local rank
    const place *local_places;    // by local rank
    bool oversubscribed;          // ranks here share cores, by affinity or by cgroup quota
    int shared_file;              // one memfd for this host's ranks, empty at first: see transport/shm/heap.h
    uint8_t secret[JOB_SECRET_BYTES];
    struct profile_buffer *profile; // NULL unless the job is profiled or traced
};
INTERNAL struct job job;

// Fills `job`, without waiting for other ranks. Later calls do nothing.
status boot_start(void);

const char *boot_host_name(int host);

// The port at which the parents of this job wait for it; NULL if the job was not spawned.
const char *boot_parent_port(void);

// This rank's page-aligned, zeroed part of the memory that its daemon reads; NULL with no daemon.
void *boot_wait_entry(void);

// Readable when the launcher has sent a note; -1 with no launcher. boot_poll handles the notes and never
// blocks. If the launcher is gone, it ends the process.
int boot_descriptor(void);
void boot_poll(void);

// For MPI_Init: from now on, a rank that exits without having joined fails the job.
void boot_require_all_ranks(void);

// A barrier over the job that needs no transport. boot_descriptor becomes readable when it is done.
void boot_barrier_begin(void);

// Whether the barrier is done. It first sleeps for up to `milliseconds`, until the launcher says something.
bool boot_barrier_poll(int milliseconds);

// While MPI is in use, an exit is a failure of the job. MPI sessions may switch this on again.
void boot_set_in_use(bool in_use);
bool boot_is_in_use(void);

// boot_warn and boot_abort work before boot_start too, and print "dunlin: rank R on HOST: MESSAGE". If
// several ranks abort, only the first message is printed.
void boot_warn(const char *message);
_Noreturn void boot_abort(int exit_status, const char *message);

// Kinds of warning that are printed once for a job. The values must stay below FINDING_ERROR (findings.h).
enum warning_group {
    WARNING_OUTAGE = 1,
    WARNING_FAILOVER,
    WARNING_THREADS,
    WARNING_STDIN,
    WARNING_REFUSED_CLIENT,
    WARNING_UNEQUAL_LENGTHS,
    WARNING_NO_PARENTS,
    WARNING_FLOOD,
    WARNING_HEAP_FULL,
    WARNING_NETWORK,
    WARNING_LOCKED_MEMORY,
};

// Of a group's warnings in the job, only the first is printed.
void boot_warn_once(enum warning_group group, const char *message);

// As boot_abort, for a rank that only lost a peer: the launcher reports the cause if it learns one soon.
_Noreturn void boot_abort_after_loss(const char *message);
