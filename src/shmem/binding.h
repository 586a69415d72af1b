// The start of the generated bindings. It includes nothing of the core, so that they are seldom compiled.
#pragma once

#include "shmem/calls.h"

#define EXPORT __attribute__((visibility("default")))

// Weak, so that a profiling tool can define the name and call the original.
#define EXPORT_ALIAS(name) EXPORT extern __typeof__(p##name)(name) __attribute__((weak, alias("p" #name)))

#define ENTRY ((struct entry){&routine, __builtin_return_address(0)})
#define TEAM(handle) (&(struct participants){.team = (handle)})
#define ACTIVE_SET (&(struct participants){NULL, true, PE_start, logPE_stride, PE_size, pSync})

// Open MPI's header reads its predefined handles from these.
EXPORT shmem_ctx_t oshmem_ctx_default = SHMEM_CTX_DEFAULT;
EXPORT shmem_team_t oshmem_team_world = SHMEM_TEAM_WORLD, oshmem_team_shared = SHMEM_TEAM_SHARED;
