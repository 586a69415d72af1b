// Updates of one element by CPU atomics, for an atomic accessor (see accumulate_lock.h).
#pragma once

#include "op/op.h"

#include <stdatomic.h>

// A pseudo-operation for MPI_Compare_and_swap. Its operand is the new value, then the value to compare.
enum { OP_COMPARE_AND_SWAP = OP_COUNT_ALL };

#ifdef __x86_64__
enum { ATOMICS_ARE_FENCES = true };
#else
enum { ATOMICS_ARE_FENCES = false };
#endif

static inline bool fits_cpu_atomic(const void *address, const struct datatype *element)
{
    uintptr_t bytes = (uintptr_t)element->size;
    return element->contiguous && bytes - 1 < sizeof(uint64_t) &&
           (((uintptr_t)address | bytes) & (bytes - 1)) == 0;
}

static inline bool cpu_atomic_has_instruction(int op, const struct datatype *element)
{
    return op == OP_REPLACE || op == OP_NO_OP || op == OP_COMPARE_AND_SWAP ||
           (op == OP_SUM &&
            (element->arithmetic == ARITHMETIC_SIGNED || element->arithmetic == ARITHMETIC_UNSIGNED));
}

// `kernel` is NULL if the operation has an instruction. `operand` and `result` need no alignment.
#define DEFINE_CPU_ATOMIC_UPDATE(type)                                                                       \
    static ALWAYS_INLINE void cpu_atomic_update_##type(void *address, int op, reduce_kernel *kernel,         \
                                                       const char *operand, void *result)                    \
    {                                                                                                        \
        _Atomic(type) *element = address;                                                                    \
        type old, value, combined;                                                                           \
        memcpy(&value, operand, sizeof value);                                                               \
        if (kernel) {                                                                                        \
            old = atomic_load(element);                                                                      \
            do                                                                                               \
                kernel(&combined, &value, &old, 1);                                                          \
            while (!atomic_compare_exchange_weak(element, &old, combined));                                  \
        } else if (op == OP_SUM) {                                                                           \
            old = atomic_fetch_add(element, value);                                                          \
        } else if (op == OP_REPLACE) {                                                                       \
            old = atomic_exchange(element, value);                                                           \
        } else if (op == OP_NO_OP) {                                                                         \
            old = atomic_load(element);                                                                      \
        } else {                                                                                             \
            memcpy(&old, operand + sizeof old, sizeof old);                                                  \
            atomic_compare_exchange_strong(element, &old, value);                                            \
        }                                                                                                    \
        memcpy(result, &old, sizeof old);                                                                    \
    }
DEFINE_CPU_ATOMIC_UPDATE(uint8_t)
DEFINE_CPU_ATOMIC_UPDATE(uint16_t)
DEFINE_CPU_ATOMIC_UPDATE(uint32_t)
DEFINE_CPU_ATOMIC_UPDATE(uint64_t)

static ALWAYS_INLINE void cpu_atomic_update(void *address, int64_t bytes, int op, reduce_kernel *kernel,
                                            const void *operand, void *result)
{
    if (bytes == sizeof(uint32_t))
        cpu_atomic_update_uint32_t(address, op, kernel, operand, result);
    else if (bytes == sizeof(uint64_t))
        cpu_atomic_update_uint64_t(address, op, kernel, operand, result);
    else if (bytes == sizeof(uint16_t))
        cpu_atomic_update_uint16_t(address, op, kernel, operand, result);
    else
        cpu_atomic_update_uint8_t(address, op, kernel, operand, result);
}
