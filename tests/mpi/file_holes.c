// ranks: 2 4
// A sieved write puts back the holes that it read. No write that others make to them may be lost by that.
#include "check.h"

enum { ROWS = 3000, ROUNDS = 12 };

static const char path[] = "holes.dat";

// The file is a table with a column for each rank. Even ranks write theirs through a view, and odd ones int
// by int.
static void write_column(MPI_File file, int round)
{
    static int values[ROWS];
    for (int row = 0; row < ROWS; row++)
        values[row] = round * ROWS * size + row * size + rank;
    for (int again = 0; rank % 2 == 0 && again < 30; again++)
        MPI_File_write_at(file, 0, values, ROWS, MPI_INT, MPI_STATUS_IGNORE);
    for (int row = 0; rank % 2 == 1 && row < ROWS; row++)
        MPI_File_write_at(file, (MPI_Offset)row * size, &values[row], 1, MPI_INT, MPI_STATUS_IGNORE);
}

static void expect_table(int round)
{
    FILE *file = fopen(path, "rb");
    for (int i = 0, value = -1; i < ROWS * size; i++) {
        EXPECT_EQUAL(fread(&value, sizeof value, 1, file), 1);
        EXPECT_EQUAL(value, round * ROWS * size + i);
    }
    fclose(file);
}

static void write_tables(MPI_Comm comm)
{
    MPI_Datatype column;
    MPI_Info scratch;
    MPI_Type_create_resized(MPI_INT, 0, 4L * size, &column);
    MPI_Type_commit(&column);
    MPI_Info_create(&scratch);
    MPI_Info_set(scratch, "dunlin_sync_on_close", "false");
    for (int round = 0; round < ROUNDS; round++) {
        MPI_File file;
        EXPECT_EQUAL(MPI_File_open(comm, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, scratch, &file),
                     MPI_SUCCESS);
        MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
        if (round % 2) // to go from a view that sieves to one that does not
            MPI_File_set_view(file, 0, MPI_INT, column, "native", MPI_INFO_NULL);
        MPI_File_set_view(file, 4L * rank, MPI_INT, rank % 2 ? MPI_INT : column, "native", MPI_INFO_NULL);
        write_column(file, round);
        MPI_File_close(&file);
        MPI_Barrier(WORLD);
        if (rank == 0)
            expect_table(round);
        MPI_Barrier(WORLD);
    }
    if (rank == 0)
        MPI_File_delete(path, MPI_INFO_NULL);
    MPI_Info_free(&scratch);
    MPI_Type_free(&column);
}

TEST(sieving_loses_no_write_of_another_rank)
{
    write_tables(WORLD);
}

TEST(sieving_loses_no_write_of_another_opening)
{
    write_tables(MPI_COMM_SELF);
}
