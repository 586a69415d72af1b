// Checks which system calls reach the disk, by the counters of libdisk.c.
#include "comm/scenarios.h"
#include "hints.h"

#include <dlfcn.h>
#include <stdatomic.h>

enum { COUNT = 20000 };

static int take_count(const char *name)
{
    return atomic_exchange((atomic_int *)dlsym(RTLD_DEFAULT, name), 0);
}

// Each rank has one int of every `size` + 1, so even a collective write has holes.
static void write_strided(void)
{
    static int values[COUNT], back[COUNT];
    MPI_File file;
    MPI_Datatype strided;
    MPI_Request request = MPI_REQUEST_NULL;
    start();
    MPI_Type_create_resized(MPI_INT, 0, 4L * (size + 1), &strided);
    MPI_Type_commit(&strided);
    for (int form = 0; form < 4; form++) {
        for (int i = 0; i < COUNT; i++)
            values[i] = (i * 4 + form) * size + rank;
        MPI_File_open(WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
        MPI_File_set_view(file, 4L * rank, MPI_INT, strided, "native", MPI_INFO_NULL);
        if (form < 2)
            (form ? MPI_File_write_all : MPI_File_write)(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        else
            (form % 2 ? MPI_File_iwrite_all : MPI_File_iwrite)(file, values, COUNT, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
        int calls = take_count("pwrite_calls");
        MPI_Allreduce(MPI_IN_PLACE, &calls, 1, MPI_INT, MPI_SUM, WORLD);
        EXPECT(getenv("LOCKS") ? calls >= COUNT : calls <= size);

        MPI_File_open(WORLD, "out.dat", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
        MPI_File_set_view(file, 4L * rank, MPI_INT, strided, "native", MPI_INFO_NULL);
        MPI_File_read(file, back, COUNT, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
        EXPECT(memcmp(values, back, sizeof back) == 0);
    }
    MPI_Type_free(&strided);
}

static int syncs_on_close(const char *hint, int mode, int count)
{
    MPI_File file;
    MPI_Info info = info_with("dunlin_sync_on_close", hint);
    MPI_File_open(WORLD, "out.dat", mode | MPI_MODE_RDWR, info, &file);
    MPI_Info_free(&info);
    MPI_File_write_at(file, rank, "x", count, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return take_count("fsync_calls");
}

static void close_files(void)
{
    start();
    EXPECT_EQUAL(syncs_on_close("malformed", MPI_MODE_CREATE, 1), 1);
    EXPECT_EQUAL(syncs_on_close("true", 0, 0), 0);
    EXPECT_EQUAL(syncs_on_close("false", 0, 1), 0);
    EXPECT_EQUAL(syncs_on_close("true", MPI_MODE_DELETE_ON_CLOSE, 1), 0);
}

int main(int argc, char **argv)
{
    (void)argc;
    return play((struct scenario[]){SCENARIO(write_strided), SCENARIO(close_files), {0}}, argv);
}
