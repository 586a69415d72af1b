// The common reductions, written once with the compiler's vector types and built for each instruction set.
#include "op/kernels.h"

// A comparison of vectors gives all ones in each scalar for which it holds.
#define CHOOSE(mask, yes, no) (((mask) & (__typeof__(mask))(yes)) | (~(mask) & (__typeof__(mask))(no)))
#define SUM(a, b) ((a) + (b))
#define PROD(a, b) ((a) * (b))
#define MIN(a, b) CHOOSE((a) < (b), a, b)
#define MAX(a, b) CHOOSE((a) > (b), a, b)
#define BAND(a, b) ((a) & (b))
#define BOR(a, b) ((a) | (b))
#define BXOR(a, b) ((a) ^ (b))
#define LAND(a, b) (-(((a) != 0) & ((b) != 0)))
#define LOR(a, b) (-(((a) | (b)) != 0))
#define LXOR(a, b) (-(((a) != 0) ^ ((b) != 0)))

// For pairs of a 32-bit value and an int. The indices are masked out of the values, since comparing them as
// reals could raise exceptions.
#define LOCATE(a, beats, b)                                                                                  \
    ({                                                                                                       \
        typedef int32_t indices __attribute__((vector_size(sizeof(a))));                                     \
        typedef uint64_t pairs __attribute__((vector_size(sizeof(a))));                                      \
        __typeof__(a) x = (__typeof__(a))((pairs)(a)&UINT32_MAX),                                            \
                      y = (__typeof__(a))((pairs)(b)&UINT32_MAX);                                            \
        pairs is_earlier = (pairs)((indices)(a) < (indices)(b)) >> 32;                                       \
        pairs wins = ((pairs)(x beats y) | ((pairs)(x == y) & is_earlier)) & UINT32_MAX;                     \
        CHOOSE(wins | wins << 32, a, b);                                                                     \
    })
#define MINLOC(a, b) LOCATE(a, <, b)
#define MAXLOC(a, b) LOCATE(a, >, b)

// X(instruction set, operation, arithmetic, scalar type, scalars in an element)
#define ORDERED(X, set, arithmetic, scalar)                                                                  \
    X(set, MIN, arithmetic, scalar, 1) X(set, MAX, arithmetic, scalar, 1)
#define INTEGERS(X, set, bits)                                                                               \
    ORDERED(X, set, SIGNED, int##bits##_t)                                                                   \
    ORDERED(X, set, UNSIGNED, uint##bits##_t)                                                                \
    X(set, SUM, UNSIGNED, uint##bits##_t, 1)                                                                 \
    X(set, PROD, UNSIGNED, uint##bits##_t, 1)                                                                \
    X(set, BAND, UNSIGNED, uint##bits##_t, 1)                                                                \
    X(set, BOR, UNSIGNED, uint##bits##_t, 1)                                                                 \
    X(set, BXOR, UNSIGNED, uint##bits##_t, 1)                                                                \
    X(set, LAND, UNSIGNED, uint##bits##_t, 1)                                                                \
    X(set, LOR, UNSIGNED, uint##bits##_t, 1)                                                                 \
    X(set, LXOR, UNSIGNED, uint##bits##_t, 1)
#define REALS(X, set, scalar)                                                                                \
    ORDERED(X, set, REAL, scalar)                                                                            \
    X(set, SUM, REAL, scalar, 1)                                                                             \
    X(set, PROD, REAL, scalar, 1)                                                                            \
    X(set, SUM, COMPLEX, scalar, 2)
#define PAIRS(X, set, arithmetic, scalar)                                                                    \
    X(set, MINLOC, arithmetic, scalar, 2) X(set, MAXLOC, arithmetic, scalar, 2)
#define EACH_KERNEL(X, set)                                                                                  \
    PAIRS(X, set, SIGNED, int32_t)                                                                           \
    PAIRS(X, set, REAL, float)                                                                               \
    INTEGERS(X, set, 8)                                                                                      \
    INTEGERS(X, set, 16)                                                                                     \
    INTEGERS(X, set, 32)                                                                                     \
    INTEGERS(X, set, 64)                                                                                     \
    REALS(X, set, float)                                                                                     \
    REALS(X, set, double)

#define STEP(formula, scalar, width, at)                                                                     \
    {                                                                                                        \
        typedef scalar vector __attribute__((vector_size(width)));                                           \
        vector a, b;                                                                                         \
        memcpy(&a, (const char *)left + (at), width);                                                        \
        memcpy(&b, (const char *)right + (at), width);                                                       \
        a = (vector)formula(a, b);                                                                           \
        memcpy((char *)out + (at), &a, width);                                                               \
    }

// Reducing both halves at once lets the processor prefetch more. The remainder goes through the same formula,
// as the narrowest vectors and then as vectors of one element.
#define DEFINE(set, op, arithmetic, scalar, scalars)                                                         \
    static TARGET_##set void set##_##op##_##arithmetic##_##scalar(void *out, const void *left,               \
                                                                  const void *right, int64_t count)          \
    {                                                                                                        \
        size_t bytes = (size_t)count * sizeof(scalar) * (scalars),                                           \
               half = bytes / 2 / WIDTH_##set * WIDTH_##set;                                                 \
        for (size_t at = 0; at < half; at += WIDTH_##set) {                                                  \
            STEP(op, scalar, WIDTH_##set, at)                                                                \
            STEP(op, scalar, WIDTH_##set, half + at)                                                         \
        }                                                                                                    \
        size_t at = 2 * half;                                                                                \
        for (; at + WIDTH_baseline <= bytes; at += WIDTH_baseline)                                           \
            STEP(op, scalar, WIDTH_baseline, at)                                                             \
        for (; at < bytes; at += sizeof(scalar) * (scalars))                                                 \
            STEP(op, scalar, sizeof(scalar) * (scalars), at)                                                 \
    }

#define ENTRY(set, op, arithmetic, scalar, scalars)                                                          \
    {OP_##op, ARITHMETIC_##arithmetic, sizeof(scalar) * (scalars), set##_##op##_##arithmetic##_##scalar},

#define INSTRUCTION_SET(set, available)                                                                      \
    EACH_KERNEL(DEFINE, set)                                                                                 \
    static const struct kernel_entry set##_kernels[] = {EACH_KERNEL(ENTRY, set){0}};                         \
    static bool has_##set(void)                                                                              \
    {                                                                                                        \
        return available;                                                                                    \
    }

// SSE2 or NEON, which every x86-64 or aarch64 processor has.
#define TARGET_baseline
#define WIDTH_baseline 16
INSTRUCTION_SET(baseline, true)

#ifdef __x86_64__
#define TARGET_avx2 __attribute__((target("avx2")))
#define WIDTH_avx2 32
INSTRUCTION_SET(avx2, __builtin_cpu_supports("avx2"))

#define TARGET_avx512 __attribute__((target("avx512f,avx512bw,avx512dq")))
#define WIDTH_avx512 64
INSTRUCTION_SET(avx512, __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))

const struct instruction_set instruction_sets[] = {{"SSE2", has_baseline, baseline_kernels},
                                                   {"AVX2", has_avx2, avx2_kernels},
                                                   {"AVX-512", has_avx512, avx512_kernels},
                                                   {0}};
#else
const struct instruction_set instruction_sets[] = {{"NEON", has_baseline, baseline_kernels}, {0}};
#endif
