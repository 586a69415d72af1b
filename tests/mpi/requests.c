// ranks: 1 2 3
// Completing, cancelling, freeing and restarting requests of every point-to-point kind.
#include "check.h"

enum { LONG_INTS = 50000 };
static int out[LONG_INTS], in[LONG_INTS];

static int was_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int cancelled = -1;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

TEST(null_and_inactive_requests_give_an_empty_status)
{
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status status = {.MPI_SOURCE = 5, .MPI_TAG = 5};
    int index = 0, flag = 0, count = 0, indices[2];
    MPI_Recv_init(in, 1, MPI_INT, PREVIOUS, 0, WORLD, &requests[1]);
    MPI_Waitany(2, requests, &index, &status);
    EXPECT(index == MPI_UNDEFINED && status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG);
    MPI_Testany(2, requests, &index, &flag, MPI_STATUS_IGNORE);
    EXPECT(flag && index == MPI_UNDEFINED);
    MPI_Waitsome(2, requests, &count, indices, MPI_STATUSES_IGNORE);
    EXPECT_EQUAL(count, MPI_UNDEFINED);
    MPI_Request_free(&requests[1]);
    EXPECT(requests[1] == MPI_REQUEST_NULL);
}

TEST(any_and_some_report_only_what_is_complete)
{
    MPI_Request requests[4];
    MPI_Status statuses[4];
    int index = -1, flag = 1, count = -1, indices[4];
    for (int tag = 0; tag < 4; tag++)
        MPI_Irecv(&in[tag], 1, MPI_INT, PREVIOUS, tag, WORLD, &requests[tag]);
    MPI_Testsome(4, requests, &count, indices, statuses);
    EXPECT_EQUAL(count, 0);
    MPI_Barrier(WORLD);
    MPI_Ssend(out, 1, MPI_INT, NEXT, 2, WORLD);
    MPI_Waitany(4, requests, &index, statuses);
    EXPECT(index == 2 && statuses[0].MPI_TAG == 2 && requests[2] == MPI_REQUEST_NULL);
    MPI_Barrier(WORLD);
    MPI_Send(out, 1, MPI_INT, NEXT, 3, WORLD);
    MPI_Send(out, 1, MPI_INT, NEXT, 0, WORLD);
    do
        MPI_Request_get_status_some(4, requests, &count, indices, statuses);
    while (count < 2);
    MPI_Testall(4, requests, &flag, statuses);
    EXPECT(!flag && requests[0] != MPI_REQUEST_NULL);
    MPI_Waitsome(4, requests, &count, indices, statuses);
    EXPECT(count == 2 && indices[0] == 0 && indices[1] == 3 && statuses[1].MPI_TAG == 3);
    EXPECT(was_cancelled(&requests[1]));
}

TEST(error_fields_tell_which_request_failed)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int sent = 1; sent <= 2; sent++) {
        MPI_Request requests[3];
        MPI_Status statuses[3] = {{.MPI_ERROR = -7}, {.MPI_ERROR = -7}, {.MPI_ERROR = -7}};
        for (int i = 0; i < 3; i++) {
            MPI_Irecv(&in[i], 1, MPI_INT, PREVIOUS, i, comm, &requests[i]);
            MPI_Send(out, i == 1 ? sent : 1, MPI_INT, NEXT, i, comm);
        }
        EXPECT_ERROR(MPI_Waitall(3, requests, statuses), sent == 1 ? MPI_SUCCESS : MPI_ERR_IN_STATUS);
        EXPECT_EQUAL(statuses[0].MPI_ERROR, MPI_SUCCESS);
        EXPECT_EQUAL(statuses[1].MPI_ERROR, sent == 1 ? MPI_SUCCESS : MPI_ERR_TRUNCATE);
        EXPECT_EQUAL(statuses[2].MPI_ERROR, MPI_SUCCESS);
    }
    MPI_Comm_free(&comm);
}

TEST(a_cancelled_send_is_never_received)
{
    MPI_Request request;
    int found = 1;
    MPI_Isend(out, LONG_INTS, MPI_INT, NEXT, 0, WORLD, &request);
    EXPECT(was_cancelled(&request));
    MPI_Barrier(WORLD);
    MPI_Iprobe(PREVIOUS, 0, WORLD, &found, MPI_STATUS_IGNORE);
    EXPECT(!found);
}

TEST(a_freed_send_still_arrives)
{
    MPI_Request request;
    out[LONG_INTS - 1] = 40 + rank;
    MPI_Isend(out, LONG_INTS, MPI_INT, NEXT, 0, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(in, LONG_INTS, MPI_INT, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(in[LONG_INTS - 1], 40 + PREVIOUS);
}

TEST(persistent_requests_start_again_after_completing_or_being_cancelled)
{
    for (int count = 1; count <= LONG_INTS; count *= LONG_INTS / 2) {
        MPI_Request requests[2];
        MPI_Recv_init(in, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
        MPI_Ssend_init(out, count, MPI_INT, NEXT, 9, WORLD, &requests[1]);
        MPI_Start(&requests[0]);
        EXPECT(was_cancelled(&requests[0]));
        MPI_Barrier(WORLD);
        for (int round = 0; round < 3; round++) {
            out[count - 1] = 10 * round + rank;
            MPI_Startall(2, requests);
            MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
            EXPECT_EQUAL(in[count - 1], 10 * round + PREVIOUS);
        }
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        MPI_Barrier(WORLD);
    }
}

// The two pairs have one tag, and start in the opposite order to that in which they were made.
TEST(partitioned_requests_pair_up_in_the_order_made)
{
    enum { EACH = 12, HALF = 4 * EACH };
    MPI_Request sends[2], receives[2];
    for (ptrdiff_t i = 0; i < 2; i++) {
        MPI_Psend_init(out + i * HALF, 4, EACH, MPI_INT, NEXT, 0, WORLD, MPI_INFO_NULL, &sends[i]);
        MPI_Precv_init(in + i * HALF, 2, HALF / 2, MPI_INT, PREVIOUS, 0, WORLD, MPI_INFO_NULL, &receives[i]);
    }
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, receives);
        for (int i = 1; i >= 0; i--) {
            MPI_Start(&sends[i]);
            for (int k = 0; k < HALF; k++)
                out[i * HALF + k] = 1000 * round + i * HALF + k;
            MPI_Pready(3, sends[i]);
            MPI_Pready_range(0, 2, sends[i]);
        }
        for (int arrived = 0; !arrived;)
            MPI_Parrived(receives[0], 1, &arrived);
        EXPECT_EQUAL(in[HALF - 1], 1000 * round + HALF - 1);
        MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
        MPI_Waitall(2, receives, MPI_STATUSES_IGNORE);
        for (int k = 0; k < 2 * HALF; k++)
            EXPECT_EQUAL(in[k], 1000 * round + k);
    }
    for (int i = 0; i < 2; i++) {
        MPI_Request_free(&sends[i]);
        MPI_Request_free(&receives[i]);
    }
}

TEST(partitioned_requests_refuse_misuse_and_still_work)
{
    MPI_Request requests[2];
    return_errors();
    EXPECT_ERROR(MPI_Psend_init(out, 0, 1, MPI_INT, NEXT, 0, WORLD, MPI_INFO_NULL, requests), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Precv_init(in, 0, 1, MPI_INT, PREVIOUS, 0, WORLD, MPI_INFO_NULL, requests), MPI_ERR_ARG);
    MPI_Psend_init(out, 2, 1, MPI_INT, NEXT, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in, 2, 1, MPI_INT, PREVIOUS, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    EXPECT_ERROR(MPI_Pready(0, requests[0]), MPI_ERR_REQUEST);
    MPI_Startall(2, requests);
    for (int i = 0; i < 2; i++) {
        EXPECT_ERROR(MPI_Cancel(&requests[i]), MPI_ERR_REQUEST);
        EXPECT_ERROR(MPI_Request_free(&requests[i]), MPI_ERR_REQUEST);
    }
    EXPECT_ERROR(MPI_Pready_range(1, 0, requests[0]), MPI_ERR_ARG);
    MPI_Barrier(WORLD);
    out[1] = rank;
    EXPECT_ERROR(MPI_Pready_range(0, 1, requests[0]), MPI_SUCCESS);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT_EQUAL(in[1], PREVIOUS);
    for (int i = 0; i < 2; i++)
        EXPECT_ERROR(MPI_Request_free(&requests[i]), MPI_SUCCESS);
}

struct calls {
    int queries, frees, cancels;
};

static int on_query(void *state, MPI_Status *status)
{
    ((struct calls *)state)->queries++;
    status->MPI_TAG = 77;
    return MPI_Status_set_elements(status, MPI_INT, 5);
}

static int on_free(void *state)
{
    ((struct calls *)state)->frees++;
    return MPI_SUCCESS;
}

static int on_cancel(void *state, int complete)
{
    ((struct calls *)state)->cancels += !complete;
    return MPI_SUCCESS;
}

TEST(a_generalized_request_calls_back_at_the_right_times)
{
    struct calls calls = {0};
    MPI_Request request;
    MPI_Status status;
    int flag = 1, count = 0;
    MPI_Grequest_start(on_query, on_free, on_cancel, &calls, &request);
    MPI_Test(&request, &flag, &status);
    MPI_Cancel(&request);
    EXPECT(!flag && calls.cancels == 1 && calls.queries == 0);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT(status.MPI_TAG == 77 && count == 5 && calls.queries == 1 && calls.frees == 1);

    MPI_Grequest_start(on_query, on_free, on_cancel, &calls, &request);
    MPI_Request copy = request;
    MPI_Request_free(&request);
    EXPECT_EQUAL(calls.frees, 1);
    MPI_Grequest_complete(copy);
    EXPECT_EQUAL(calls.frees, 2);
}
