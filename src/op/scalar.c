// Reductions that go one element at a time: 16-byte numbers, 16-bit reals, complex products and pairs.
#include "datatype/quad.h"
#include "op/half.h"
#include "op/kernels.h"

typedef __int128 int128;
typedef unsigned __int128 uint128;
typedef long double long_double;
typedef float _Complex float_complex;
typedef double _Complex double_complex;
typedef long double _Complex long_double_complex;

struct quad_complex {
    quad real, imaginary;
};
typedef struct quad_complex quad_complex;

struct half_complex {
    uint16_t real, imaginary;
};
typedef struct half_complex half_complex;

static quad_complex quad_complex_sum(quad_complex a, quad_complex b)
{
    return (quad_complex){a.real + b.real, a.imaginary + b.imaginary};
}

static quad_complex quad_complex_product(quad_complex a, quad_complex b)
{
    return (quad_complex){a.real * b.real - a.imaginary * b.imaginary,
                          a.real * b.imaginary + a.imaginary * b.real};
}

static float_complex half_complex_to_float(half_complex number)
{
    return __builtin_complex(half_to_float(number.real), half_to_float(number.imaginary));
}

static half_complex half_complex_from_float(float_complex number)
{
    return (half_complex){half_from_float(__real__ number), half_from_float(__imag__ number)};
}

#define SUM(a, b) ((a) + (b))
#define PROD(a, b) ((a) * (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// X(operation, arithmetic, C type, formula of a and b)
#define DIRECT(X, op, arithmetic, type) X(op, arithmetic, type, op(a, b))
#define IN_FLOAT(X, op, arithmetic, type, format)                                                            \
    X(op, arithmetic, type, format##_from_float(op(format##_to_float(a), format##_to_float(b))))
#define FIELD(X, HOW, ...) HOW(X, SUM, __VA_ARGS__) HOW(X, PROD, __VA_ARGS__)
#define ORDERED(X, HOW, ...) HOW(X, MIN, __VA_ARGS__) HOW(X, MAX, __VA_ARGS__)
#define NUMBER(X, ...) FIELD(X, __VA_ARGS__) ORDERED(X, __VA_ARGS__)

#define EACH_KERNEL(X)                                                                                       \
    NUMBER(X, DIRECT, UNSIGNED, uint128)                                                                     \
    ORDERED(X, DIRECT, SIGNED, int128)                                                                       \
    X(BAND, UNSIGNED, uint128, (a & b))                                                                      \
    X(BOR, UNSIGNED, uint128, (a | b))                                                                       \
    X(BXOR, UNSIGNED, uint128, (a ^ b))                                                                      \
    X(LAND, UNSIGNED, uint128, (a && b))                                                                     \
    X(LOR, UNSIGNED, uint128, (a || b))                                                                      \
    X(LXOR, UNSIGNED, uint128, (!a != !b))                                                                   \
    NUMBER(X, DIRECT, REAL, quad)                                                                            \
    NUMBER(X, DIRECT, LONG_DOUBLE, long_double)                                                              \
    NUMBER(X, IN_FLOAT, REAL, uint16_t, half)                                                                \
    NUMBER(X, IN_FLOAT, BFLOAT, uint16_t, bfloat)                                                            \
    FIELD(X, IN_FLOAT, COMPLEX, half_complex, half_complex)                                                  \
    DIRECT(X, PROD, COMPLEX, float_complex)                                                                  \
    DIRECT(X, PROD, COMPLEX, double_complex)                                                                 \
    FIELD(X, DIRECT, LONG_DOUBLE_COMPLEX, long_double_complex)                                               \
    X(SUM, COMPLEX, quad_complex, quad_complex_sum(a, b))                                                    \
    X(PROD, COMPLEX, quad_complex, quad_complex_product(a, b))

// Storing through the type, and not with memcpy, leaves a long double's padding as it was.
#define DEFINE(op, arithmetic, type, formula)                                                                \
    static void op##_##arithmetic##_##type(void *out, const void *left, const void *right, int64_t count)    \
    {                                                                                                        \
        struct __attribute__((packed, may_alias)) element {                                                  \
            type value;                                                                                      \
        } *results = out;                                                                                    \
        const struct element *lefts = left, *rights = right;                                                 \
        for (int64_t i = 0; i < count; i++) {                                                                \
            type a = lefts[i].value, b = rights[i].value;                                                    \
            results[i].value = (formula);                                                                    \
        }                                                                                                    \
    }
EACH_KERNEL(DEFINE)

#define ENTRY(op, arithmetic, type, formula)                                                                 \
    {OP_##op, ARITHMETIC_##arithmetic, sizeof(type), op##_##arithmetic##_##type},
const struct kernel_entry scalar_kernels[] = {EACH_KERNEL(ENTRY){0}};

// X(pair, C type of the value, C type of the index)
#define EACH_PAIR(X)                                                                                         \
    X(2REAL, float, float)                                                                                   \
    X(2DOUBLE_PRECISION, double, double)                                                                     \
    X(SHORT_INT, short, int)                                                                                 \
    X(LONG_INT, long, int)                                                                                   \
    X(DOUBLE_INT, double, int)                                                                               \
    X(LONG_DOUBLE_INT, long double, int)

// Only the members are touched: the last pair's padding may lie outside the buffer.
#define DEFINE_LOCATION(name, beats, value_type, index_type, is_packed)                                      \
    static void name(void *out, const void *left, const void *right, int64_t count)                          \
    {                                                                                                        \
        enum {                                                                                               \
            HALF = sizeof(union {                                                                            \
                value_type value;                                                                            \
                index_type index;                                                                            \
            }),                                                                                              \
            INDEX_AT = (is_packed) ? sizeof(value_type) : HALF,                                              \
            STRIDE = INDEX_AT + ((is_packed) ? sizeof(index_type) : HALF)                                    \
        };                                                                                                   \
        typedef value_type loose_value __attribute__((aligned(1), may_alias));                               \
        typedef index_type loose_index __attribute__((aligned(1), may_alias));                               \
        _Pragma("GCC unroll 2") for (int64_t at = 0; at < count * STRIDE; at += STRIDE)                      \
        {                                                                                                    \
            const char *a = (const char *)left + at, *b = (const char *)right + at;                          \
            loose_value value = *(const loose_value *)b, other = *(const loose_value *)a;                    \
            loose_index index = *(const loose_index *)(b + INDEX_AT),                                        \
                        its = *(const loose_index *)(a + INDEX_AT);                                          \
            if (other beats value || (its < index && other == value))                                        \
                value = other, index = its;                                                                  \
            *(loose_value *)((char *)out + at) = value;                                                      \
            *(loose_index *)((char *)out + at + INDEX_AT) = index;                                           \
        }                                                                                                    \
    }
#define DEFINE_LOCATIONS(pair, value_type, index_type)                                                       \
    DEFINE_LOCATION(minloc_##pair, <, value_type, index_type, false)                                         \
    DEFINE_LOCATION(maxloc_##pair, >, value_type, index_type, false)                                         \
    DEFINE_LOCATION(packed_minloc_##pair, <, value_type, index_type, true)                                   \
    DEFINE_LOCATION(packed_maxloc_##pair, >, value_type, index_type, true)
EACH_PAIR(DEFINE_LOCATIONS)

#define LOCATION_ENTRY(pair, value_type, index_type)                                                         \
    [TYPE_##pair] = {minloc_##pair, maxloc_##pair, packed_minloc_##pair, packed_maxloc_##pair},
const struct location_kernels location_kernels[TYPE_COUNT_ALL] = {EACH_PAIR(LOCATION_ENTRY)};
