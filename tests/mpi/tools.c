// ranks: 2
#include "check.h"

static void open_tools(void)
{
    int provided = -1;
    EXPECT_EQUAL(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_SUCCESS);
}

TEST(the_interface_counts_its_users)
{
    int count = 0;
    open_tools();
    open_tools();
    MPI_T_finalize();
    EXPECT_EQUAL(MPI_T_cvar_get_num(&count), MPI_SUCCESS);
    MPI_T_finalize();
    EXPECT_EQUAL(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
}

TEST(a_choice_is_an_enumeration_and_is_fixed_once_mpi_runs)
{
    char word[32];
    int index = -1, count = -1, value = -1, room = sizeof word;
    MPI_T_enum choices;
    MPI_T_cvar_handle handle;
    open_tools();
    MPI_T_cvar_get_index("initial_errhandler", &index);
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, &choices, NULL, NULL, NULL, NULL);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    MPI_T_cvar_read(handle, &value);
    MPI_T_enum_get_item(choices, value, &value, word, &room);
    EXPECT(count == 1 && strcmp(word, "mpi_errors_are_fatal") == 0);
    EXPECT_EQUAL(MPI_T_cvar_write(handle, &value), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_T_cvar_handle_free(&handle);
    EXPECT_EQUAL(MPI_T_cvar_read(handle, &value), MPI_T_ERR_INVALID_HANDLE);
    MPI_T_finalize();
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle variable(const char *name, int class)
{
    int index = -1, count = -1;
    MPI_T_pvar_handle handle;
    EXPECT_EQUAL(MPI_T_pvar_get_index(name, class, &index), MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle handle)
{
    unsigned long long value = 0;
    EXPECT_EQUAL(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
}

TEST(levels_show_the_queues)
{
    int data[5] = {0};
    MPI_Request request;
    open_tools();
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle posted = variable("posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle unexpected = variable("unexpected_bytes", MPI_T_PVAR_CLASS_LEVEL);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, &request);
    MPI_Send(data, 5, MPI_INT, 0, 2, MPI_COMM_SELF);
    MPI_Probe(0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(value_of(posted), 1);
    EXPECT_EQUAL(value_of(unexpected), sizeof data);
    MPI_Sendrecv(NULL, 0, MPI_INT, 0, 1, data, 5, MPI_INT, 0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(value_of(posted) + value_of(unexpected), 0);
    EXPECT_EQUAL(MPI_T_pvar_start(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    MPI_T_finalize();
}

static void swap_bytes(int bytes)
{
    static char data[30000];
    MPI_Sendrecv_replace(data, bytes, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

TEST(totals_grow_only_while_they_run)
{
    static const char *const names[] = {"shm_bytes_sent", "tcp_bytes_sent", "ucx_bytes_sent",
                                        "ofi_bytes_sent"};
    MPI_T_pvar_handle handles[4];
    unsigned long long sent = 0;
    open_tools();
    MPI_T_pvar_session_create(&session);
    for (int i = 0; i < 4; i++)
        handles[i] = variable(names[i], MPI_T_PVAR_CLASS_AGGREGATE);
    swap_bytes(30000);
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    swap_bytes(10000);
    MPI_T_pvar_stop(session, MPI_T_PVAR_ALL_HANDLES);
    swap_bytes(30000);
    for (int i = 0; i < 4; i++) {
        sent += value_of(handles[i]);
        MPI_T_pvar_reset(session, handles[i]);
        EXPECT_EQUAL(value_of(handles[i]), 0);
    }
    EXPECT(sent >= 10000 && sent < 11000);
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

static void add_size(MPI_T_event_instance instance, MPI_T_event_registration registration,
                     MPI_T_cb_safety safety, void *total)
{
    int comm_size = 0;
    (void)registration, (void)safety;
    MPI_T_event_read(instance, 1, &comm_size);
    *(int *)total += comm_size;
}

static void close_tools(MPI_T_event_instance instance, MPI_T_event_registration registration,
                        MPI_T_cb_safety safety, void *code)
{
    (void)instance, (void)registration, (void)safety;
    *(int *)code = MPI_T_finalize();
}

TEST(a_tool_may_end_while_an_event_is_being_delivered)
{
    int index = -1, code = -1;
    MPI_T_event_registration registration;
    MPI_Comm copy;
    open_tools();
    MPI_T_event_get_index("comm_created", &index);
    MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &code,
                                  close_tools);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    EXPECT_EQUAL(code, MPI_SUCCESS);
    EXPECT_EQUAL(MPI_T_event_get_num(&index), MPI_T_ERR_NOT_INITIALIZED);
    MPI_Comm_free(&copy);
}

TEST(a_tool_hears_of_new_communicators_until_it_frees_its_registration)
{
    int index = -1, total = 0;
    MPI_T_event_registration registration;
    MPI_Comm comms[3];
    open_tools();
    MPI_T_event_get_index("comm_created", &index);
    MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL, &total,
                                  add_size);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
    MPI_Comm_split(MPI_COMM_WORLD, rank, 0, &comms[1]);
    MPI_T_event_handle_free(registration, NULL, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[2]);
    EXPECT_EQUAL(total, size + 1);
    for (int i = 0; i < 3; i++)
        MPI_Comm_free(&comms[i]);
    MPI_T_finalize();
}
