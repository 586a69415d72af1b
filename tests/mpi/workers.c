// ranks: 1 2 3
// Communicators on workers of their own: what crosses from one worker to another must still hold.
#include <stdlib.h>

// A machine that runs the tests may have too few cores for Dunlin to choose several.
__attribute__((constructor)) static void ask_for_workers(void)
{
    setenv("DUNLIN_WORKERS", "4", 0);
}

#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "check.h"

#include <pthread.h>
#include <unistd.h>

enum { COMMS = 5, LONG_INTS = 100000 };
static MPI_Comm comms[COMMS];
static MPI_Datatype every_other;

static void duplicate_world(void)
{
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
}

static void free_duplicates(void)
{
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
}

static void on_each_communicator_in_a_thread(void *(*body)(void *comm))
{
    pthread_t threads[COMMS];
    duplicate_world();
    for (int i = 0; i < COMMS; i++)
        EXPECT_EQUAL(pthread_create(&threads[i], NULL, body, &comms[i]), 0);
    for (int i = 0; i < COMMS; i++)
        pthread_join(threads[i], NULL);
    free_duplicates();
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    int bytes = 0;
    MPI_Type_size(*type, &bytes);
    for (int i = 0; i < *count * bytes / (int)sizeof(int); i++)
        ((int *)inout)[i] += ((int *)in)[i];
}

static void *use_shared_and_own_objects(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument, inner;
    int *out = calloc((size_t)2 * LONG_INTS, sizeof(int)), *in = out + LONG_INTS;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int round = 0; round < 30; round++) {
        int count = round % 5 ? 3 : LONG_INTS / 2, sum = 0;
        MPI_Request requests[3];
        MPI_Datatype own;
        MPI_Op op;
        MPI_Type_contiguous(count, MPI_INT, &own);
        MPI_Type_commit(&own);
        MPI_Op_create(add, 1, &op);
        out[2 * count - 2] = round + rank;
        MPI_Irecv(in, 1, own, PREVIOUS, 0, comm, &requests[0]);
        MPI_Isend(out, count, every_other, NEXT, 0, comm, &requests[1]);
        MPI_Iallreduce(&round, &sum, 1, MPI_INT, op, comm, &requests[2]);
        MPI_Type_free(&own);
        MPI_Op_free(&op);
        EXPECT_EQUAL(MPI_Waitall(3, requests, MPI_STATUSES_IGNORE), MPI_SUCCESS);
        EXPECT_EQUAL(in[count - 1], round + PREVIOUS);
        EXPECT_EQUAL(sum, round * size);
        EXPECT_ERROR(MPI_Send(out, 1, MPI_INT, size, 0, comm), MPI_ERR_RANK);
        MPI_Comm_dup(comm, &inner);
        MPI_Allreduce(MPI_IN_PLACE, in, count, MPI_INT, MPI_MAX, round % 2 ? comm : inner);
        EXPECT_EQUAL(in[count - 1], round + size - 1);
        MPI_Bsend(out, 2 * count - 1, MPI_INT, NEXT, 1, inner);
        MPI_Recv(in, LONG_INTS, MPI_INT, PREVIOUS, 1, inner, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(in[2 * count - 2], round + PREVIOUS);
        MPI_Comm_free(&inner);
    }
    free(out);
    return NULL;
}

TEST(threads_share_datatypes_and_the_attached_buffer)
{
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    on_each_communicator_in_a_thread(use_shared_and_own_objects);
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
    MPI_Type_free(&every_other);
}

// Each synchronous send needs its receiver to make progress on a communicator that it is not waiting on.
TEST(a_wait_on_one_communicator_moves_the_others)
{
    duplicate_world();
    for (int i = 0; i + 1 < COMMS; i++) {
        int first = -1, second = -1;
        MPI_Request requests[2];
        MPI_Irecv(&first, 1, MPI_INT, PREVIOUS, 0, comms[i], &requests[0]);
        MPI_Irecv(&second, 1, MPI_INT, PREVIOUS, 0, comms[i + 1], &requests[1]);
        if (rank > 0)
            MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        if (rank == 0)
            usleep(10000);
        MPI_Ssend(&rank, 1, MPI_INT, NEXT, 0, comms[i]);
        MPI_Ssend(&i, 1, MPI_INT, NEXT, 0, comms[i + 1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT_EQUAL(first, PREVIOUS);
        EXPECT_EQUAL(second, i);
    }
    free_duplicates();
}

static void *send_late_on_each(void *unused)
{
    for (int i = COMMS - 1; i >= 0; i--) {
        usleep(5000);
        MPI_Ssend(&i, 1, MPI_INT, NEXT, 0, comms[i]);
        MPI_Recv(NULL, 0, MPI_INT, NEXT, 1, WORLD, MPI_STATUS_IGNORE);
    }
    return unused;
}

TEST(a_thread_asleep_on_several_workers_hears_from_each)
{
    int values[COMMS];
    MPI_Request requests[COMMS];
    pthread_t sender;
    duplicate_world();
    for (int i = 0; i < COMMS; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, PREVIOUS, 0, comms[i], &requests[i]);
    EXPECT_EQUAL(pthread_create(&sender, NULL, send_late_on_each, NULL), 0);
    for (int i = COMMS - 1, index = -1; i >= 0; i--) {
        MPI_Waitany(COMMS, requests, &index, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(index, i);
        EXPECT_EQUAL(values[i], i);
        MPI_Send(NULL, 0, MPI_INT, PREVIOUS, 1, WORLD);
    }
    pthread_join(sender, NULL);
    free_duplicates();
}

static void *split_and_open_a_window(void *argument)
{
    MPI_Comm half;
    MPI_Win window;
    int *cell = NULL, half_size = 0;
    MPI_Comm_split(*(MPI_Comm *)argument, rank % 2, 0, &half);
    MPI_Comm_size(half, &half_size);
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, half, &cell, &window);
    *cell = 0;
    MPI_Win_fence(0, window);
    MPI_Accumulate(&(int){1}, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    EXPECT_EQUAL(*cell, rank < 2 ? half_size : 0);
    MPI_Win_free(&window);
    MPI_Comm_free(&half);
    return NULL;
}

TEST(windows_are_made_on_any_workers_communicator)
{
    on_each_communicator_in_a_thread(split_and_open_a_window);
}

// The send ends, and with it the flush, while this thread holds only the communicator's worker.
static void *free_a_flush_and_its_communicator(void *argument)
{
    int *data = calloc(LONG_INTS, sizeof(int));
    for (int round = 0; round < 10; round++) {
        MPI_Comm inner;
        MPI_Request freed, kept;
        MPI_Comm_dup(*(MPI_Comm *)argument, &inner);
        data[LONG_INTS - 1] = round;
        MPI_Comm_attach_buffer(inner, MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(data, LONG_INTS, MPI_INT, NEXT, 0, inner);
        MPI_Comm_iflush_buffer(inner, &freed);
        MPI_Comm_iflush_buffer(inner, &kept);
        MPI_Request_free(&freed);
        data[LONG_INTS - 1] = -1;
        MPI_Recv(data, LONG_INTS, MPI_INT, PREVIOUS, 0, inner, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(data[LONG_INTS - 1], round);
        MPI_Barrier(inner);
        MPI_Wait(&kept, MPI_STATUS_IGNORE);
        MPI_Comm_free(&inner);
    }
    free(data);
    return NULL;
}

TEST(a_flush_can_be_freed_before_its_sends_have_ended)
{
    on_each_communicator_in_a_thread(free_a_flush_and_its_communicator);
}

// Each copy shares the description of its gaps with the original, and is destroyed by its communicator's
// worker when the receive ends.
static void *receive_into_freed_copies(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    for (int round = 0; round < 100; round++) {
        int in[3] = {-1, -1, -1};
        MPI_Datatype copy;
        MPI_Request request;
        MPI_Type_dup(every_other, &copy);
        MPI_Irecv(in, 1, copy, PREVIOUS, 0, comm, &request);
        MPI_Type_free(&copy);
        MPI_Send((int[]){round, rank}, 2, MPI_INT, NEXT, 0, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT(in[0] == round && in[1] == -1 && in[2] == PREVIOUS);
    }
    return NULL;
}

TEST(workers_destroy_datatypes_that_share_their_parts)
{
    MPI_Type_vector(2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    on_each_communicator_in_a_thread(receive_into_freed_copies);
    MPI_Type_free(&every_other);
}

// A thread that is held up for long finds only the class, since later messages have replaced its own.
static void *fail_in_own_words(void *argument)
{
    MPI_Comm comm = *(MPI_Comm *)argument;
    int tag = -10 - (int)((MPI_Comm *)argument - comms);
    char wanted[64], got[MPI_MAX_ERROR_STRING];
    snprintf(wanted, sizeof wanted, "MPI_ERR_TAG: the tag is negative (%d)", tag);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int round = 0; round < 200; round++) {
        MPI_Error_string(MPI_Send(NULL, 0, MPI_INT, 0, tag, comm), got, &(int){0});
        EXPECT(strcmp(got, wanted) == 0 || strcmp(got, "MPI_ERR_TAG: invalid tag") == 0);
    }
    return NULL;
}

TEST(threads_that_fail_at_once_get_their_own_messages)
{
    on_each_communicator_in_a_thread(fail_in_own_words);
}
