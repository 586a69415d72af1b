// What OpenSHMEM's routines mean, written once for all types.
//
//   program --> liboshmem: shmem_long_put --> the MPI library: dunlin_shmem_put
//
// The bindings are a library of their own, so that MPI programs load none of their 4,000 names. These
// functions are in the MPI library, so that a process has one core. They return no errors: each ends the job.
#pragma once

#include "base/compiler.h"
#include "base/predefined.h"
#include "shmem/shmem-types.h"

struct routine {
    char name[48];
    uint8_t size, type; // of an element; the latter is an `enum builtin_type`
    bool is_nonblocking;
};

struct entry {
    const struct routine *routine;
    void *caller;
};

// Those who call a collective: an active set if `is_active_set`, and otherwise a team.
struct participants {
    shmem_team_t team;
    bool is_active_set;
    int start, log_stride, size;
    const long *sync;
};

struct new_team {
    const shmem_team_config_t *config;
    long mask;
    shmem_team_t *handle;
};

// Compare and swap. Its operands are the new value and then the expected one.
enum { OP_SWAP_IF_EQUAL = OP_COUNT_ALL };

// How many variables a wait or test is for. With VECTOR, each is compared with a value of its own.
enum { ALL, ANY, SOME, VECTOR = 4 };

#pragma GCC visibility push(default)

// life.c
int dunlin_shmem_init(struct entry entry, int level, int *provided);
void dunlin_shmem_finalize(struct entry entry);
void dunlin_shmem_global_exit(struct entry entry, int exit_status);
void dunlin_shmem_query_thread(struct entry entry, int *provided);
void dunlin_shmem_get_version(struct entry entry, int *major, int *minor);
void dunlin_shmem_get_name(struct entry entry, char *name);
void dunlin_shmem_pcontrol(struct entry entry, int level);

// segments.c
int dunlin_shmem_pe_accessible(struct entry entry, int pe);
int dunlin_shmem_addr_accessible(struct entry entry, const void *address, int pe);
void *dunlin_shmem_ptr(struct entry entry, shmem_team_t handle, const void *address, int pe);

// heap.c
void *dunlin_shmem_allocate(struct entry entry, size_t alignment, size_t bytes);
void *dunlin_shmem_allocate_zeroed(struct entry entry, size_t count, size_t bytes_each);
void *dunlin_shmem_reallocate(struct entry entry, void *old, size_t bytes);

// teams.c
int dunlin_shmem_my_pe(struct entry entry, shmem_team_t handle);
int dunlin_shmem_n_pes(struct entry entry, shmem_team_t handle);
int dunlin_shmem_get_config(struct entry entry, shmem_team_t handle, long mask, shmem_team_config_t *config);
int dunlin_shmem_translate_pe(struct entry entry, shmem_team_t from, int pe, shmem_team_t to);
int dunlin_shmem_split_strided(struct entry entry, shmem_team_t handle, int start, int stride, int size,
                               struct new_team wanted);
int dunlin_shmem_split_2d(struct entry entry, shmem_team_t handle, int width, struct new_team row,
                          struct new_team column);
void dunlin_shmem_team_destroy(struct entry entry, shmem_team_t handle);
int dunlin_shmem_context_create(struct entry entry, shmem_team_t handle, shmem_ctx_t *context);
void dunlin_shmem_context_destroy(struct entry entry, shmem_ctx_t context);
int dunlin_shmem_context_get_team(struct entry entry, shmem_ctx_t context, shmem_team_t *handle);

// access.c. An atomic's `old` may be NULL.
void dunlin_shmem_put(struct entry entry, shmem_ctx_t context, void *dest, const void *source, size_t count,
                      int pe);
void dunlin_shmem_get(struct entry entry, shmem_ctx_t context, void *dest, const void *source, size_t count,
                      int pe);
void dunlin_shmem_put_signal(struct entry entry, shmem_ctx_t context, void *dest, const void *source,
                             size_t count, uint64_t *signal, uint64_t value, int signal_op, int pe);
void dunlin_shmem_strided(struct entry entry, shmem_ctx_t context, void *dest, const void *source,
                          ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t count, int pe, bool puts);
void dunlin_shmem_atomic(struct entry entry, shmem_ctx_t context, const void *dest, int op,
                         const void *operands, void *old, int pe);
void dunlin_shmem_fence(struct entry entry, shmem_ctx_t context);
void dunlin_shmem_quiet(struct entry entry, shmem_ctx_t context);

// waits.c
size_t dunlin_shmem_wait(struct entry entry, int form, const volatile void *variables, size_t count,
                         size_t *indices, const int *excluded, int comparison, const void *values);
size_t dunlin_shmem_test(struct entry entry, int form, const volatile void *variables, size_t count,
                         size_t *indices, const int *excluded, int comparison, const void *values);
uint64_t dunlin_shmem_signal_fetch(struct entry entry, const uint64_t *signal);
uint64_t dunlin_shmem_signal_wait(struct entry entry, const uint64_t *signal, int comparison, uint64_t value);

// locks.c
int dunlin_shmem_set_lock(struct entry entry, volatile long *address, bool waits);
void dunlin_shmem_clear_lock(struct entry entry, volatile long *address);

// collectives.c
int dunlin_shmem_barrier(struct entry entry, const struct participants *who);
int dunlin_shmem_broadcast(struct entry entry, const struct participants *who, void *dest, const void *source,
                           size_t count, int root);
int dunlin_shmem_collect(struct entry entry, const struct participants *who, void *dest, const void *source,
                         size_t count);
int dunlin_shmem_fcollect(struct entry entry, const struct participants *who, void *dest, const void *source,
                          size_t count);
int dunlin_shmem_alltoall(struct entry entry, const struct participants *who, void *dest, const void *source,
                          ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t count);
int dunlin_shmem_reduce(struct entry entry, const struct participants *who, void *dest, const void *source,
                        size_t count, int op);

#pragma GCC visibility pop
