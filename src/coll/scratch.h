// Working memory for collectives. It is kept for the next one, since fresh pages cost more than a copy.
#pragma once

#include "base/status.h"

// Aligned to a cache line, and not cleared.
status scratch_take(int64_t bytes, char **memory);
void scratch_give_back(char *memory);
