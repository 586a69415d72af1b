// Exported symbols. Exported data is reached through the GOT, even from inside the library, because a copy
// relocation may move it into the program.
#pragma once

#include "base/compiler.h"

#define EXPORT __attribute__((visibility("default")))

// Weak, so that a profiling tool can define the name and call the original.
#define EXPORT_ALIAS(name, original)                                                                         \
    EXPORT extern __typeof__(original)(name) __attribute__((weak, alias(#original)))

// Begins the definition of a call, under both its MPI_ and its PMPI_ name.
#define DEFINE_CALL(type, name, ...)                                                                         \
    EXPORT type P##name(__VA_ARGS__);                                                                        \
    EXPORT_ALIAS(name, P##name);                                                                             \
    type P##name(__VA_ARGS__)
