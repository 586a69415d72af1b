#include "coll/operand_order.h"

// Sorted at a time, so that all vectors' parts stay in the cache.
enum { PART_BYTES = 2048 };

// With the sign moved to the lowest bit, numbers compare by magnitude, and no two differ but compare equal.
#define DEFINE_EXCHANGE(name, bits)                                                                          \
    static void name(char *first, char *second, int64_t bytes)                                               \
    {                                                                                                        \
        for (int64_t at = 0; at < bytes; at += (bits) / 8) {                                                 \
            uint##bits##_t a, b;                                                                             \
            memcpy(&a, first + at, sizeof a);                                                                \
            memcpy(&b, second + at, sizeof b);                                                               \
            uint##bits##_t swaps = (a << 1 | a >> ((bits)-1)) < (b << 1 | b >> ((bits)-1));                  \
            uint##bits##_t change = (a ^ b) & -swaps;                                                        \
            a ^= change;                                                                                     \
            b ^= change;                                                                                     \
            memcpy(first + at, &a, sizeof a);                                                                \
            memcpy(second + at, &b, sizeof b);                                                               \
        }                                                                                                    \
    }
DEFINE_EXCHANGE(exchange_floats, 32)
DEFINE_EXCHANGE(exchange_doubles, 64)

// Batcher's merge exchange, whose comparisons do not depend on the data, and so serve all elements at once.
static void sort_part(bool are_doubles, char *vectors, int64_t count, int64_t stride, int64_t bytes)
{
    int64_t top = INT64_C(1) << (63 - __builtin_clzll((uint64_t)count - 1));
    for (int64_t bit = top; bit > 0; bit /= 2)
        for (int64_t span = top, distance = bit, wanted = 0; distance > 0;
             distance = span - bit, span /= 2, wanted = bit)
            for (int64_t i = 0; i + distance < count; i++)
                if ((i & bit) == wanted)
                    (are_doubles ? exchange_doubles : exchange_floats)(
                        vectors + i * stride, vectors + (i + distance) * stride, bytes);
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
