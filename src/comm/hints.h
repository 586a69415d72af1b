// The hints of communicators, windows, files and sessions. Each keeps an info of the keys that it knows.
#pragma once

#include "comm/info.h"

struct comm;

#define MEMORY_KINDS_KEY "mpi_memory_alloc_kinds"

// Overwrites the known keys that `given` has, and ignores its other keys. It skips the keys for memory kinds,
// which the library decides.
void hints_take_known(struct info *hints, const struct info *given);

// Sets the memory kinds that `comm` supports, and those that `given` asserts if all of them are supported.
void hints_set_memory_kinds(struct info *hints, const struct comm *comm, const struct info *given);

// Sets the kinds that a session supports, which include those that `given` asks for where they exist.
void hints_offer_memory_kinds(struct info *hints, const struct info *given);
