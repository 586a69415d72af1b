// What the core is told about the library that it was linked into.
#pragma once

#include "base/compiler.h"

// Both are -1 unless that library has the standard ABI.
struct abi_identity {
    int major, minor;
};
INTERNAL const struct abi_identity abi_identity;
