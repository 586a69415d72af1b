// ranks: 3
// Calls that the standard lets return early, but that wait for every rank in both Open MPI and MPICH.
#include "check.h"

#include <fcntl.h>
#include <unistd.h>

// The late rank pauses and then leaves a file, which every rank must see after the call. The pause only
// makes a failure likely.
static void arrive(int late, int line, char name[32])
{
    snprintf(name, 32, "arrived-%d-%d", line, late);
    if (rank == late) {
        usleep(10000);
        close(open(name, O_CREAT | O_WRONLY, 0600));
    }
}

#define EXPECT_TO_WAIT(call, afterwards)                                                                     \
    for (int late = 0; late < size; late += size - 1) {                                                      \
        char name[32];                                                                                       \
        arrive(late, __LINE__, name);                                                                        \
        call;                                                                                                \
        EXPECT(access(name, F_OK) == 0);                                                                     \
        afterwards;                                                                                          \
    }

static MPI_Comm made;

static void free_made(void)
{
    if (made != MPI_COMM_NULL)
        MPI_Comm_free(&made);
}

static void idup_and_wait(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Comm_idup(comm, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

TEST(intracommunicator_constructors)
{
    MPI_Group all;
    MPI_Comm_group(WORLD, &all);
    EXPECT_TO_WAIT(MPI_Comm_dup(WORLD, &made), free_made());
    EXPECT_TO_WAIT(idup_and_wait(WORLD), free_made());
    EXPECT_TO_WAIT(MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &made), free_made());
    EXPECT_TO_WAIT(MPI_Comm_create_group(WORLD, all, 0, &made), free_made());
    EXPECT_TO_WAIT(MPI_Comm_create_from_group(all, "tag", MPI_INFO_NULL, MPI_ERRORS_ABORT, &made),
                   free_made());
    EXPECT_TO_WAIT(MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &made), free_made());
    MPI_Group_free(&all);
}

TEST(topology_constructors)
{
    int zero[] = {0}, one[] = {1};
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, zero, 0, &line);
    EXPECT_TO_WAIT(MPI_Cart_create(WORLD, 1, one, zero, 0, &made), free_made());
    EXPECT_TO_WAIT(MPI_Cart_sub(line, zero, &made), free_made());
    EXPECT_TO_WAIT(MPI_Graph_create(WORLD, 1, zero, zero, 0, &made), free_made());
    EXPECT_TO_WAIT(MPI_Dist_graph_create(WORLD, 0, zero, zero, zero, zero, MPI_INFO_NULL, 0, &made),
                   free_made());
    EXPECT_TO_WAIT(
        MPI_Dist_graph_create_adjacent(WORLD, 0, zero, zero, 0, zero, zero, MPI_INFO_NULL, 0, &made),
        free_made());
    MPI_Comm_free(&line);
}

TEST(intercommunicator_constructors)
{
    MPI_Comm side, inter;
    MPI_Comm_split(WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &inter);
    EXPECT_TO_WAIT(MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &made), free_made());
    EXPECT_TO_WAIT(MPI_Comm_dup(inter, &made), free_made());
    EXPECT_TO_WAIT(idup_and_wait(inter), free_made());
    EXPECT_TO_WAIT(MPI_Comm_split(inter, 0, 0, &made), free_made());
    EXPECT_TO_WAIT(MPI_Intercomm_merge(inter, 0, &made), free_made());
    MPI_Comm_free(&inter);
    MPI_Comm_free(&side);
}

TEST(window_calls)
{
    MPI_Win window;
    void *base;
    EXPECT_TO_WAIT(MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, WORLD, &window), MPI_Win_free(&window));
    EXPECT_TO_WAIT(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window), MPI_Win_free(&window));
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window);
    EXPECT_TO_WAIT(MPI_Win_fence(MPI_MODE_NOPRECEDE, window), );
    EXPECT_TO_WAIT(MPI_Win_fence(MPI_MODE_NOSUCCEED, window), );
    EXPECT_TO_WAIT(MPI_Win_free(&window), MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window));
    MPI_Win_free(&window);
}

static MPI_File file;

static void open_file(void)
{
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
}

TEST(file_calls)
{
    char byte = 0;
    EXPECT_TO_WAIT(open_file(), MPI_File_close(&file));
    open_file();
    EXPECT_TO_WAIT(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL), );
    EXPECT_TO_WAIT(MPI_File_set_size(file, 8), );
    EXPECT_TO_WAIT(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), );
    EXPECT_TO_WAIT(MPI_File_write_at_all(file, rank, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE), );
    EXPECT_TO_WAIT(MPI_File_read_at_all(file, 0, &byte, 0, MPI_BYTE, MPI_STATUS_IGNORE), );
    EXPECT_TO_WAIT(MPI_File_write_ordered(file, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE), );
    EXPECT_TO_WAIT(MPI_File_close(&file), open_file());
    MPI_File_close(&file);
}
