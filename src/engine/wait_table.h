// A rank's entry in the wait-state table, the shared memory through which it tells its daemon of its waits
// and of its crash. The daemon rereads `record` if `version` was odd or has changed: a seqlock.
//
//   table   | local rank 0 | local rank 1 | ...            WAIT_ENTRY_BYTES each
//   entry   | version | record | crash | standstills |
//             '--- the rank writes --'   '- the daemon counts, for flow control
#pragma once

#include "base/source.h"

#include <stdatomic.h>

enum { CALLS_MAX = 4, DESTINATIONS_MAX = 192 };

// RANK_SERVES: in a wait, but busy with other ranks' accesses to its windows.
enum rank_state { RANK_COMPUTES, RANK_WAITS, RANK_POLLS, RANK_SERVES };

// Why a wait may end although no rank of the job does anything more.
enum doubt {
    DOUBT_POLLING = 1,
    DOUBT_THREADS = 2,
    DOUBT_EXTERNAL = 4,
    DOUBT_OTHER_JOB = 8,
    DOUBT_STANDSTILL = 16
};

// A standstill: all ranks are inside MPI and nothing moves, so flow control should let more through. It is
// certain if DOUBT_STANDSTILL is the only doubt.
enum standstill { STANDSTILL_POSSIBLE, STANDSTILL_CERTAIN, STANDSTILL_NONE };

struct blocked_call {
    char name[48];
    char detail[720];
    struct backtrace backtrace;
};

struct rank_record {
    int32_t pid; // 0 until MPI is initialised
    enum rank_state state;
    uint32_t doubts;
    uint64_t changes;  // grows when a wait starts or ends, and when anything moves
    uint64_t progress; // grows when anything moves but the packets of a loop that polls a window
    uint64_t looks;    // grows once every waiting thread has polled again in vain
    int64_t looked_at; // by clock_now
    uint64_t packets_sent, packets_received;
    uint64_t messages_consumed; // unexpected ones, which make no packet when they are received
    uint32_t destination_count;
    struct destination {
        int32_t rank;
        uint64_t packets;
    } destinations[DESTINATIONS_MAX]; // of the packets sent, as far as they fit
    uint32_t call_count;              // one for each thread that waits or polls
    struct blocked_call calls[CALLS_MAX];
    char near_misses[1024]; // lines, each to follow "rank N "
};

struct crash_record {
    atomic_int signal; // 0 unless the rank crashed
    bool has_address, stack_overflow;
    uint64_t address;
    struct backtrace backtrace;
};

struct wait_entry {
    atomic_uint version; // odd while the rank writes `record`
    struct rank_record record;
    struct crash_record crash;
    atomic_uint standstills[STANDSTILL_NONE]; // counted by the daemon
};
