#pragma once

#include "base/source.h"

// The path of the loaded file that holds this code, or NULL. The pointer is stable while it stays loaded.
const char *code_file_of(uintptr_t address, uint64_t *address_in_file);

// Adds a path, unless present, to `paths`: consecutive strings, of which the first is empty. Returns its
// offset, or 0 if there is no room.
uint32_t paths_store(char *paths, size_t room, const char *path);

// Records this thread's stack from the code that called the library, outwards, and its Python line.
void backtrace_record_caller(struct backtrace *trace);

// A hash of this thread's stack, or of its Python line. Much quicker than recording the stack.
uint64_t backtrace_hash(void);

// A line to end an error's message with, "\n  PREFIX at halo.c:41, from main.c:9", or an empty string. The
// caller frees it.
char *backtrace_call_line(const char *prefix);

// Records the stack from an instruction that a signal interrupted, or only that instruction if no frame has
// it. Allocates nothing, so a signal handler may call it.
void backtrace_record_interrupted(struct backtrace *trace, void *instruction);

// As backtrace(3), but safe in a signal handler.
int backtrace_addresses(void **addresses, int room);

// Records a call to an address that holds no code, from which the stack cannot be unwound.
void backtrace_record_wild_call(struct backtrace *trace, uintptr_t address, uintptr_t return_address);
