// The vector kernels of every instruction set that this processor has, against plain arithmetic; and the
// rounding of the 16-bit reals.
#include "op/half.h"
#include "op/kernels.h"

#include <assert.h>
#include <stdlib.h>

enum { BYTES_MAX = 320 };

static unsigned seed = 1;

static __int128 integer_at(const char *at, const struct kernel_entry *entry)
{
    __int128 value = 0;
    memcpy(&value, at, entry->bytes);
    bool negative = entry->arithmetic == ARITHMETIC_SIGNED && (at[entry->bytes - 1] & 0x80);
    return negative ? value - ((__int128)1 << 8 * entry->bytes) : value;
}

static void combine_integers(const struct kernel_entry *entry, char *out, const char *left, const char *right)
{
    __int128 a = integer_at(left, entry), b = integer_at(right, entry);
    const __int128 results[] = {
        [OP_SUM] = a + b,         [OP_PROD] = (__int128)((uint64_t)a * (uint64_t)b),
        [OP_MIN] = a < b ? a : b, [OP_MAX] = a > b ? a : b,
        [OP_BAND] = a & b,        [OP_BOR] = a | b,
        [OP_BXOR] = a ^ b,        [OP_LAND] = a && b,
        [OP_LOR] = a || b,        [OP_LXOR] = !a != !b,
    };
    memcpy(out, &results[entry->op], entry->bytes);
}

#define COMBINE_REALS(type)                                                                                  \
    do {                                                                                                     \
        type a = (type)(rand_r(&seed) - RAND_MAX / 2) / 7, b = (type)(rand_r(&seed) - RAND_MAX / 2) / 3;     \
        const type results[] = {                                                                             \
            [OP_SUM] = a + b, [OP_PROD] = a * b, [OP_MIN] = a < b ? a : b, [OP_MAX] = a > b ? a : b};        \
        memcpy(left + at, &a, sizeof a);                                                                     \
        memcpy(right + at, &b, sizeof b);                                                                    \
        memcpy(wanted + at, &results[entry->op], sizeof a);                                                  \
    } while (0)

// Values are often equal, and some indices would be NaNs if they were taken for reals.
#define COMBINE_PAIRS(type)                                                                                  \
    do {                                                                                                     \
        struct {                                                                                             \
            type value;                                                                                      \
            int index;                                                                                       \
        } a = {(type)(rand_r(&seed) % 3 - 1), rand_r(&seed) % 9 - 4},                                        \
          b = {(type)(rand_r(&seed) % 3 - 1), rand_r(&seed) % 9 - 4};                                        \
        bool a_wins =                                                                                        \
            a.value == b.value ? a.index < b.index : (a.value > b.value) == (entry->op == OP_MAXLOC);        \
        memcpy(left + at, &a, sizeof a);                                                                     \
        memcpy(right + at, &b, sizeof b);                                                                    \
        memcpy(wanted + at, a_wins ? &a : &b, sizeof a);                                                     \
    } while (0)

static void check_kernel(const struct kernel_entry *entry, int count)
{
    _Alignas(CACHE_LINE) char memory[4][BYTES_MAX + 1];
    for (size_t i = 0; i < sizeof memory; i++)
        ((char *)memory)[i] = (char)(rand_r(&seed) % (count % 2 ? 8 : 1) ? 0 : rand_r(&seed));
    char *left = memory[0] + 1, *right = memory[1] + 1, *wanted = memory[2], *out = memory[3];
    memcpy(wanted, out, BYTES_MAX);
    bool locates = entry->op == OP_MINLOC || entry->op == OP_MAXLOC;
    int width = entry->arithmetic == ARITHMETIC_COMPLEX ? entry->bytes / 2 : entry->bytes;
    for (int at = 0; at < count * entry->bytes; at += width) {
        if (locates && entry->arithmetic == ARITHMETIC_REAL)
            COMBINE_PAIRS(float);
        else if (locates)
            COMBINE_PAIRS(int);
        else if (entry->arithmetic == ARITHMETIC_SIGNED || entry->arithmetic == ARITHMETIC_UNSIGNED)
            combine_integers(entry, wanted + at, left + at, right + at);
        else if (width == sizeof(float))
            COMBINE_REALS(float);
        else
            COMBINE_REALS(double);
    }
    entry->kernel(out, left, right, count);
    assert(memcmp(out, wanted, BYTES_MAX) == 0);
    entry->kernel(right, left, right, count);
    assert(memcmp(right, wanted, (size_t)count * entry->bytes) == 0);
}

// Each finite value survives, and what lies halfway to the next goes to the even one.
static void check_rounding(float (*to_float)(uint16_t), uint16_t (*from_float)(float), uint16_t infinity)
{
    for (uint16_t bits = 0; bits + 1 < infinity; bits++) {
        float value = to_float(bits), step = to_float(bits + 1) - value;
        assert(step > 0 && from_float(value) == bits && from_float(-value) == (bits | 0x8000));
        assert(from_float(value + step / 2) == bits + bits % 2);
        assert(from_float(value + step / 4) == bits && from_float(value + step * 0.75F) == bits + 1);
    }
    assert(from_float(to_float(infinity)) == infinity && from_float(to_float(infinity + 1)) > infinity);
}

static void check_one(enum builtin_op op, enum builtin_type type, void *left, const void *right,
                      const void *wanted)
{
    op_kernel(&builtin_ops[op], &builtin_types[type])(left, left, right, 1);
    assert(memcmp(left, wanted, (size_t)builtin_types[type].size) == 0);
}

int main(void)
{
    for (const struct instruction_set *set = instruction_sets; set->name && set->is_available(); set++)
        for (const struct kernel_entry *entry = set->kernels; entry->kernel; entry++)
            for (int count = 0; count * entry->bytes <= BYTES_MAX; count += 1 + count / 4)
                check_kernel(entry, count);

    assert(half_to_float(0x3c00) == 1 && half_to_float(1) == 0x1p-24F && half_from_float(65520) == 0x7c00);
    check_rounding(half_to_float, half_from_float, 0x7c00);
    check_rounding(bfloat_to_float, bfloat_from_float, 0x7f80);

    // (1 + 2i)(3 + 4i) = -5 + 10i
    check_one(OP_PROD, TYPE_COMPLEX4, (uint16_t[]){0x3c00, 0x4000}, (uint16_t[]){0x4200, 0x4400},
              (uint16_t[]){0xc500, 0x4900});
    check_one(OP_PROD, TYPE_COMPLEX32, (uint16_t[16]){[7] = 0x3fff, [15] = 0x4000},
              (uint16_t[16]){[6] = 0x8000, 0x4000, [15] = 0x4001},
              (uint16_t[16]){[6] = 0x4000, 0xc001, [14] = 0x4000, 0x4002});
    check_one(OP_MIN, TYPE_INTEGER16, (int64_t[]){1, 0}, (int64_t[]){5, -1}, (int64_t[]){5, -1});
    check_one(OP_MINLOC, TYPE_2REAL, (float[]){2, 9}, (float[]){2, 4}, (float[]){2, 4});
    check_one(OP_MAXLOC, TYPE_2INT, (int[]){-2, 1}, (int[]){-1, 4}, (int[]){-1, 4});
    check_one(OP_MAXLOC, TYPE_FLOAT_INT, (float[]){-2, 0}, (float[]){-1, 0}, (float[]){-1, 0});
    return 0;
}
