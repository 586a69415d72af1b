// Two ranks' collectives with counts and displacements that do not fit an int.
#include "check.h"

#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };
static const MPI_Count COUNT = (1L << 31) + 4099;
static unsigned char *bytes;

// A sample is enough to see a piece that is missing or out of place.
static MPI_Count next_sample(MPI_Count i)
{
    return i < (1L << 31) - 100000 ? i + 65521 : i + 1;
}

static void fill(int from)
{
    if (!bytes) {
        bytes = aligned_alloc(HUGE_PAGE, (size_t)(COUNT / HUGE_PAGE + 1) * HUGE_PAGE);
        EXPECT(bytes);
        madvise(bytes, (size_t)COUNT, MADV_HUGEPAGE); // page faults would take most of the time
    }
    for (MPI_Count i = 0; i < COUNT; i = next_sample(i))
        bytes[i] = (unsigned char)(i % 101 + from);
}

TEST(bcast_of_more_than_two_gigabytes)
{
    fill(rank);
    MPI_Bcast_c(bytes, COUNT, MPI_UNSIGNED_CHAR, 1, MPI_COMM_WORLD);
    for (MPI_Count i = 0; i < COUNT; i = next_sample(i))
        EXPECT_EQUAL(bytes[i], i % 101 + 1);
}

TEST(allreduce_of_more_than_two_gigabytes)
{
    MPI_Request request;
    fill(rank);
    MPI_Iallreduce_c(MPI_IN_PLACE, bytes, COUNT, MPI_UNSIGNED_CHAR, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (MPI_Count i = 0; i < COUNT; i = next_sample(i))
        EXPECT_EQUAL(bytes[i], 2 * (i % 101) + 1);
}

TEST(allgatherv_of_a_block_and_at_a_displacement_past_two_gigabytes)
{
    MPI_Count counts[] = {COUNT - 7, 7};
    MPI_Aint displacements[] = {0, COUNT - 7};
    fill(rank);
    MPI_Allgatherv_c(MPI_IN_PLACE, 0, MPI_BYTE, bytes, counts, displacements, MPI_BYTE, MPI_COMM_WORLD);
    for (MPI_Count i = 0; i < COUNT; i = next_sample(i))
        EXPECT_EQUAL(bytes[i], i % 101 + (i >= COUNT - 7));
}
