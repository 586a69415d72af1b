// Turns a Fortran call's arguments into C's, for the bindings that go through a profiling tool's C function.
// tools/bindings/fortran_via_c.py writes those. They hold no lock, and nothing here calls an MPI_ function.
#pragma once

#include "fortran/convert.h"
#include "fortran/section.h"

// Set by dispatch.c just before it enters such a binding.
INTERNAL THREAD_LOCAL user_function chosen_c_function;

static inline intptr_t handle_to_c(enum object_kind kind, int value)
{
    return handle_translate(IN_FORTRAN, kind, value);
}

static inline int handle_from_c(enum object_kind kind, intptr_t value)
{
    return (int)handle_translate(IN_C, kind, value);
}

void *buffer_to_c(void *buffer);
void *pool_to_c(void *pool);
int *weights_to_c(void *weights);
struct abi_status *status_to_c(void *given);

// The caller frees these copies. Without `given`, the handles are null.
handle *handles_to_c(enum object_kind kind, const int *given, int64_t count);
int64_t *addresses_to_c(const int *given, int count);

void handles_from_c(enum object_kind kind, int *to, const handle *from, int64_t count);

// The length of MPI_Alltoallw's arrays and of their kin, or 0 if the communicator is unfit.
enum block_layout { BLOCK_PER_PEER, BLOCK_PER_SOURCE, BLOCK_PER_DESTINATION };
int count_blocks(int comm, enum block_layout layout);

// As count_at_root, section_stage, section_describe and section_end, with Fortran's handles.
// If section_describe_for_c fails, the direct binding is called instead, to raise the error.
int count_at_root_for_c(int comm, int root, int count);
void *section_stage_for_c(struct section *section);
bool section_describe_for_c(struct section *section, bool may_stage, int64_t *count, int *type);
void section_end_for_c(struct section *section, int request);
