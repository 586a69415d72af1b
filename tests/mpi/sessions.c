// ranks: 1 3
// Sessions before, beside and after the world model, first opened by several threads at once.
#define OWN_MAIN
#include "hints.h"

#include <pthread.h>

static void expect_pset_size(MPI_Session session, const char *name, int members)
{
    char wanted[16];
    MPI_Info info;
    snprintf(wanted, sizeof wanted, "%d", members);
    MPI_Session_get_pset_info(session, name, &info);
    expect_hint(info, "mpi_size", wanted);
    MPI_Info_free(&info);
}

static void expect_a_session_and_its_files_to_offer(const char *asked, const char *offered)
{
    MPI_Session session;
    MPI_Group self;
    MPI_Comm comm;
    MPI_File file;
    MPI_Info info = info_with("mpi_memory_alloc_kinds", asked);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    expect_hint(info, "mpi_memory_alloc_kinds", offered);
    MPI_Info_free(&info);

    MPI_Group_from_session_pset(session, "mpi://SELF", &self);
    MPI_Comm_create_from_group(self, "kinds", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_File_open(comm, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    MPI_File_get_info(file, &info);
    expect_hint(info, "mpi_memory_alloc_kinds", offered);
    MPI_Info_free(&info);
    MPI_File_close(&file);
    MPI_Comm_free(&comm);
    MPI_Group_free(&self);
    MPI_Session_finalize(&session);
}

static void *use_a_session(void *tag)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    char name[MPI_MAX_PSET_NAME_LEN];
    int room = sizeof name, one = 1, members = -1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    EXPECT_ERROR(MPI_Group_from_session_pset(session, "mpi://NOBODY", &group), MPI_ERR_ARG);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &room, name);
    EXPECT(strcmp(name, "mpi://WORLD") == 0);
    MPI_Group_from_session_pset(session, name, &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(&one, &members, 1, MPI_INT, MPI_SUM, comm);
    expect_pset_size(session, name, members);
    expect_pset_size(session, "mpi://SELF", 1);
    MPI_Group_free(&group);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    EXPECT(session == MPI_SESSION_NULL);
    return NULL;
}

static int handled;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    handled += *comm == MPI_COMM_NULL && *code != MPI_SUCCESS;
}

// The initial handler is fatal, and must see none of these.
static void bad_arguments_go_to_the_given_handler(void)
{
    MPI_Session session;
    MPI_Errhandler handler;
    MPI_Group self;
    MPI_Comm comm;
    EXPECT_ERROR(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, NULL), MPI_ERR_ARG);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Group_from_session_pset(session, "mpi://SELF", &self);
    EXPECT_ERROR(MPI_Comm_create_from_group(self, "tag", MPI_INFO_NULL, handler, NULL), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Comm_create_from_group(self, NULL, MPI_INFO_NULL, handler, &comm), MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Comm_create_from_group(MPI_GROUP_NULL, "tag", MPI_INFO_NULL, handler, &comm),
                 MPI_ERR_GROUP);
    EXPECT_ERROR(MPI_Intercomm_create_from_groups(self, 0, self, 0, NULL, MPI_INFO_NULL, handler, &comm),
                 MPI_ERR_ARG);
    EXPECT_ERROR(MPI_Intercomm_create_from_groups(self, 1, self, 0, "tag", MPI_INFO_NULL, handler, &comm),
                 MPI_ERR_RANK);
    EXPECT_ERROR(
        MPI_Intercomm_create_from_groups(self, 0, MPI_GROUP_NULL, 0, "tag", MPI_INFO_NULL, handler, &comm),
        MPI_ERR_GROUP);
    EXPECT_EQUAL(handled, 6);
    MPI_Group_free(&self);
    MPI_Errhandler_free(&handler);
    MPI_Session_finalize(&session);
}

static void send_across_the_end_of_a_session(void)
{
    static char message[1 << 20];
    void *buffer = NULL;
    int bytes = 0;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(message, sizeof message, MPI_CHAR, 0, 0, MPI_COMM_SELF);
    use_a_session("beside the world");
    MPI_Recv(message, sizeof message, MPI_CHAR, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Buffer_detach(&buffer, &bytes);
}

int main(void)
{
    static char *const tags[] = {"first", "second", "third"};
    pthread_t threads[3];
    int initialized = 1;
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, use_a_session, tags[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    MPI_Initialized(&initialized);
    EXPECT(!initialized);

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    send_across_the_end_of_a_session();
    MPI_Finalize();

    use_a_session(tags[0]);
    bad_arguments_go_to_the_given_handler();
    expect_a_session_and_its_files_to_offer("system, mpi:alloc_mem,punched_cards",
                                            "mpi,system,mpi:alloc_mem");
    return 0;
}
