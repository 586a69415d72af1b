// ranks: 2
// Whatever depends on a file's size sees what other ranks did to it. This is hardest on NFS, whose clients
// cache sizes: run it there from two hosts.
#include "check.h"

static const char path[] = "sizes.dat";

static MPI_File open_file(int mode)
{
    MPI_File file;
    EXPECT_EQUAL(MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

// The file ends in `last`.
static void expect_end(MPI_File file, MPI_Offset wanted, char last, int first_check)
{
    for (int check = first_check; check < first_check + 3; check++) {
        MPI_Offset got = -1;
        if (check % 3 == 0) {
            MPI_File_get_size(file, &got);
        } else if (check % 3 == 1) {
            MPI_File_seek(file, 0, MPI_SEEK_END);
            MPI_File_get_position(file, &got);
        } else {
            char tail[8] = "?";
            int count = -1;
            MPI_Status status;
            MPI_File_read_at(file, wanted - 1, tail, sizeof tail, MPI_CHAR, &status);
            MPI_Get_count(&status, MPI_CHAR, &count);
            EXPECT_EQUAL(tail[0], last);
            got = wanted - 1 + count;
        }
        EXPECT_EQUAL(got, wanted);
    }
    MPI_Barrier(WORLD);
}

static void write_from(int writer, MPI_File file, MPI_Offset offset, char byte, int atomic)
{
    if (rank == writer)
        MPI_File_write_at(file, offset, &byte, 1, MPI_CHAR, MPI_STATUS_IGNORE);
    if (!atomic)
        MPI_File_sync(file);
    MPI_Barrier(WORLD);
    if (!atomic)
        MPI_File_sync(file);
}

TEST(every_rank_sees_the_end_move)
{
    for (int round = 0; round < 6; round++) {
        int atomic = round % 2, first_check = round / 2;
        MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
        MPI_File_set_atomicity(file, atomic);
        MPI_File_set_size(file, 100);
        expect_end(file, 100, 0, first_check);
        write_from(1, file, 5000, 'a', atomic);
        MPI_File_set_size(file, 100); // the size that rank 0 saw last
        expect_end(file, 100, 0, first_check);
        write_from(0, file, 200, 'b', atomic);
        expect_end(file, 201, 'b', first_check);
        write_from(1, file, 8191, 'c', atomic);
        MPI_File_preallocate(file, 8192);
        expect_end(file, 8192, 'c', first_check);
        MPI_File_preallocate(file, 9000);
        expect_end(file, 9000, 0, first_check);
        MPI_File_close(&file);
    }
}

TEST(appending_starts_at_the_end_and_reading_shares_a_pointer)
{
    for (char byte = 0; byte < 6; byte++) {
        MPI_File file = open_file(MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_APPEND);
        if (rank == byte % 2)
            (byte % 3 ? MPI_File_write : MPI_File_write_shared)(file, &byte, 1, MPI_CHAR, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
    }
    MPI_File file = open_file(MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    expect_end(file, 6, 5, 0);
    for (char wanted = 0, byte = -1; wanted < 6; wanted++) {
        if (rank == wanted % 2) {
            MPI_File_read_shared(file, &byte, 1, MPI_CHAR, MPI_STATUS_IGNORE);
            EXPECT_EQUAL(byte, wanted);
        }
        MPI_Barrier(WORLD);
    }
    MPI_File_close(&file);
}
