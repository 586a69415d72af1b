// ranks: 1
#include "check.h"

#include <limits.h>

#define EXPECT_LIKE(type, c_type)                                                                            \
    do {                                                                                                     \
        MPI_Aint lower = -1, extent = -1;                                                                    \
        char name[MPI_MAX_OBJECT_NAME];                                                                      \
        MPI_Type_get_extent(type, &lower, &extent);                                                          \
        MPI_Type_get_name(type, name, &(int){0});                                                            \
        EXPECT(lower == 0 && extent == sizeof(c_type) && strcmp(name, #type) == 0);                          \
    } while (0)

#define WITH_INT(c_type)                                                                                     \
    struct {                                                                                                 \
        c_type value;                                                                                        \
        int index;                                                                                           \
    }

TEST(predefined_types_have_the_extents_of_their_c_types)
{
    EXPECT_LIKE(MPI_WCHAR, wchar_t);
    EXPECT_LIKE(MPI_LONG_LONG_INT, long long);
    EXPECT_LIKE(MPI_AINT, MPI_Aint);
    EXPECT_LIKE(MPI_C_BOOL, _Bool);
    EXPECT_LIKE(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex);
    EXPECT_LIKE(MPI_2DOUBLE_PRECISION, double[2]);
    EXPECT_LIKE(MPI_SHORT_INT, WITH_INT(short));
    EXPECT_LIKE(MPI_FLOAT_INT, WITH_INT(float));
    EXPECT_LIKE(MPI_LONG_DOUBLE_INT, WITH_INT(long double));
}

TEST(names_lose_trailing_blanks_and_the_null_type_has_one)
{
    MPI_Datatype type;
    char name[MPI_MAX_OBJECT_NAME];
    int length = -1;
    MPI_Type_dup(MPI_INT, &type);
    MPI_Type_set_name(type, " cell  ");
    MPI_Type_get_name(type, name, &length);
    EXPECT(length == 5 && strcmp(name, " cell") == 0);
    MPI_Type_free(&type);
    MPI_Type_get_name(type, name, &length);
    EXPECT(strcmp(name, "MPI_DATATYPE_NULL") == 0);
}

TEST(contents_give_back_the_arguments_and_outlive_the_inner_type)
{
    MPI_Datatype inner, outer, types[2];
    int integers[4], addresses_count = 0, integer_count = 0, type_count = 0, combiner = 0;
    MPI_Aint addresses[2];
    MPI_Type_vector(3, 2, 7, MPI_INT, &inner);
    MPI_Type_create_struct(2, (int[]){4, 5}, (MPI_Aint[]){-8, 1000}, (MPI_Datatype[]){MPI_CHAR, inner},
                           &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_envelope(outer, &integer_count, &addresses_count, &type_count, &combiner);
    EXPECT(integer_count == 3 && addresses_count == 2 && type_count == 2 && combiner == MPI_COMBINER_STRUCT);
    MPI_Type_get_contents(outer, 4, 2, 2, integers, addresses, types);
    EXPECT(integers[0] == 2 && integers[1] == 4 && integers[2] == 5);
    EXPECT(addresses[0] == -8 && addresses[1] == 1000 && types[0] == MPI_CHAR);
    MPI_Type_free(&outer);
    inner = types[1];
    MPI_Type_get_contents(inner, 3, 0, 1, integers, addresses, types);
    EXPECT(integers[0] == 3 && integers[1] == 2 && integers[2] == 7 && types[0] == MPI_INT);
    MPI_Type_free(&inner);
}

#if MPI_VERSION >= 4
TEST(large_count_contents_keep_integers_apart)
{
    MPI_Datatype type, old;
    MPI_Count counts[4], sizes[1];
    int integers[7], combiner = 0;
    MPI_Type_create_darray_c(4, 3, 1, (MPI_Count[]){5000000000}, (int[]){MPI_DISTRIBUTE_CYCLIC},
                             (int[]){MPI_DISTRIBUTE_DFLT_DARG}, (int[]){4}, MPI_ORDER_FORTRAN, MPI_INT,
                             &type);
    MPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
    EXPECT(counts[0] == 7 && counts[1] == 0 && counts[2] == 1 && counts[3] == 1);
    MPI_Type_get_contents_c(type, 7, 0, 1, 1, integers, NULL, sizes, &old);
    int wanted[] = {4, 3, 1, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_DFLT_DARG, 4, MPI_ORDER_FORTRAN};
    EXPECT(memcmp(integers, wanted, sizeof wanted) == 0 && sizes[0] == 5000000000 && old == MPI_INT);
    return_errors();
    EXPECT_ERROR(MPI_Type_get_envelope(type, integers, integers, integers, &combiner), MPI_ERR_TYPE);
    MPI_Type_free(&type);
}
#endif

TEST(huge_types_cost_no_memory_and_overflow_is_an_error)
{
    MPI_Datatype row, plane, refused;
    MPI_Count bytes = 0;
    int narrow = 0;
    MPI_Type_vector(INT_MAX, 1, 2, MPI_DOUBLE, &row);
    MPI_Type_vector(1 << 20, 2, 3, row, &plane);
    MPI_Type_commit(&plane);
    MPI_Type_size_c(plane, &bytes);
    EXPECT_EQUAL(bytes, (8LL * INT_MAX) << 21);
    MPI_Type_size(plane, &narrow);
    EXPECT_EQUAL(narrow, MPI_UNDEFINED);
    return_errors();
    EXPECT_ERROR(MPI_Type_contiguous(1 << 20, plane, &refused), MPI_ERR_VALUE_TOO_LARGE);
    EXPECT_ERROR(MPI_Type_create_hvector(3, 1, LONG_MAX / 2, MPI_INT, &refused), MPI_ERR_VALUE_TOO_LARGE);
    MPI_Type_free(&row);
    MPI_Type_free(&plane);
}

TEST(nesting_works_up_to_its_limit_and_is_refused_past_it)
{
    enum { LIMIT = 4096 };
    static char memory[2 * LIMIT], packed[LIMIT];
    MPI_Datatype type, deeper;
    MPI_Type_dup(MPI_CHAR, &type);
    return_errors();
    int levels = 1, error = MPI_SUCCESS;
    while (!(error = MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2L * levels},
                                            (MPI_Datatype[]){type, MPI_BYTE}, &deeper))) {
        MPI_Type_free(&type);
        type = deeper;
        EXPECT(++levels <= LIMIT);
    }
    EXPECT(levels == LIMIT && class_of(error) == MPI_ERR_TYPE);
    for (int i = 0; i < 2 * LIMIT; i++)
        memory[i] = (char)(i % 127);
    MPI_Type_commit(&type);
    MPI_Pack(memory, 1, type, packed, LIMIT, &(int){0}, MPI_COMM_SELF);
    for (int i = 0; i < LIMIT; i++)
        EXPECT_EQUAL(packed[i], 2 * i % 127);
    MPI_Type_free(&type);
}

TEST(absolute_addresses_count_from_mpi_bottom)
{
    static int far = 7;
    int near = 9, packed[2];
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(&near, &addresses[0]);
    MPI_Get_address(&far, &addresses[1]);
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &(int){0}, MPI_COMM_SELF);
    EXPECT(packed[0] == 9 && packed[1] == 7);
    MPI_Type_free(&type);
}

#ifdef MPI_UB
TEST(old_bound_markers_stick_through_later_constructors)
{
    MPI_Datatype marked, wider;
    MPI_Aint lower = 0, extent = 0;
    MPI_Type_create_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-3, 0, 6},
                           (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &marked);
    MPI_Type_create_struct(2, (int[]){2, 1}, (MPI_Aint[]){0, 100}, (MPI_Datatype[]){marked, MPI_INT}, &wider);
    MPI_Type_get_extent(wider, &lower, &extent);
    EXPECT(lower == -3 && extent == 18);
    MPI_Type_free(&marked);
    MPI_Type_free(&wider);
}
#endif

static void expect_external(MPI_Datatype type, const void *value, size_t value_bytes, const char *wanted,
                            MPI_Aint bytes)
{
    char packed[32], back[32] = {0};
    MPI_Aint position = 0;
    MPI_Pack_external("external32", value, 1, type, packed, sizeof packed, &position);
    EXPECT(position == bytes && memcmp(packed, wanted, (size_t)bytes) == 0);
    MPI_Unpack_external("external32", wanted, bytes, &(MPI_Aint){0}, back, 1, type);
    EXPECT(memcmp(back, value, value_bytes) == 0);
}

TEST(external32_has_the_standards_sizes_and_bytes)
{
    static const long double minus_three_halves = -1.5L;
    expect_external(MPI_LONG, &(long){-2}, 8, "\xff\xff\xff\xfe", 4);
    expect_external(MPI_UNSIGNED_LONG, &(unsigned long){0xfffffffe}, 8, "\xff\xff\xff\xfe", 4);
    expect_external(MPI_WCHAR, &(wchar_t){0xfeff}, 4, "\xfe\xff", 2);
    expect_external(MPI_C_FLOAT_COMPLEX, (float[]){1, -2}, 8, "\x3f\x80\0\0\xc0\0\0\0", 8);
    expect_external(MPI_LONG_DOUBLE, &minus_three_halves, 10, "\xbf\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0", 16);
    return_errors();
    char packed[4];
    EXPECT_ERROR(MPI_Pack_external("external32", &(long){1L << 31}, 1, MPI_LONG, packed, 4, &(MPI_Aint){0}),
                 MPI_ERR_CONVERSION);
}

TEST(fortran_kinds_and_pairs_are_found_by_their_properties)
{
    MPI_Datatype type, again;
    int bytes = 0, integers[2];
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again);
    MPI_Type_size(type, &bytes);
    MPI_Type_get_contents(type, 2, 0, 0, integers, NULL, NULL);
    EXPECT(type == again && bytes == 8 && integers[0] == 7 && integers[1] == MPI_UNDEFINED);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type);
    EXPECT(type == MPI_COMPLEX16);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    EXPECT(type == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_BYTE, MPI_FLOAT, &type);
    EXPECT(type == MPI_DATATYPE_NULL);
    return_errors();
    EXPECT_ERROR(MPI_Type_free(&again), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG);
}

TEST(bad_arguments_have_their_classes_and_change_nothing)
{
    MPI_Datatype type = MPI_INT;
    int data[4] = {0}, position = 4;
    return_errors();
    EXPECT_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_Type_vector(1, -1, 1, MPI_INT, &type), MPI_ERR_ARG);
    EXPECT_ERROR(
        MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, (MPI_Datatype[]){MPI_DATATYPE_NULL}, &type),
        MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_create_subarray(1, (int[]){4}, (int[]){3}, (int[]){2}, MPI_ORDER_C, MPI_INT, &type),
                 MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Pack(data, 2, MPI_INT, data + 2, 8, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
    EXPECT_EQUAL(position, 4);
    MPI_Type_contiguous(2, MPI_INT, &type);
    EXPECT_ERROR(MPI_Pack(data, 1, type, data + 2, 8, &(int){0}, MPI_COMM_SELF), MPI_ERR_TYPE);
    MPI_Type_free(&type);
    EXPECT_ERROR(MPI_Reduce_local(data, data + 2, 1, MPI_FLOAT, MPI_BAND), MPI_ERR_OP);
}

TEST(predefined_operations_reduce_derived_types_and_leave_the_gaps)
{
    enum { PAIRS = 2001 };
    static WITH_INT(short) in[PAIRS], inout[PAIRS];
    static double addends[PAIRS], sums[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        in[i].value = (short)(i % 3);
        in[i].index = 5;
        inout[i].value = 1;
        inout[i].index = 6;
        addends[i] = sums[i] = i;
    }
    MPI_Datatype pairs, doubles;
    MPI_Type_vector(PAIRS / 2 + 1, 1, 2, MPI_SHORT_INT, &pairs);
    MPI_Type_vector(PAIRS / 2 + 1, 1, 2, MPI_DOUBLE, &doubles);
    MPI_Type_commit(&pairs);
    MPI_Type_commit(&doubles);
    MPI_Reduce_local(in, inout, 1, pairs, MPI_MAXLOC);
    MPI_Reduce_local(addends, sums, 1, doubles, MPI_SUM);
    for (int i = 0; i < PAIRS; i++) {
        EXPECT_EQUAL(inout[i].value, i % 2 == 0 && i % 3 == 2 ? 2 : 1);
        EXPECT_EQUAL(inout[i].index, i % 2 == 0 && i % 3 > 0 ? 5 : 6);
        EXPECT_EQUAL(sums[i], i % 2 ? i : 2 * i);
    }
    MPI_Type_free(&pairs);
    MPI_Type_free(&doubles);
}

// Element i has two fields of `bytes`, at i * stride and `gap` further on, or only the first if that is 0.
static void expect_fields(int count, int stride, int bytes, int gap)
{
    enum { ROOM = 10000, START = 100 };
    static unsigned char memory[ROOM], packed[ROOM], wanted[ROOM], unpacked[ROOM], expected[ROOM];
    int fields = gap ? 2 : 1, total = 0;
    for (int i = 0; i < ROOM; i++)
        memory[i] = (unsigned char)(1 + i % 251), packed[i] = wanted[i] = unpacked[i] = expected[i] = 0;
    for (int i = 0; i < count * fields * bytes; i++) {
        int at = START + i / bytes / fields * stride + i / bytes % fields * gap + i % bytes;
        wanted[total++] = expected[at] = memory[at];
    }
    MPI_Datatype record, type;
    MPI_Type_create_hvector(fields, bytes, gap, MPI_BYTE, &record);
    MPI_Type_create_hvector(count, 1, stride, record, &type);
    MPI_Type_commit(&type);
    MPI_Pack(memory + START, 1, type, packed, ROOM, &(int){0}, WORLD);
    MPI_Unpack(packed, total, &(int){0}, unpacked + START, 1, type, WORLD);
    EXPECT(memcmp(packed, wanted, ROOM) == 0 && memcmp(unpacked, expected, ROOM) == 0);
    MPI_Type_free(&type);
    MPI_Type_free(&record);
}

TEST(closely_spaced_blocks_are_packed_in_order_and_their_gaps_are_kept)
{
    for (int stride = 2; stride <= 66; stride++) {
        for (int bytes = 1; bytes < stride; bytes += 1 + bytes / 2) {
            int count = 63 + (stride + bytes) % 70;
            expect_fields(count, stride, bytes, 0);
            if (2 * bytes < stride) {
                expect_fields(count, stride, bytes, stride - bytes);
                expect_fields(count, stride, bytes, -bytes);
                expect_fields(count, stride, bytes, stride + bytes);
            }
        }
    }
}

TEST(the_columns_of_a_matrix_transpose_it)
{
    enum { ROWS = 37, COLUMNS = 21 };
    double matrix[ROWS][COLUMNS], transpose[COLUMNS][ROWS], back[ROWS][COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++)
        matrix[i / COLUMNS][i % COLUMNS] = i;
    MPI_Datatype spread, column;
    MPI_Type_vector(ROWS, 1, COLUMNS, MPI_DOUBLE, &spread);
    MPI_Type_create_resized(spread, 0, sizeof(double), &column);
    MPI_Type_commit(&column);
    MPI_Pack(matrix, COLUMNS, column, transpose, sizeof transpose, &(int){0}, WORLD);
    MPI_Unpack(transpose, sizeof transpose, &(int){0}, back, COLUMNS, column, WORLD);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        EXPECT(transpose[i % COLUMNS][i / COLUMNS] == i && back[i / COLUMNS][i % COLUMNS] == i);
    MPI_Type_free(&column);
    MPI_Type_free(&spread);
}
