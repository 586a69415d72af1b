// Meets the trouble that its argument names in the current folder, and prints each rank's error.
#include "comm/scenarios.h"

#include <signal.h>
#include <sys/resource.h>

enum { COUNT = 1 << 18 };

static void report(const char *call, int error, int wanted)
{
    char message[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, message, &(int){0});
    printf("%s on %d: %s\n", call, rank, message);
    EXPECT_ERROR(error, wanted);
}

static void write_too_much(int wanted)
{
    static int values[COUNT];
    MPI_File file;
    MPI_Datatype stripe;
    MPI_Request request;
    MPI_Info hints;
    // Each aggregator then has windows left to serve after its first failure.
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "cb_buffer_size", "262144");
    MPI_File_open(MPI_COMM_WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, hints, &file);
    MPI_Info_free(&hints);
    // Only the last rank's data goes far enough to fail.
    int count = rank == size - 1 ? COUNT : 0;
    report("write_at_all", MPI_File_write_at_all(file, 0, values, count, MPI_INT, MPI_STATUS_IGNORE), wanted);

    MPI_Type_create_subarray(1, &size, &(int){1}, &rank, MPI_ORDER_C, MPI_INT, &stripe);
    MPI_Type_commit(&stripe);
    MPI_File_set_view(file, 0, MPI_INT, stripe, "native", MPI_INFO_NULL);
    MPI_Type_free(&stripe);
    report("write_all", MPI_File_write_all(file, values, COUNT, MPI_INT, MPI_STATUS_IGNORE), wanted);
    MPI_File_iwrite_at_all(file, 0, values, COUNT, MPI_INT, &request);
    report("iwrite_at_all", MPI_Wait(&request, MPI_STATUS_IGNORE), wanted);
    MPI_File_iwrite_at(file, 0, values, COUNT, MPI_INT, &request);
    report("iwrite_at", MPI_Wait(&request, MPI_STATUS_IGNORE), wanted);
    report("preallocate", MPI_File_preallocate(file, 4L * COUNT), wanted);
    EXPECT_EQUAL(MPI_File_close(&file), MPI_SUCCESS);
}

static void full_disk(void)
{
    start();
    write_too_much(MPI_ERR_NO_SPACE);
}

static void limited_size(void)
{
    start();
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){10000, 10000});
    write_too_much(MPI_ERR_IO);
}

// A short write is over before its request is freed, and a long one after.
static void free_failing_writes(void)
{
    static int values[COUNT];
    MPI_File file;
    MPI_Request request;
    start();
    MPI_File_open(MPI_COMM_WORLD, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    for (int count = 1; count <= COUNT; count += COUNT - 1) {
        if (rank == size - 1) {
            MPI_File_iwrite_at(file, 0, values, count, MPI_INT, &request);
            MPI_Request_free(&request);
        }
        report("afterwards", count == 1 ? MPI_File_sync(file) : MPI_File_close(&file), MPI_ERR_NO_SPACE);
        EXPECT(count > 1 || MPI_File_sync(file) == MPI_SUCCESS);
    }
}

// For the NFS client of libnfs.c.
static void write_past_a_quota(void)
{
    MPI_File file;
    MPI_Info hints;
    start();
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "romio_cb_write", "enable");
    EXPECT_EQUAL(
        MPI_File_open(MPI_COMM_WORLD, "nfs:out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, hints, &file),
        MPI_SUCCESS);
    MPI_Info_free(&hints);
    for (int atomic = 0; atomic < 2; atomic++) {
        MPI_File_set_atomicity(file, atomic);
        report("write_at", MPI_File_write_at(file, rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_QUOTA);
        report("write_at_all", MPI_File_write_at_all(file, rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE),
               MPI_ERR_QUOTA);
    }
    MPI_File_close(&file);
}

static void write_without_the_others(void)
{
    MPI_File file;
    MPI_Request request = MPI_REQUEST_NULL;
    start();
    MPI_File_open(MPI_COMM_WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (rank == 0)
        MPI_File_iwrite_all(file, &rank, 1, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void fail_to_open(int wanted)
{
    MPI_File file;
    start();
    report("open", MPI_File_open(WORLD, "out.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file),
           wanted);
}

static void denied_permission(void)
{
    fail_to_open(MPI_ERR_ACCESS);
}

static void unshared_folder(void)
{
    fail_to_open(MPI_ERR_NO_SUCH_FILE);
}

int main(int argc, char **argv)
{
    (void)argc;
    return play((struct scenario[]){SCENARIO(full_disk),
                                    SCENARIO(limited_size),
                                    SCENARIO(free_failing_writes),
                                    SCENARIO(write_past_a_quota),
                                    SCENARIO(write_without_the_others),
                                    SCENARIO(denied_permission),
                                    SCENARIO(unshared_folder),
                                    {0}},
                argv);
}
