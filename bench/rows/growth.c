// What one item costs among few and among ten times as many. It should be about the same.
#include "row.h"

#include <stdlib.h>

static void send_in_reverse(int count)
{
    for (int tag = count; tag-- > 0;)
        MPI_Send(outgoing, 8, MPI_BYTE, partner(), tag, MPI_COMM_WORLD);
}

static void requests(int count, int times)
{
    MPI_Request *posted = calloc((size_t)count, sizeof(MPI_Request));
    MPI_Status *statuses = calloc((size_t)count, sizeof *statuses);
    while (times--) {
        for (int tag = 0; tag < count && !leads(); tag++)
            MPI_Irecv(incoming + tag, 8, MPI_BYTE, partner(), tag, MPI_COMM_WORLD, &posted[tag]);
        MPI_Barrier(MPI_COMM_WORLD);
        if (leads())
            send_in_reverse(count);
        else
            MPI_Waitall(count, posted, statuses);
    }
    free(posted);
    free(statuses);
}
ROW("many-requests-3K", requests, 3000, 3000)
ROW("many-requests-30K", requests, 30000, 30000)

static void unexpected(int count, int times)
{
    while (times--) {
        if (leads())
            send_in_reverse(count);
        for (int tag = 0; tag < count && !leads(); tag++)
            MPI_Recv(incoming, 8, MPI_BYTE, partner(), tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}
ROW("many-unexpected-3K", unexpected, 3000, 3000)
ROW("many-unexpected-30K", unexpected, 30000, 30000)

static void communicators(int count, int times)
{
    MPI_Comm *made = calloc((size_t)count, sizeof(MPI_Comm));
    while (times--) {
        for (int i = 0; i < count; i++) {
            MPI_Comm_dup(MPI_COMM_WORLD, &made[i]);
            MPI_Barrier(made[i]);
        }
        for (int i = 0; i < count; i++)
            MPI_Comm_free(&made[i]);
    }
    free(made);
}
ROW("many-communicators-1K", communicators, 1000, 1000)
ROW("many-communicators-10K", communicators, 10000, 10000)

// Builds an irregular datatype, and sends one of it.
static void blocks(int count, int times)
{
    int *lengths = calloc((size_t)count, sizeof(int)), *starts = calloc((size_t)count, sizeof(int));
    for (int i = 0; i < count; i++) {
        lengths[i] = 1 + i * 7 % 5;
        starts[i] = 8 * i + i % 3;
    }
    while (times--) {
        MPI_Datatype type;
        MPI_Type_indexed(count, lengths, starts, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Sendrecv(outgoing, 1, type, partner(), 0, incoming, 1, type, partner(), 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Type_free(&type);
    }
    free(lengths);
    free(starts);
}
ROW("many-blocks-10K", blocks, 10000, 10000)
ROW("many-blocks-100K", blocks, 100000, 100000)
