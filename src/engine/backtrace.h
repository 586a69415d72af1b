#pragma once

#include "engine/board.h"

// Records this thread's stack from the frame at `start` outwards, or just `start` if no frame has it.
// `start` is a return address unless `interrupted`. After its first call it allocates nothing, so a signal
// handler may use it.
void backtrace_record(struct backtrace *trace, void *start, bool interrupted);

// For a call to an address that holds no code, from which no unwinder finds its way back.
void backtrace_record_wild_call(struct backtrace *trace, uintptr_t address, uintptr_t return_address);
