// One process sends and exits with no barrier, while the other is away from MPI. The argument says how:
//   session    it ends its session
//   late       likewise, but it says that it is ready, and sends one short message a little later
//   spawned    it is the other's child, and calls MPI_Finalize without disconnecting
//   receiver   the receiver exits first instead, and never hears the sender ask whether its message has
//   arrived
#define OWN_MAIN
#include "check.h"

#include <unistd.h>

enum { MESSAGES = 30, COUNT = 15000 };

static int is_late;

static void transfer(MPI_Comm comm, int sends, int messages)
{
    static int data[COUNT];
    int is_inter = 0, count = is_late ? 1 : COUNT;
    MPI_Comm_test_inter(comm, &is_inter);
    MPI_Barrier(comm);
    if (is_late && sends)
        EXPECT(puts("ready") >= 0 && fflush(stdout) == 0);
    usleep(!is_late && (sends || messages == 1) ? 30000 : 300000);
    for (int i = 0; i < messages; i++) {
        data[count - 1] = sends ? i : -1;
        if (sends)
            MPI_Send(data, count, MPI_INT, !is_inter, 0, comm);
        else
            MPI_Recv(data, count, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        EXPECT_EQUAL(data[count - 1], i);
    }
    EXPECT(puts(sends ? "sent" : "received") >= 0 && fflush(stdout) == 0);
}

static void in_a_session(int receiver_leaves)
{
    MPI_Session session;
    MPI_Group all;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "early exit", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    transfer(comm, rank == 0, receiver_leaves || is_late ? 1 : MESSAGES);
    MPI_Group_free(&all);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    if (receiver_leaves && rank == 1)
        _exit(0);
    usleep(receiver_leaves ? 100000 : 0);
}

static void with_a_child(char **argv)
{
    MPI_Comm inter;
    MPI_Init(NULL, NULL);
    MPI_Comm_get_parent(&inter);
    int is_child = inter != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    transfer(inter, is_child, MESSAGES);
    MPI_Finalize();
}

int main(int argc, char **argv)
{
    EXPECT_EQUAL(argc, 2);
    is_late = strcmp(argv[1], "late") == 0;
    if (strcmp(argv[1], "spawned") == 0)
        with_a_child(argv);
    else
        in_a_session(strcmp(argv[1], "receiver") == 0);
    return 0;
}
