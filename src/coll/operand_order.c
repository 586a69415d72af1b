#include "coll/operand_order.h"

// How much is sorted at a time: little enough that all vectors' parts stay in the cache.
enum { PART_BYTES = 2048 };

// With the sign rotated into the lowest bit, numbers compare by magnitude, and only identical ones are equal.
#define EXCHANGE(bits, width)                                                                                \
    for (; at + (width) <= bytes; at += (width)) {                                                           \
        typedef uint##bits##_t vector __attribute__((vector_size(width)));                                   \
        vector a, b;                                                                                         \
        memcpy(&a, first + at, sizeof a);                                                                    \
        memcpy(&b, second + at, sizeof b);                                                                   \
        vector change = (a ^ b) & (vector)((a << 1 | a >> ((bits)-1)) < (b << 1 | b >> ((bits)-1)));         \
        a ^= change;                                                                                         \
        b ^= change;                                                                                         \
        memcpy(first + at, &a, sizeof a);                                                                    \
        memcpy(second + at, &b, sizeof b);                                                                   \
    }

typedef void exchange(bool are_doubles, char *first, char *second, int64_t bytes);
#define DEFINE_EXCHANGE(name, width, target_attribute)                                                       \
    target_attribute static void name(bool are_doubles, char *first, char *second, int64_t bytes)            \
    {                                                                                                        \
        int64_t at = 0;                                                                                      \
        if (are_doubles) {                                                                                   \
            EXCHANGE(64, width)                                                                              \
            EXCHANGE(64, 8)                                                                                  \
        } else {                                                                                             \
            EXCHANGE(32, width)                                                                              \
            EXCHANGE(32, 4)                                                                                  \
        }                                                                                                    \
    }

DEFINE_EXCHANGE(exchange_baseline, 16, )
#ifdef __x86_64__
DEFINE_EXCHANGE(exchange_avx2, 32, __attribute__((target("avx2"))))
DEFINE_EXCHANGE(exchange_avx512, 64, __attribute__((target("avx512f"))))
#endif

static exchange *widest_exchange(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return exchange_avx512;
    if (__builtin_cpu_supports("avx2"))
        return exchange_avx2;
#endif
    return exchange_baseline;
}

// Batcher's merge exchange, whose comparisons do not depend on the data, and so serve all elements at once.
static void sort_part(bool are_doubles, char *vectors, int64_t count, int64_t stride, int64_t bytes)
{
    exchange *order_pair = widest_exchange();
    int64_t top = INT64_C(1) << (63 - __builtin_clzll((uint64_t)count - 1));
    for (int64_t bit = top; bit > 0; bit /= 2)
        for (int64_t span = top, distance = bit, wanted = 0; distance > 0;
             distance = span - bit, span /= 2, wanted = bit)
            for (int64_t i = 0; i + distance < count; i++)
                if ((i & bit) == wanted)
                    order_pair(are_doubles, vectors + i * stride, vectors + (i + distance) * stride, bytes);
}

void sort_operands(const struct op *op, const struct datatype *element, char *vectors, int count,
                   int64_t bytes)
{
    int64_t width = element->arithmetic == ARITHMETIC_REAL      ? element->size
                    : element->arithmetic == ARITHMETIC_COMPLEX ? element->size / 2
                                                                : 0;
    if (op != &builtin_ops[OP_SUM] || count <= 2 || (width != sizeof(float) && width != sizeof(double)))
        return;
    for (int64_t at = 0; at < bytes; at += PART_BYTES)
        sort_part(width == sizeof(double), vectors + at, count, bytes, smaller(PART_BYTES, bytes - at));
}
