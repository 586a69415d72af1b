// A rank's slot on the board: what it tells its daemon, through memory, of its waits and of its crash.
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

enum { FRAMES_MAX = 32, CALLS_MAX = 4 };

// A stack, innermost first, in a form that outlives its process.
struct backtrace {
    uint32_t count;
    struct frame {
        uint64_t address; // within the instruction, as its file numbers it
        uint32_t file;    // where its path starts in `files`; the first is empty, for code of no file
    } frames[FRAMES_MAX];
    char files[1024];
};

enum rank_state { RANK_COMPUTES, RANK_WAITS, RANK_POLLS };

// Why a wait may end although no rank of the job does anything more.
enum doubt { DOUBT_POLLING = 1, DOUBT_THREADS = 2, DOUBT_EXTERNAL = 4, DOUBT_OTHER_JOB = 8 };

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
    uint64_t looks;    // grows when every waiting thread has looked once more, in vain
    int64_t looked_at; // by clock_now
    uint64_t packets_sent, packets_received;
    uint32_t call_count; // one for each thread that waits or polls
    struct blocked_call calls[CALLS_MAX];
    char near_misses[1024]; // lines, each to follow "rank N "
};

struct crash_record {
    atomic_int signal; // 0 unless the rank crashed
    bool has_address, stack_overflow;
    uint64_t address;
    struct backtrace backtrace;
};

struct board_slot {
    atomic_uint version; // odd while the rank writes `record`
    struct rank_record record;
    struct crash_record crash;
};
