// The other MPIs' extensions, on 3 ranks. Each part is compiled only for the ABIs that have it.
#include "check.h"

#include <sched.h>

static MPI_Comm first_and_others(void)
{
    MPI_Comm side, inter;
    MPI_Comm_split(WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 0, 7, &inter);
    MPI_Comm_free(&side);
    return inter;
}

TEST(no_rank_has_failed)
{
    MPI_Group failed;
    int count = -1, revoked = -1;
    MPIX_Comm_get_failed(WORLD, &failed);
    MPI_Group_size(failed, &count);
    MPI_Group_free(&failed);
    EXPECT_EQUAL(count, 0);
    MPIX_Comm_failure_ack(WORLD);
    MPIX_Comm_failure_get_acked(WORLD, &failed);
    EXPECT(failed == MPI_GROUP_EMPTY);
    count = -1;
    MPIX_Comm_ack_failed(WORLD, size, &count);
    EXPECT_EQUAL(count, 0);
    MPIX_Comm_is_revoked(WORLD, &revoked);
    EXPECT_EQUAL(revoked, 0);
}

static int agree(MPI_Comm comm, int blocking)
{
    int flag = ~(1 << rank);
    MPI_Request request = MPI_REQUEST_NULL;
    if (blocking)
        MPIX_Comm_agree(comm, &flag);
    else
        MPIX_Comm_iagree(comm, &flag, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return ~flag;
}

TEST(agreement_is_the_and_of_the_other_sides_flags)
{
    MPI_Comm inter = first_and_others();
    int all = (1 << size) - 1;
    for (int blocking = 0; blocking < 2; blocking++) {
        EXPECT_EQUAL(agree(WORLD, blocking), all);
        EXPECT_EQUAL(agree(inter, blocking), rank == 0 ? all - 1 : 1);
    }
    MPI_Comm_free(&inter);
}

TEST(shrinking_keeps_every_rank_and_no_attribute)
{
    MPI_Comm shrunk[2];
    MPI_Request request;
    int key, likeness, found;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, &key);
    MPIX_Comm_shrink(WORLD, &shrunk[0]);
    MPIX_Comm_ishrink(WORLD, &shrunk[1], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2; i++) {
        MPI_Comm_compare(WORLD, shrunk[i], &likeness);
        MPI_Comm_get_attr(shrunk[i], key, &(void *){NULL}, &found);
        EXPECT(likeness == MPI_CONGRUENT && !found);
        EXPECT_EQUAL(agree(shrunk[i], 1), (1 << size) - 1);
        MPI_Comm_free(&shrunk[i]);
    }
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
}

#ifdef MPICH
TEST(a_call_that_is_not_built_fails_on_its_own_communicator)
{
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN);
    MPI_Request request;
    expect_message(MPIX_Isend_enqueue_c(NULL, 0, MPI_INT, 0, 0, copy, &request),
                   MPI_ERR_UNSUPPORTED_OPERATION, "streams");
    MPI_Comm_free(&copy);
}
#endif

#ifdef OPEN_MPI
TEST(open_mpi_6s_error_classes_are_known)
{
    expect_message(80, MPI_ERR_ERRHANDLER, "MPI_ERR_ERRHANDLER");
    expect_message(81, MPI_T_ERR_NOT_ACCESSIBLE, "MPI_T_ERR_NOT_ACCESSIBLE");
    expect_message(82, MPI_T_ERR_NOT_SUPPORTED, "MPI_T_ERR_NOT_SUPPORTED");
    expect_message(83, MPI_ERR_ABI, "MPI_ERR_ABI");
}

TEST(fault_tolerance_is_not_announced)
{
    int found = 0, *tolerant = NULL;
    MPI_Comm_get_attr(WORLD, MPI_FT, &tolerant, &found);
    EXPECT(found && *tolerant == 0);
}

TEST(the_classic_calls_decode_a_large_count_type_that_fits)
{
    MPI_Datatype type, old;
    int integers[8], counts[3], combiner;
    MPI_Aint addresses[2];
    MPI_Type_create_hindexed_c(2, (MPI_Count[]){3, 4}, (MPI_Count[]){8, 1LL << 40}, MPI_INT, &type);
    MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner);
    EXPECT(counts[0] == 3 && counts[1] == 2 && counts[2] == 1 && combiner == MPI_COMBINER_HINDEXED);
    MPI_Type_get_contents(type, 3, 2, 1, integers, addresses, &old);
    EXPECT(!memcmp(integers, (int[]){2, 3, 4}, 3 * sizeof(int)) && addresses[0] == 8 &&
           addresses[1] == 1LL << 40);
    MPI_Type_free(&type);

    MPI_Type_create_subarray_c(1, (MPI_Count[]){9}, (MPI_Count[]){5}, (MPI_Count[]){2}, MPI_ORDER_FORTRAN,
                               MPI_INT, &type);
    MPI_Type_get_contents(type, 8, 0, 1, integers, addresses, &old);
    EXPECT(!memcmp(integers, (int[]){1, 9, 5, 2, MPI_ORDER_FORTRAN}, 5 * sizeof(int)));
    MPI_Type_free(&type);

    return_errors();
    MPI_Type_contiguous_c(1LL << 31, MPI_BYTE, &type);
    expect_message(MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner), MPI_ERR_TYPE,
                   "use MPI_Type_get_envelope_c");
    MPI_Type_free(&type);
}

TEST(the_affinity_strings_tell_the_launchers_binding_from_the_programs)
{
    char before[3][OMPI_AFFINITY_STRING_MAX], after[3][OMPI_AFFINITY_STRING_MAX], wanted[32];
    OMPI_Affinity_str(OMPI_AFFINITY_RSRC_STRING_FMT, before[0], before[1], before[2]);
    cpu_set_t old, one;
    int cpu = sched_getcpu();
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_getaffinity(0, sizeof old, &old);
    sched_setaffinity(0, sizeof one, &one);
    OMPI_Affinity_str(OMPI_AFFINITY_LAYOUT_FMT, after[0], after[1], after[2]);
    sched_setaffinity(0, sizeof old, &old);
    snprintf(wanted, sizeof wanted, "CPUs %d", cpu);
    EXPECT(!strcmp(after[1], wanted) && !strcmp(after[0], before[1]));
}
#else
struct countdown {
    MPI_Request request;
    int polls_left, result, frees;
};

static int poll_countdown(void *state, MPI_Status *status)
{
    struct countdown *countdown = state;
    (void)status;
    if (--countdown->polls_left > 0)
        return MPI_SUCCESS;
    return countdown->result ? countdown->result : MPI_Grequest_complete(countdown->request);
}

static int query_countdown(void *state, MPI_Status *status)
{
    (void)state;
    return MPI_Status_set_elements(status, MPI_INT, 5);
}

static int free_countdown(void *state)
{
    ((struct countdown *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel_countdown(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

TEST(waiting_polls_extended_requests_until_they_complete)
{
    MPIX_Grequest_class class;
    MPIX_Grequest_class_create(query_countdown, free_countdown, cancel_countdown, poll_countdown, NULL,
                               &class);
    struct countdown freed = {.polls_left = 2}, awaited = {.polls_left = 20},
                     failing = {.result = MPI_ERR_IO};
    MPIX_Grequest_class_allocate(class, &freed, &freed.request);
    MPI_Request_free(&(MPI_Request){freed.request});
    MPIX_Grequest_start(query_countdown, free_countdown, cancel_countdown, poll_countdown, NULL, &awaited,
                        &awaited.request);
    MPI_Status status;
    int count = 0;
    MPI_Wait(&awaited.request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT(count == 5 && awaited.polls_left == 0 && awaited.frees == 1 && freed.polls_left == 0 &&
           freed.frees == 1);

    return_errors();
    MPIX_Grequest_class_allocate(class, &failing, &failing.request);
    EXPECT_ERROR(MPI_Wait(&failing.request, &status), MPI_ERR_IO);
}

TEST(a_datatypes_segments_are_listed_with_neighbours_joined)
{
    MPI_Datatype type;
    MPI_Type_indexed(4, (int[]){1, 2, 1, 3}, (int[]){0, 1, 5, 10}, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Count count, bytes;
    MPIX_Type_iov_len(type, -1, &count, &bytes);
    EXPECT(count == 3 && bytes == 28);
    MPIX_Type_iov_len(type, 27, &count, &bytes);
    EXPECT(count == 2 && bytes == 16);
    MPIX_Iov list[4];
    MPIX_Type_iov(type, 1, list, 4, &count);
    EXPECT(count == 2 && list[0].iov_base == (void *)20 && list[0].iov_len == 4);
    EXPECT(list[1].iov_base == (void *)40 && list[1].iov_len == 12);
    MPIX_Type_iov(type, 0, list, 1, &count);
    EXPECT(count == 1 && list[0].iov_base == NULL && list[0].iov_len == 12);
    MPI_Type_free(&type);
}
#endif

#ifdef MPICH
TEST(bytes_are_stored_as_hexadecimal)
{
    MPI_Info info;
    char text[16];
    MPI_Info_create(&info);
    MPIX_Info_set_hex(info, "key", "\x01\xfe", 2);
    MPI_Info_get(info, "key", sizeof text - 1, text, &(int){0});
    EXPECT(strcmp(text, "01FE") == 0);
    MPI_Info_free(&info);
}

TEST(progress_completes_a_request_without_freeing_it)
{
    MPI_Request request;
    int got = -1;
    MPI_Irecv(&got, 1, MPI_INT, PREVIOUS, 0, WORLD, &request);
    EXPECT(!MPIX_Request_is_complete(request));
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, NEXT, 0, WORLD);
    while (!MPIX_Request_is_complete(request))
        MPIX_Stream_progress(MPIX_STREAM_NULL);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(got, PREVIOUS);
}
#endif
