// ranks: 1 2 4
#include "hints.h"

#include <dirent.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define IGNORE MPI_STATUS_IGNORE

static MPI_File open_file(const char *name, int mode)
{
    MPI_File file;
    EXPECT_EQUAL(MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

static MPI_File open_scratch(MPI_Datatype etype, const char *representation)
{
    MPI_File file =
        open_file("scratch.dat", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
    MPI_File_set_view(file, 0, etype, etype, representation, MPI_INFO_NULL);
    return file;
}

static int count_of(const MPI_Status *status, MPI_Datatype type)
{
    int count = -1;
    MPI_Get_count(status, type, &count);
    return count;
}

static MPI_Offset ask(int (*question)(MPI_File, MPI_Offset *), MPI_File file)
{
    MPI_Offset answer = -1;
    question(file, &answer);
    return answer;
}

// For a rank that must not be in MPI meanwhile.
static void await_size(const char *name, off_t bytes)
{
    struct stat file;
    while (stat(name, &file) != 0 || file.st_size < bytes)
        usleep(1000);
}

TEST(failures_to_open_have_their_class_and_name_the_path_on_every_rank)
{
    MPI_File file = MPI_FILE_NULL;
    int error =
        MPI_File_open(WORLD, "no/such/folder.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    expect_message(error, MPI_ERR_NO_SUCH_FILE, "no/such/folder.dat: No such file");
    EXPECT(file == MPI_FILE_NULL);
    EXPECT_ERROR(MPI_File_open(WORLD, ".", MPI_MODE_RDONLY, MPI_INFO_NULL, &file), MPI_ERR_BAD_FILE);
    EXPECT_ERROR(MPI_File_open(WORLD, "x", MPI_MODE_RDONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file),
                 MPI_ERR_AMODE);
    EXPECT_ERROR(MPI_File_open(WORLD, "/dev/null", MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL,
                               MPI_INFO_NULL, &file),
                 MPI_ERR_FILE_EXISTS);
    if (size > 1)
        EXPECT_ERROR(MPI_File_open(WORLD, "x", rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR, MPI_INFO_NULL, &file),
                     MPI_ERR_NOT_SAME);
    EXPECT_ERROR(MPI_File_delete("absent.dat", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
}

TEST(one_ranks_bad_argument_fails_a_collective_everywhere)
{
    MPI_File file = open_scratch(MPI_INT, "native");
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    int last = rank == size - 1;
    EXPECT_ERROR(MPI_File_write_at_all(file, rank, &rank, last ? -1 : 1, MPI_INT, IGNORE), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_File_write_ordered(file, &rank, last ? -1 : 1, MPI_INT, IGNORE), MPI_ERR_COUNT);
    EXPECT_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, last ? "odd" : "native", MPI_INFO_NULL),
                 MPI_ERR_UNSUPPORTED_DATAREP);
    EXPECT_ERROR(MPI_File_write_all(file, &rank, 1, last ? MPI_DATATYPE_NULL : MPI_INT, IGNORE),
                 MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_File_set_size(file, last ? -1 : 8), MPI_ERR_ARG);
    EXPECT(ask(MPI_File_get_size, file) == 0 && ask(MPI_File_get_position_shared, file) == 0);
    MPI_File_close(&file);
}

TEST(prefixes_are_dropped_and_modes_are_obeyed)
{
    int value = 7;
    MPI_File file = open_file("ufs:a:b.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY);
    MPI_File_write_ordered(file, &value, 1, MPI_INT, IGNORE);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_File_read(file, &value, 1, MPI_INT, IGNORE), MPI_ERR_ACCESS);
    MPI_File_close(&file);
    file = open_file("a:b.dat", MPI_MODE_RDONLY | MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    EXPECT(ask(MPI_File_get_position, file) == 4L * size &&
           ask(MPI_File_get_position_shared, file) == 4L * size);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    EXPECT_ERROR(MPI_File_write(file, &value, 1, MPI_INT, IGNORE), MPI_ERR_READ_ONLY);
    MPI_File_close(&file);
    EXPECT(access("a:b.dat", F_OK) != 0);
}

TEST(sizes_and_positions_pass_4_gb)
{
    const MPI_Offset far = 5LL << 30;
    MPI_File file = open_scratch(MPI_INT, "native");
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_INT, 0, 8, &every_other);
    MPI_Type_commit(&every_other);
    MPI_File_set_view(file, 4, MPI_INT, every_other, "native", MPI_INFO_NULL);
    int values[3] = {rank, -rank, 99};
    MPI_Offset place = 0;
    MPI_Status status;
    MPI_File_write_at_all(file, far + 2L * rank, values, 2, MPI_INT, IGNORE);
    MPI_File_get_byte_offset(file, far, &place);
    EXPECT(place == 4 + 8 * far && ask(MPI_File_get_size, file) == 8 * (far + 2L * size));
    MPI_File_seek(file, -2, MPI_SEEK_END);
    MPI_File_read_all(file, values, 3, MPI_INT, &status);
    EXPECT(count_of(&status, MPI_INT) == 2 && values[0] == size - 1 && values[1] == 1 - size &&
           values[2] == 99);
    EXPECT_EQUAL(ask(MPI_File_get_position, file), far + 2L * size);
    MPI_File_set_size(file, 10);
    MPI_File_preallocate(file, 5);
    EXPECT_EQUAL(ask(MPI_File_get_size, file), 10);
    MPI_File_preallocate(file, 5000);
    EXPECT_EQUAL(ask(MPI_File_get_size, file), 5000);
    MPI_Type_free(&every_other);
    MPI_File_close(&file);
}

#ifndef __SANITIZE_THREAD__ // which would keep a record of every byte
TEST(one_call_writes_more_than_a_system_call_takes)
{
    const MPI_Count bytes = 5LL << 30;
    void *untouched =
        mmap(NULL, (size_t)bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    MPI_File file = open_file("/dev/null", MPI_MODE_WRONLY);
    MPI_Status status;
    MPI_Count written = 0;
    MPI_File_write_at_all_c(file, rank * bytes, untouched, bytes, MPI_BYTE, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &written);
    EXPECT_EQUAL(written, bytes);
    MPI_File_close(&file);
    munmap(untouched, (size_t)bytes);
}
#endif

static int count_entries(const char *name)
{
    int count = 0;
    DIR *folder = opendir(name);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

TEST(the_shared_pointer_gives_each_record_to_one_rank_and_needs_no_other_file)
{
    enum { EACH = 50 };
    int entries = count_entries("."), seen[4 * EACH] = {0}, record = 0;
    MPI_File file = open_file("log.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL);
    if (rank == 0)
        await_size("log.dat", 4L * EACH * (size - 1));
    for (int i = 0; i < EACH; i++)
        MPI_File_write_shared(file, &(int){rank * EACH + i}, 1, MPI_INT, IGNORE);
    EXPECT_EQUAL(count_entries("."), entries + 1);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_ordered(file, &(int){-1}, 1, MPI_INT, IGNORE);
    MPI_File_close(&file);

    file = open_file("log.dat", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    EXPECT_EQUAL(ask(MPI_File_get_size, file), 4 * size * (EACH + 1));
    while (MPI_File_read_shared(file, &record, 1, MPI_INT, IGNORE) == MPI_SUCCESS && record >= 0)
        seen[record]++;
    MPI_Allreduce(MPI_IN_PLACE, seen, size * EACH, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < size * EACH; i++)
        EXPECT_EQUAL(seen[i], 1);
    MPI_File_close(&file);
}

TEST(ordered_and_shared_calls_follow_one_pointer_for_each_opening)
{
    MPI_File file = open_scratch(MPI_INT, "native"), again = open_file("scratch.dat", MPI_MODE_RDONLY);
    int values[4] = {rank, rank, rank, rank}, total = size * (size + 1) / 2;
    if (rank == size - 1)
        MPI_File_write_shared(file, values, 3, MPI_INT, IGNORE);
    MPI_File_write_ordered_begin(file, values, rank + 1, MPI_INT);
    MPI_File_write_ordered_end(file, values, IGNORE);
    EXPECT(ask(MPI_File_get_position_shared, file) == 3 + total &&
           ask(MPI_File_get_position_shared, again) == 0);
    MPI_File_seek_shared(file, -total - 2, MPI_SEEK_CUR);
    EXPECT_EQUAL(ask(MPI_File_get_position_shared, file), 1);
    MPI_File_seek_shared(file, -total, MPI_SEEK_END);
    memset(values, -1, sizeof values);
    MPI_File_read_ordered(file, values, rank + 1, MPI_INT, IGNORE);
    EXPECT(values[0] == rank && values[rank] == rank);
    MPI_File_close(&again);
    MPI_File_close(&file);
}

// Interleaves the ranks' ints.
static void set_striped_view(MPI_File file, int first, int stride, const char *representation)
{
    MPI_Datatype stripe;
    MPI_Type_create_subarray(1, &stride, &(int){1}, &first, MPI_ORDER_C, MPI_INT, &stripe);
    MPI_Type_commit(&stripe);
    MPI_File_set_view(file, 0, MPI_INT, stripe, representation, MPI_INFO_NULL);
    MPI_Type_free(&stripe);
}

TEST(atomic_mode_never_shows_a_mixture_of_two_writes)
{
    enum { COUNT = 200 };
    int values[COUNT];
    MPI_File file = open_scratch(MPI_INT, "native");
    set_striped_view(file, 0, 2, "native");
    MPI_File_set_atomicity(file, 1);
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = round * size + rank;
        MPI_File_write_at(file, 0, values, COUNT, MPI_INT, IGNORE);
        MPI_File_read_at(file, 0, values, COUNT, MPI_INT, IGNORE);
        EXPECT(memcmp(values, values + 1, sizeof values - sizeof *values) == 0);
    }
    MPI_File_close(&file);
}

TEST(nonblocking_collectives_start_alone_and_finish_while_the_program_computes)
{
    enum { COUNT = 20000 };
    static int values[COUNT];
    MPI_File file = open_scratch(MPI_INT, "native");
    MPI_Request requests[2];
    set_striped_view(file, rank, size, "native");
    for (int i = 0; i < COUNT; i++)
        values[i] = i * size + rank;
    if (rank % 2)
        MPI_Barrier(WORLD);
    MPI_File_iwrite_all(file, values, COUNT / 2, MPI_INT, &requests[0]);
    MPI_File_iwrite_all(file, values + COUNT / 2, COUNT / 2, MPI_INT, &requests[1]);
    if (rank % 2 == 0)
        MPI_Barrier(WORLD);
    await_size("scratch.dat", 4L * COUNT * size);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    set_striped_view(file, 0, 1, "native");
    MPI_File_read_at(file, (MPI_Offset)rank * COUNT, values, COUNT, MPI_INT, IGNORE);
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(values[i], rank * COUNT + i);
    MPI_File_close(&file);
}

// Odd ranks wait for the two files in the other order, and rank 0 waits only after the others have finished.
TEST(short_nonblocking_collectives_finish_whatever_a_rank_waits_for)
{
    MPI_File files[] = {open_scratch(MPI_BYTE, "native"),
                        open_file("other.dat", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE)};
    for (int round = 0; round < 6; round++) {
        int values[] = {10 * round + rank, -rank}, found = -1;
        MPI_Offset place = rank * (MPI_Offset)sizeof(int);
        MPI_Request requests[2];
        for (int i = 0; i < 2; i++)
            MPI_File_iwrite_at_all(files[i], place, &values[i], 1, MPI_INT, &requests[i]);
        bool waits_last = rank == 0 && round % 2;
        if (waits_last)
            MPI_Barrier(WORLD);
        MPI_Wait(&requests[rank % 2], IGNORE);
        MPI_Wait(&requests[1 - rank % 2], IGNORE);
        if (!waits_last)
            MPI_Barrier(WORLD);
        MPI_File_iread_at_all(files[round % 2], place, &found, 1, MPI_INT, &requests[0]);
        MPI_Wait(&requests[0], IGNORE);
        EXPECT_EQUAL(found, values[round % 2]);
    }
    MPI_File_close(&files[0]);
    MPI_File_close(&files[1]);
}

static int view_pairs_at(MPI_File file, int first, int second)
{
    MPI_Datatype pairs;
    MPI_Type_create_indexed_block(2, 2, (int[]){first, second}, MPI_CHAR, &pairs);
    MPI_Type_commit(&pairs);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    int error = MPI_File_set_view(file, 0, MPI_CHAR, pairs, "native", MPI_INFO_NULL);
    MPI_Type_free(&pairs);
    return error;
}

TEST(a_view_may_overlap_only_for_reading_and_never_goes_backwards)
{
    MPI_File file = open_scratch(MPI_CHAR, "native"), reader = open_file("scratch.dat", MPI_MODE_RDONLY);
    char text[9] = "";
    MPI_File_write_at_all(file, 0, "abcdef", 6, MPI_CHAR, IGNORE);
    EXPECT_ERROR(view_pairs_at(file, 0, 1), MPI_ERR_IO);
    EXPECT_ERROR(view_pairs_at(reader, 2, 0), MPI_ERR_IO);
    EXPECT_ERROR(view_pairs_at(reader, 0, 1), MPI_SUCCESS);
    MPI_File_read_all(reader, text, 8, MPI_CHAR, IGNORE);
    EXPECT(strcmp(text, "abbcdeef") == 0);
    MPI_File_close(&reader);
    MPI_File_close(&file);
}

TEST(external32_scales_a_view_to_the_sizes_in_the_file)
{
    MPI_File file = open_scratch(MPI_LONG, "external32");
    MPI_Datatype spaced;
    MPI_Aint extent = 0;
    MPI_Status status;
    unsigned char bytes[12];
    MPI_Type_vector(2, 1, 2, MPI_LONG, &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 12L * rank, MPI_LONG, spaced, "external32", MPI_INFO_NULL);
    MPI_File_get_type_extent(file, spaced, &extent);
    MPI_File_write_all(file, (long[]){258, -1}, 2, MPI_LONG, &status);
    EXPECT(extent == 12 && count_of(&status, MPI_LONG) == 2);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read_ordered(file, bytes, 12, MPI_BYTE, IGNORE);
    EXPECT(memcmp(bytes, "\0\0\1\2\0\0\0\0\xff\xff\xff\xff", 12) == 0);
    MPI_Type_free(&spaced);
    MPI_File_close(&file);
}

static int narrow_to_floats(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                            void *state)
{
    for (int i = 0; i < count; i++)
        ((float *)stored)[i] = (float)((double *)memory)[position + i];
    return type == MPI_DOUBLE && !state ? MPI_SUCCESS : MPI_ERR_OTHER;
}

static int widen_to_doubles(void *memory, MPI_Datatype type, int count, void *stored, MPI_Offset position,
                            void *state)
{
    for (int i = 0; i < count; i++)
        ((double *)memory)[position + i] = ((float *)stored)[i];
    return type == MPI_DOUBLE && !state ? MPI_SUCCESS : MPI_ERR_OTHER;
}

static int extent_of_float(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    *extent = sizeof(float);
    return type == MPI_DOUBLE && !state ? MPI_SUCCESS : MPI_ERR_OTHER;
}

TEST(a_registered_representation_converts_in_chunks)
{
    int count = rank == 0 ? 1100000 : 0;
    double *values = calloc((size_t)count + 1, sizeof *values);
    MPI_Register_datarep("floats", widen_to_doubles, narrow_to_floats, extent_of_float, NULL);
    EXPECT_ERROR(MPI_Register_datarep("floats", widen_to_doubles, narrow_to_floats, extent_of_float, NULL),
                 MPI_ERR_DUP_DATAREP);
    MPI_File file = open_scratch(MPI_DOUBLE, "floats");
    MPI_Request request;
    MPI_Status status;
    for (int i = 0; i < count; i++)
        values[i] = i;
    MPI_File_iwrite_at_all(file, 0, values, count, MPI_DOUBLE, &request);
    MPI_Wait(&request, IGNORE);
    EXPECT_EQUAL(ask(MPI_File_get_size, file), 4400000);
    MPI_File_read_at_all(file, 1, values, count, MPI_DOUBLE, &status);
    EXPECT_EQUAL(count_of(&status, MPI_DOUBLE), count ? count - 1 : 0);
    for (int i = 0; i < count - 1; i++)
        EXPECT_EQUAL(values[i], i + 1);
    MPI_File_close(&file);
    free(values);
}

TEST(hints_in_use_are_reported_and_malformed_ones_ignored)
{
    MPI_File file = open_scratch(MPI_BYTE, "native");
    MPI_Info info = info_with("collective_buffering", "false");
    const char *const hints[][3] = {{"cb_nodes", "1", "1"},
                                    {"collective_buffering", "false", "false"},
                                    {"striping_unit", "1000", "1000"},
                                    {"cb_buffer_size", "2500", "2500"},
                                    {"romio_cb_write", " Enable", "enable"},
                                    {"romio_cb_read", "perhaps", "disable"}};
    for (int i = 0; i < 6; i++)
        MPI_Info_set(info, hints[i][0], hints[i][1]);
    MPI_File_set_info(file, info);
    MPI_Info_free(&info);
    MPI_File_get_info(file, &info);
    for (int i = 0; i < 6; i++)
        expect_hint(info, hints[i][0], hints[i][2]);
    MPI_Info_free(&info);
    MPI_File_close(&file);
}
