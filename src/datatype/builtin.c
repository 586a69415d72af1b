// The predefined datatypes. Fortran's have gfortran's default kinds.
#include "datatype/builder.h"

#include <limits.h>

#define TYPE(id) (&builtin_types[TYPE_##id])

// NOLINTNEXTLINE(bugprone-macro-parentheses): `type` is a type
#define CONSTANTS(type, ...) ((type *)(type const[]){__VA_ARGS__})
#define NAMED(id)                                                                                            \
    .object = PREDEFINED_OBJECT(OBJECT_DATATYPE, TYPE_##id), .committed = true,                              \
    .contents.combiner = MPI_COMBINER_NAMED, .layout = HOST_LAYOUT(TYPE(id)),                                \
    .device_layout = DEVICE_LAYOUT(TYPE(id))

#define SCALAR(id, label, kind, native_bytes, aligned_to, external_bytes)                                    \
    [TYPE_##id] = {NAMED(id),                                                                                \
                   .name = {label},                                                                          \
                   .size = (native_bytes),                                                                   \
                   .extent = (native_bytes),                                                                 \
                   .true_extent = (native_bytes),                                                            \
                   .pattern.bytes = (native_bytes),                                                          \
                   .contiguous = true,                                                                       \
                   .element = TYPE(id),                                                                      \
                   .basic = TYPE(id),                                                                        \
                   .basic_count = 1,                                                                         \
                   .external_size = (external_bytes),                                                        \
                   .arithmetic = ARITHMETIC_##kind,                                                          \
                   .alignment = (aligned_to)}

#define LIKE(id, kind, c_type, external_bytes)                                                               \
    SCALAR(id, "MPI_" #id, kind, sizeof(c_type), _Alignof(c_type), external_bytes)
#define SIZED(id, kind, bytes) SCALAR(id, "MPI_" #id, kind, bytes, bytes, bytes)
#define COMPLEX(id, kind, bytes) SCALAR(id, "MPI_" #id, kind, bytes, (bytes) / 2, bytes)

#define MARKER(id, marked) [TYPE_##id] = {NAMED(id), .name = "MPI_" #id, .contiguous = true, .marked = true}

// A pair is laid out as a C struct of its value and its index.
#define PAIR(id, value, index, data_bytes, external_bytes, aligned_to)                                       \
    .contents.type_count = 2, .contents.types = CONSTANTS(struct datatype *, TYPE(value), TYPE(index)),      \
    .contents.values = (int64_t *)pair_lengths, .name = "MPI_" #id, .size = (data_bytes),                    \
    .pattern.bytes = (data_bytes), .element = TYPE(id), .basic_count = 2, .external_size = (external_bytes), \
    .arithmetic = ARITHMETIC_PAIR, .alignment = (aligned_to), NAMED(id)

#define TWINS(id, member, bytes, aligned_to)                                                                 \
    [TYPE_##id] = {PAIR(id, member, member, (bytes), (bytes), aligned_to), .extent = (bytes),                \
                   .true_extent = (bytes), .contiguous = true, .basic = TYPE(member)}

#define WITH_INT(id, value, c_type, external_bytes)                                                          \
    [TYPE_##id] = {PAIR(id, value, INT, sizeof(c_type) + sizeof(int), external_bytes, sizeof(c_type)),       \
                   .extent = 2 * sizeof(c_type), .true_extent = sizeof(c_type) + sizeof(int),                \
                   .contiguous = sizeof(c_type) == sizeof(int),                                              \
                   .tiling = {.stride = 2 * sizeof(c_type), .block_bytes = sizeof(c_type) + sizeof(int)}}

#define ARITHMETIC_CHAR (CHAR_MIN < 0 ? ARITHMETIC_SIGNED : ARITHMETIC_UNSIGNED)

static const int64_t pair_lengths[] = {2, 1, 1};

static struct dataloop short_int = {.references = 1,
                                    .count = 2,
                                    .displacements = CONSTANTS(int64_t, 0, 4),
                                    .starts = CONSTANTS(int64_t, 0, 2, 6),
                                    .depth = 1};

struct datatype builtin_types[TYPE_COUNT_ALL] = {
    SIZED(PACKED, NONE, 1),
    SIZED(BYTE, BYTE, 1),
    SIZED(CHAR, CHAR, 1),
    SIZED(CHARACTER, SIGNED, 1),
    LIKE(WCHAR, UNSIGNED, wchar_t, 2),

    SIZED(SIGNED_CHAR, SIGNED, 1),
    LIKE(SHORT, SIGNED, short, 2),
    LIKE(INT, SIGNED, int, 4),
    LIKE(LONG, SIGNED, long, 4),
    LIKE(LONG_LONG_INT, SIGNED, long long, 8),
    SIZED(UNSIGNED_CHAR, UNSIGNED, 1),
    LIKE(UNSIGNED_SHORT, UNSIGNED, unsigned short, 2),
    LIKE(UNSIGNED, UNSIGNED, unsigned, 4),
    LIKE(UNSIGNED_LONG, UNSIGNED, unsigned long, 4),
    LIKE(UNSIGNED_LONG_LONG, UNSIGNED, unsigned long long, 8),
    SIZED(INT8_T, SIGNED, 1),
    SIZED(INT16_T, SIGNED, 2),
    SIZED(INT32_T, SIGNED, 4),
    SIZED(INT64_T, SIGNED, 8),
    SIZED(UINT8_T, UNSIGNED, 1),
    SIZED(UINT16_T, UNSIGNED, 2),
    SIZED(UINT32_T, UNSIGNED, 4),
    SIZED(UINT64_T, UNSIGNED, 8),
    SIZED(AINT, SIGNED, 8),
    SIZED(COUNT, SIGNED, 8),
    SIZED(OFFSET, SIGNED, 8),
    SIZED(INTEGER, SIGNED, 4),
    SIZED(INTEGER1, SIGNED, 1),
    SIZED(INTEGER2, SIGNED, 2),
    SIZED(INTEGER4, SIGNED, 4),
    SIZED(INTEGER8, SIGNED, 8),
    SIZED(INTEGER16, SIGNED, 16),

    SIZED(C_BOOL, LOGICAL, 1),
    SIZED(CXX_BOOL, LOGICAL, 1),
    SIZED(LOGICAL, LOGICAL, 4),
    SIZED(LOGICAL1, LOGICAL, 1),
    SIZED(LOGICAL2, LOGICAL, 2),
    SIZED(LOGICAL4, LOGICAL, 4),
    SIZED(LOGICAL8, LOGICAL, 8),
    SIZED(LOGICAL16, LOGICAL, 16),

    SIZED(FLOAT, REAL, 4),
    SIZED(DOUBLE, REAL, 8),
    LIKE(LONG_DOUBLE, LONG_DOUBLE, long double, 16),
    SIZED(REAL, REAL, 4),
    SIZED(DOUBLE_PRECISION, REAL, 8),
    SIZED(REAL2, REAL, 2),
    SIZED(REAL4, REAL, 4),
    SIZED(REAL8, REAL, 8),
    SIZED(REAL16, REAL, 16),
    SCALAR(C_FLOAT16, "MPIX_C_FLOAT16", REAL, 2, 2, 2),
    SCALAR(BFLOAT16, "MPIX_BFLOAT16", BFLOAT, 2, 2, 2),

    COMPLEX(C_COMPLEX, COMPLEX, 8),
    COMPLEX(C_DOUBLE_COMPLEX, COMPLEX, 16),
    COMPLEX(C_LONG_DOUBLE_COMPLEX, LONG_DOUBLE_COMPLEX, 32),
    COMPLEX(CXX_FLOAT_COMPLEX, COMPLEX, 8),
    COMPLEX(CXX_DOUBLE_COMPLEX, COMPLEX, 16),
    COMPLEX(CXX_LONG_DOUBLE_COMPLEX, LONG_DOUBLE_COMPLEX, 32),
    COMPLEX(COMPLEX, COMPLEX, 8),
    COMPLEX(DOUBLE_COMPLEX, COMPLEX, 16),
    COMPLEX(COMPLEX4, COMPLEX, 4),
    COMPLEX(COMPLEX8, COMPLEX, 8),
    COMPLEX(COMPLEX16, COMPLEX, 16),
    COMPLEX(COMPLEX32, COMPLEX, 32),

    TWINS(2INT, INT, 8, 4),
    TWINS(2INTEGER, INTEGER, 8, 4),
    TWINS(2REAL, REAL, 8, 4),
    TWINS(2DOUBLE_PRECISION, DOUBLE_PRECISION, 16, 8),
    TWINS(2COMPLEX, COMPLEX, 16, 4),
    TWINS(2DOUBLE_COMPLEX, DOUBLE_COMPLEX, 32, 8),
    WITH_INT(FLOAT_INT, FLOAT, float, 8),
    WITH_INT(DOUBLE_INT, DOUBLE, double, 12),
    WITH_INT(LONG_INT, LONG, long, 8),
    WITH_INT(LONG_DOUBLE_INT, LONG_DOUBLE, long double, 20),
    [TYPE_SHORT_INT] = {PAIR(SHORT_INT, SHORT, INT, 6, 6, 4), .extent = 8, .true_extent = 8,
                        .pattern.loop = &short_int,
                        .tiling = {.stride = 8, .block_bytes = 6, .child = &short_int}},

    MARKER(LB, lower_marked),
    MARKER(UB, upper_marked),
};
