// What trial.py runs: a halo exchange, an allreduce, a window and a file, each checked, and then a deadlock.
#include "job.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>

enum { PIECES = 16 };

static int rank, size;

static void finish_step(const char *step, bool is_right)
{
    if (!is_right) {
        fprintf(stderr, "rank %d has a wrong result of %s\n", rank, step);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        printf("%s\n", step);
}

static bool exchange_halos(void)
{
    int got[NEIGHBOURS];
    MPI_Request requests[2 * NEIGHBOURS];
    for (int i = 0; i < NEIGHBOURS; i++) {
        MPI_Irecv(&got[i], 1, MPI_INT, neighbour_of(rank, size, i), NEIGHBOURS - 1 - i, MPI_COMM_WORLD,
                  &requests[i]);
        MPI_Isend(&rank, 1, MPI_INT, neighbour_of(rank, size, i), i, MPI_COMM_WORLD,
                  &requests[NEIGHBOURS + i]);
    }
    MPI_Waitall(2 * NEIGHBOURS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < NEIGHBOURS; i++)
        if (got[i] != neighbour_of(rank, size, i))
            return false;
    return true;
}

static bool add_up(void)
{
    long long own = rank, sum = 0;
    MPI_Allreduce(&own, &sum, 1, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    return sum == (long long)size * (size - 1) / 2;
}

static bool put_in_a_window(void)
{
    int *memory;
    MPI_Win window;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, neighbour_of(rank, size, 0), 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    bool is_right = *memory == neighbour_of(rank, size, NEIGHBOURS - 1);
    MPI_Win_free(&window);
    return is_right;
}

static bool write_interleaved(const char *path)
{
    MPI_File file;
    MPI_Datatype own;
    int pieces[PIECES];
    for (int i = 0; i < PIECES; i++)
        pieces[i] = i * size + rank;
    MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &own);
    MPI_Type_commit(&own);
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, own, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, pieces, PIECES, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read_at(file, rank * (MPI_Offset)PIECES, pieces, PIECES, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Type_free(&own);
    for (int i = 0; i < PIECES; i++)
        if (pieces[i] != rank * PIECES + i)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    finish_step("start", argc == 2);
    finish_step("halo exchange", exchange_halos());
    finish_step("allreduce", add_up());
    finish_step("window", put_in_a_window());
    finish_step("file", write_interleaved(argv[1]));
    MPI_Recv(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return 0;
}
