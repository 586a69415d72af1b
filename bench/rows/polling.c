// What it costs to look and find nothing.
#include "row.h"

enum { UNUSED_TAG = 30000, PENDING = 200 };

static void probe(int unused, int times)
{
    (void)unused;
    while (times--) {
        int found = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, UNUSED_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        require(!found);
    }
}
ROW("empty-probe", probe, 0, 1)

static void test(int count, int times)
{
    MPI_Request requests[PENDING];
    for (int i = 0; i < count; i++)
        MPI_Irecv(incoming + i, 1, MPI_DOUBLE, partner(), UNUSED_TAG + i, MPI_COMM_WORLD, &requests[i]);
    while (times--) {
        int index = 0, done = 0;
        MPI_Testany(count, requests, &index, &done, MPI_STATUS_IGNORE);
        require(!done);
    }
    for (int i = 0; i < count; i++) {
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
}
ROW("empty-test-of-200", test, PENDING, 1)
