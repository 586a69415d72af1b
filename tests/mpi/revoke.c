// ranks: 1 2 7
// Revocation, which needs no failure and no setting.
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "check.h"

enum { LONG = 100000 };
static int out[LONG], in[LONG];

static MPI_Comm new_comm(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

TEST(it_ends_what_is_pending_and_refuses_what_comes)
{
    MPI_Comm comm = new_comm();
    MPI_Request requests[4];
    MPI_Irecv(in, 1, MPI_INT, PREVIOUS, 1, comm, &requests[0]);
    MPI_Irecv(in + 1, 1, MPI_INT, MPI_ANY_SOURCE, 2, comm, &requests[1]);
    MPI_Isend(out, LONG, MPI_INT, NEXT, 3, comm, &requests[2]);
    MPI_Issend(out, 1, MPI_INT, NEXT, 4, comm, &requests[3]);
    MPI_Barrier(WORLD);
    if (rank == size - 1)
        MPIX_Comm_revoke(comm);
    for (int i = 0; i < 4; i++)
        EXPECT_ERROR(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    int is_revoked = 0;
    MPIX_Comm_is_revoked(comm, &is_revoked);
    EXPECT(is_revoked);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, NEXT, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Recv(in, 1, MPI_INT, PREVIOUS, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPI_Ibarrier(comm, &requests[0]), MPI_SUCCESS);
    EXPECT_ERROR(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Comm_free(&comm);
}

TEST(it_ends_a_collective_and_a_shrunken_communicator_works)
{
    MPI_Comm comm = new_comm(), fresh;
    int sum = 0;
    for (int i = 0; i < 10; i++)
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    if (rank == 0)
        MPIX_Comm_revoke(comm);
    EXPECT_ERROR(MPI_Allreduce(out, in, LONG, MPI_INT, MPI_SUM, comm), MPIX_ERR_REVOKED);
    EXPECT_ERROR(MPIX_Comm_shrink(comm, &fresh), MPI_SUCCESS);
    MPI_Comm_free(&comm);
    for (int i = 0; i < 10; i++)
        EXPECT_ERROR(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, fresh), MPI_SUCCESS);
    EXPECT_EQUAL(sum, size * (size - 1) / 2);
    MPI_Comm_free(&fresh);
}

TEST(it_ends_a_constructor)
{
    MPI_Comm comm = new_comm();
    MPI_Win window;
    if (rank == 0)
        MPIX_Comm_revoke(comm);
    else
        EXPECT_ERROR(MPI_Win_create(in, sizeof in, 1, MPI_INFO_NULL, comm, &window), MPIX_ERR_REVOKED);
    MPI_Comm_free(&comm);
}

TEST(it_gets_past_ranks_that_have_freed_the_communicator)
{
    MPI_Comm comm = new_comm();
    if (rank > 0 && rank < size - 1)
        MPI_Comm_free(&comm);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPIX_Comm_revoke(comm);
    if (comm == MPI_COMM_NULL)
        return;
    EXPECT_ERROR(MPI_Recv(in, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Comm_free(&comm);
}
