// The kernel pins each page that it copies between processes, which takes longer than the copying. So memory
// that keeps carrying long messages is moved into huge pages.
#pragma once

#include "base/compiler.h"

// Counts a message in this memory. True if most of it is now believed to lie in huge pages.
bool huge_pages_carry(const void *base, int64_t bytes);
