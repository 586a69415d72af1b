// ranks: 2
// What the bindings translate, seen through each ABI's own constants.
#include "check.h"

TEST(rubbish_handles_are_errors)
{
    return_errors();
    uint64_t seed = 1;
    for (int i = 0; i < 1000; i++) {
        uint64_t bits = random_below(&seed, 1U << 31) << 33 | random_below(&seed, 1U << 31);
        MPI_Comm comm;
        MPI_Datatype type;
        MPI_Request request;
        memcpy(&comm, &bits, sizeof comm);
        memcpy(&type, &bits, sizeof type);
        memcpy(&request, &bits, sizeof request);
        EXPECT_ERROR(MPI_Barrier(comm), MPI_ERR_COMM);
        EXPECT_ERROR(MPI_Send(&i, 1, type, 0, 0, MPI_COMM_WORLD), MPI_ERR_TYPE);
        EXPECT_ERROR(MPI_Waitall(1, &request, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    }
}

TEST(a_freed_handle_does_not_reach_its_successor)
{
    return_errors();
    MPI_Datatype first, second;
    int bytes = 0;
    MPI_Type_contiguous(2, MPI_INT, &first);
    MPI_Datatype stale = first;
    MPI_Type_free(&first);
    EXPECT(first == MPI_DATATYPE_NULL);
    MPI_Type_contiguous(3, MPI_INT, &second);
    EXPECT_ERROR(MPI_Type_size(stale, &bytes), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_size(MPI_Type_f2c(MPI_Type_c2f(stale)), &bytes), MPI_ERR_TYPE);
    EXPECT_ERROR(MPI_Type_size(second, NULL), MPI_ERR_ARG);
    MPI_Type_free(&second);
}

static void swallow(MPI_Comm *comm, int *code, ...)
{
    EXPECT(*comm == MPI_COMM_WORLD && class_of(*code) == MPI_ERR_RANK);
    *code = MPI_SUCCESS;
}

TEST(a_call_returns_the_code_as_its_handler_left_it)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(swallow, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    EXPECT_EQUAL(MPI_Send(NULL, 0, MPI_INT, size, 0, MPI_COMM_WORLD), MPI_SUCCESS);
}

TEST(a_type_that_a_rank_ignores_may_be_rubbish)
{
    MPI_Datatype rubbish;
    memset(&rubbish, 0x11, sizeof rubbish);
    int ranks[2] = {-1, -1};
    MPI_Gather(&rank, 1, MPI_INT, ranks, 1, rank == 0 ? MPI_INT : rubbish, 0, MPI_COMM_WORLD);
    EXPECT_EQUAL(ranks[1], rank == 0 ? 1 : -1);
}

TEST(handles_survive_becoming_integers)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    EXPECT(MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm);
    EXPECT(MPI_Comm_fromint(MPI_Comm_toint(comm)) == comm);
    EXPECT(MPI_Comm_fromint(MPI_Comm_toint(MPI_COMM_SELF)) == MPI_COMM_SELF);
    EXPECT(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);

    MPI_Request request;
    MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm, &request);
    EXPECT(MPI_Request_c2f(request) != MPI_Request_c2f(MPI_REQUEST_NULL));
    request = MPI_Request_f2c(MPI_Request_c2f(request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(request == MPI_REQUEST_NULL);
    MPI_Comm_free(&comm);
}

TEST(a_status_keeps_its_fields_in_every_language)
{
    MPI_Status status = {.MPI_ERROR = 77}, back;
    MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 5, MPI_COMM_WORLD, &status);
    EXPECT(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG && status.MPI_ERROR == 77);
    MPI_Status_set_elements_c(&status, MPI_BYTE, 5000000000);
    MPI_Status_set_cancelled(&status, 1);

    MPI_Fint old[MPI_F_STATUS_SIZE];
    MPI_F08_status modern;
    MPI_Status_c2f(&status, old);
    EXPECT(old[MPI_F_SOURCE] == MPI_PROC_NULL && old[MPI_F_TAG] == MPI_ANY_TAG && old[MPI_F_ERROR] == 77);
    MPI_Status_f2f08(old, &modern);
    MPI_Status_f082c(&modern, &back);

    MPI_Count large = 0;
    int small = 0, cancelled = 0;
    MPI_Get_count_c(&back, MPI_BYTE, &large);
    MPI_Get_count(&back, MPI_BYTE, &small);
    MPI_Test_cancelled(&back, &cancelled);
    EXPECT(large == 5000000000 && small == MPI_UNDEFINED && cancelled);
    return_errors();
    EXPECT_ERROR(MPI_Status_f2c(MPI_F_STATUS_IGNORE, &back), MPI_ERR_ARG);
}

TEST(long_arrays_of_requests_are_converted_whole)
{
    enum { COUNT = 2000 };
    static MPI_Request requests[COUNT];
    static MPI_Status statuses[COUNT];
    for (int i = 0; i < COUNT; i++)
        MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, i, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < COUNT; i++)
        MPI_Send(NULL, 0, MPI_INT, 1 - rank, i, MPI_COMM_WORLD);
    MPI_Waitall(COUNT, requests, statuses);
    for (int i = 0; i < COUNT; i++)
        EXPECT(requests[i] == MPI_REQUEST_NULL && statuses[i].MPI_TAG == i &&
               statuses[i].MPI_SOURCE == 1 - rank);
}

TEST(negative_ranks_without_a_name_stay_invalid)
{
    return_errors();
    for (int source = -6; source < 0; source++) {
        int found = 0;
        int valid = source == MPI_ANY_SOURCE || source == MPI_PROC_NULL;
        EXPECT_ERROR(MPI_Iprobe(source, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE),
                     valid ? MPI_SUCCESS : MPI_ERR_RANK);
    }
}

TEST(a_distributed_array_decodes_to_what_made_it)
{
    const int made[] = {1,
                        0,
                        2,
                        40,
                        40,
                        MPI_DISTRIBUTE_BLOCK,
                        MPI_DISTRIBUTE_CYCLIC,
                        MPI_DISTRIBUTE_DFLT_DARG,
                        7,
                        1,
                        1,
                        MPI_ORDER_FORTRAN};
    int decoded[12];
    MPI_Datatype type, element;
    MPI_Type_create_darray(1, 0, 2, &made[3], &made[5], &made[7], &made[9], made[11], MPI_INT, &type);
    MPI_Type_get_contents(type, 12, 0, 1, decoded, NULL, &element);
    EXPECT(memcmp(made, decoded, sizeof made) == 0 && element == MPI_INT);
    MPI_Type_free(&type);
}

TEST(predefined_attributes_hold_this_abis_values)
{
    int *value = NULL, found = 0, class = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, &value, &found);
    EXPECT(found && *value == MPI_PROC_NULL);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, &value, &found);
    EXPECT(found && *value == MPI_ANY_SOURCE);
    MPI_Add_error_class(&class);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &value, &found);
    EXPECT(class > MPI_ERR_LASTCODE && *value == class && class_of(class) == class);
}

TEST(a_long_name_is_cut_to_this_abis_limit)
{
    char name[300], got[MPI_MAX_OBJECT_NAME];
    memset(name, 'x', sizeof name - 1);
    name[sizeof name - 1] = '\0';
    int length = 0;
    MPI_Comm_set_name(MPI_COMM_SELF, name);
    MPI_Comm_get_name(MPI_COMM_SELF, got, &length);
    EXPECT(length == MPI_MAX_OBJECT_NAME - 1 && strlen(got) == MPI_MAX_OBJECT_NAME - 1);
}

TEST(the_calls_that_mpi_3_removed_work)
{
    int lengths[] = {1, 2, 1};
    MPI_Aint offsets[] = {-8, 0, 24}, lower = 0, upper = 0, extent = 0;
    MPI_Datatype types[] = {MPI_LB, MPI_INT, MPI_UB}, type;
    MPI_Type_struct(3, lengths, offsets, types, &type);
    MPI_Type_lb(type, &lower);
    MPI_Type_ub(type, &upper);
    MPI_Type_extent(type, &extent);
    EXPECT(lower == -8 && upper == 24 && extent == 32);
    MPI_Type_free(&type);

    MPI_Errhandler handler;
    MPI_Errhandler_set(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Errhandler_get(MPI_COMM_WORLD, &handler);
    EXPECT(handler == MPI_ERRORS_RETURN);
}

#ifdef MPI_ABI_VERSION
TEST(the_library_describes_its_abi)
{
    int major = 0, minor = -1, found = 0, truth = 0, untruth = 1;
    MPI_Abi_get_version(&major, &minor);
    EXPECT(major == 1 && minor == 0);
    MPI_Info info;
    char value[8];
    MPI_Abi_get_info(&info);
    MPI_Info_get(info, "mpi_aint_size", sizeof value - 1, value, &found);
    EXPECT(found && strcmp(value, "8") == 0);
    MPI_Abi_get_fortran_booleans(sizeof truth, &truth, &untruth, &found);
    EXPECT(found && truth == 1 && untruth == 0);
    return_errors();
    EXPECT_ERROR(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    MPI_Info_free(&info);
}

// A program built on a header with an int count may leave anything in the register's upper half.
TEST(a_partitioned_count_may_be_an_int)
{
    int data[4] = {0, 0, 0, rank == 0 ? 9 : 0};
    MPI_Request request;
    if (rank == 0)
        MPI_Psend_init(data, 1, 0x7ffc00000004, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init_c(data, 1, 4, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (rank == 0)
        MPI_Pready(0, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    EXPECT_EQUAL(data[3], 9);
}
#else
// mpi4py takes a version above 0 to mean the standard ABI.
TEST(the_library_denies_the_standard_abi)
{
    int major = 0, minor = 0;
    MPI_Abi_get_version(&major, &minor);
    EXPECT(major == -1 && minor == -1);
}
#endif
