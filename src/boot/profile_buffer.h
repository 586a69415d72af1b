// What a rank records of its MPI calls under --profile or --trace. The daemon makes the memory and reads it,
// so the record outlasts the rank however that ends. Its size is fixed, and costs only the pages that are
// touched.
//
// Times are nanoseconds by clock_now. A *team* is a struct profiled_comm. Row 0 of `partners` and of `teams`
// stands for none, and takes whatever finds no room in its table.
//
//   a call --> open_calls --ends--+--> totals in sites, teams, partners
//                                 '--> latest --> slices, a ring --> daemon     (--trace)
//                                         '--> gap --^   while the ring is full
#pragma once

#include "base/source.h"
#include "boot/boot.h"

#include <stdatomic.h>

enum {
    SITES_MAX = 4096,
    STACKS_MAX = 512,
    PARTNERS_MAX = 65536,
    TEAMS_MAX = 1024,
    OPEN_CALLS_MAX = 64,
    SIZE_CLASSES = 48,
    PERIODS = 128,
    SLICES_MAX = 32768,
};

// One MPI function, called from one place.
struct site {
    char call[48];
    uint64_t address; // these two are as in struct frame, with the profile buffer's `files`
    uint32_t file;
    char script_line[SCRIPT_LINE_BYTES];
    int64_t calls, time, longest, bytes;
};

// One call stack by which a site was reached. The site's time between two samples goes to the later one.
struct sampled_stack {
    uint16_t site;
    int64_t time;
    struct backtrace backtrace;
};

struct partner {
    process_id process;
    int64_t messages, bytes; // sent to it
    int64_t waited;          // for it
};

// The communicators that have the same members and name.
struct profiled_comm {
    uint64_t members; // a hash, equal in all of them
    int32_t size;
    char name[MPI_MAX_OBJECT_NAME];
    int64_t calls, time, bytes;
    int64_t waited; // in calls that wait for every member
};

enum data_kind { DATA_MESSAGE, DATA_COLLECTIVE, DATA_ONE_SIDED, DATA_FILE, DATA_KINDS };

// Class 0 is for no data, and class n for sizes from 2^(n-1) to below 2^n.
struct size_class {
    int64_t count, bytes;
};

// A call's peer and communicator, as rows of their tables. `waits` says which is charged with its time.
struct concern {
    uint16_t partner, team;
    enum waits { WAITS_FOR_NOBODY, WAITS_FOR_PARTNER, WAITS_FOR_TEAM } waits : 8;
};

// One call. In a trace it may stand for several.
struct trace_slice {
    int64_t began, ended, bytes;
    uint32_t calls, thread;
    struct concern concern;
    uint16_t site;
    enum slice_kind { SLICE_CALL, SLICE_POLL, SLICE_UNFINISHED, SLICE_GAP } kind : 8;
};

struct profile_buffer {
    // Set by the daemon.
    int64_t epoch; // when mpirun started
    bool is_traced;

    bool oversubscribed;          // as in struct job
    int64_t began, ended;         // `ended` is 0 while MPI is in use
    int64_t busy;                 // the time in which at least one thread was in a call
    int64_t busy_since;           // 0 while none is
    int64_t paused, paused_since; // by MPI_Pcontrol; `paused_since` is 0 while not paused
    uint8_t period_shift;         // each period lasts 2 to this power, which grows with the run
    int64_t busy_by_period[PERIODS];
    struct trace_slice open_calls[OPEN_CALLS_MAX]; // those whose `began` is set
    struct size_class sizes[DATA_KINDS][SIZE_CLASSES];
    uint32_t site_count, stack_count, partner_count, team_count;

    // The trace is a ring that the daemon empties. A rank never waits for room: calls that find none are
    // merged into `gap`. `latest` is held back so that consecutive polls can merge into one slice.
    struct trace_slice latest, gap;
    _Atomic uint64_t slices_written;
    _Alignas(CACHE_LINE) _Atomic uint64_t slices_read;

    _Alignas(CACHE_LINE) char files[32768];
    struct site sites[SITES_MAX];
    struct sampled_stack stacks[STACKS_MAX];
    struct profiled_comm teams[TEAMS_MAX];
    struct partner partners[PARTNERS_MAX];
    struct trace_slice slices[SLICES_MAX];
};

// The daemon also calls these, for calls that a rank left open, so they must be safe on a corrupt buffer.

// Records a call that has ended. `nested`, the time of MPI calls made by its callbacks, is subtracted.
void profile_add_call(struct profile_buffer *profile, const struct trace_slice *call, int64_t nested);

// Call when the last thread has left MPI.
void profile_end_busy_spell(struct profile_buffer *profile, int64_t now);

// Moves the gap and the latest slice into the ring, as far as there is room.
void profile_flush_trace(struct profile_buffer *profile);

// Makes `gap` cover one more slice.
void gap_widen(struct trace_slice *gap, const struct trace_slice *slice);
