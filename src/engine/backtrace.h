#pragma once

#include "base/source.h"

// The path of the file that holds this code, or NULL. The path stays the same pointer while it is loaded.
const char *code_file_of(uintptr_t address, uint64_t *address_in_file);

// Adds a path to a run of them that starts with an empty one, unless it is there. Returns where it starts, or
// 0 if there is no room for it.
uint32_t paths_store(char *paths, size_t room, const char *path);

// Records this thread's stack from the code that called the library, outwards, and its Python line.
void backtrace_record_caller(struct backtrace *trace);

// Equal for equal stacks of this thread, and much quicker than recording one.
uint64_t backtrace_hash(void);

// A line to end an error's message with, "\n  PREFIX at halo.c:41, from main.c:9", or an empty string. The
// caller frees it.
char *backtrace_call_line(const char *prefix);

// Likewise from an instruction that a signal interrupted, or just that if no frame has it. It allocates
// nothing, so a signal handler may use it.
void backtrace_record_interrupted(struct backtrace *trace, void *instruction);

// As backtrace(3), and also for a signal handler.
int backtrace_addresses(void **addresses, int room);

// For a call to an address that holds no code, from which no unwinder finds its way back.
void backtrace_record_wild_call(struct backtrace *trace, uintptr_t address, uintptr_t return_address);
