// Copying straight from or to another rank's memory, where the kernel allows it.
#pragma once

#include "base/compiler.h"

enum remote_access { REMOTE_UNTRIED, REMOTE_ALLOWED, REMOTE_FORBIDDEN };

// Allows the job's other ranks to access this rank's memory.
void remote_start(void);

// `access` remembers, for that rank, what the first try showed. False if not everything was copied.
bool remote_is_allowed(int local_rank, enum remote_access *access);
bool remote_read(int local_rank, enum remote_access *access, void *to, uint64_t address, size_t bytes);
bool remote_write(int local_rank, enum remote_access *access, uint64_t address, const void *from,
                  size_t bytes);

// A descriptor of this process for that rank's `file`, or -1. It needs Linux 5.6.
int remote_duplicate_file(int local_rank, enum remote_access *access, int file);
