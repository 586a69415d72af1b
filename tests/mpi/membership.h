// Checks that a communicator holds whom it should, by sending through it.
#pragma once

#include "check.h"

// The members' ranks in MPI_COMM_WORLD are first, first + step and so on; for an intercommunicator, those
// of the other side. Frees the communicator.
static inline void expect_peers(MPI_Comm comm, int first, int step, int count)
{
    int inter = 0, peers = -1, heard[64];
    MPI_Comm_test_inter(comm, &inter);
    (inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);
    EXPECT_EQUAL(peers, count);
    MPI_Allgather(&rank, 1, MPI_INT, heard, 1, MPI_INT, comm);
    for (int i = 0; i < count; i++)
        EXPECT_EQUAL(heard[i], first + i * step);
    MPI_Comm_free(&comm);
}

// The ranks of MPI_COMM_WORLD that have this parity.
static inline int count_of_parity(int parity)
{
    return (size + 1 - parity) / 2;
}

static inline MPI_Group group_of_parity(int parity)
{
    MPI_Group world, group;
    int range[1][3] = {{parity, size - 1, 2}};
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, parity < size, range, &group);
    MPI_Group_free(&world);
    return group;
}
