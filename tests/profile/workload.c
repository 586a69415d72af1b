// Jobs whose profiles are known. The first argument names one. The tests find lines by their comments.
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;
static char **arguments;
static char out[4096], in[4096];

// For three ranks. Each sends the next one messages of 100, 200, 200, 300 and 400 bytes, and 8 to all.
static void traffic(void)
{
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, arguments[2] ? arguments[2] : "reversed");
    int next = size - 1 - (rank + 1) % size, previous = size - 1 - (rank + size - 1) % size;
    MPI_Send(out, 25, MPI_INT, next, 0, reversed); // sends
    MPI_Recv(in, 25, MPI_INT, previous, 0, reversed, MPI_STATUS_IGNORE);
    MPI_Send(out, 25, MPI_INT, MPI_PROC_NULL, 0, reversed);

    MPI_Request requests[2];
    MPI_Send_init(out, 200, MPI_BYTE, next, 0, reversed, &requests[0]);
    MPI_Recv_init(in, 200, MPI_BYTE, previous, 0, reversed, &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Sendrecv_replace(in, 300, MPI_BYTE, next, 0, previous, 0, reversed, MPI_STATUS_IGNORE);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 1, MPI_DOUBLE, MPI_COMM_WORLD);
    MPI_Allreduce(out, in, 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    MPI_Win window;
    MPI_Win_create(in, sizeof in, 1, MPI_INFO_NULL, reversed, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, 400, MPI_BYTE, next, 0, 400, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_Comm_free(&reversed);
}

// A message goes round from 0 to 2 to 1 to 0. No receive names its source.
static void relay(void)
{
    MPI_Request requests[2];
    if (rank == 0) {
        MPI_Irecv(in, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, 1, MPI_BYTE, 2, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    } else {
        MPI_Recv(in, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(out, 1, MPI_BYTE, rank - 1, 0, MPI_COMM_WORLD);
    }
}

// The recording sees arguments before they are checked.
static void mistakes(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int refused = (MPI_Send(out, 1, MPI_INT, size, 0, MPI_COMM_WORLD) != 0) +
                  (MPI_Send(out, -1, MPI_INT, 0, 0, MPI_COMM_WORLD) != 0) +
                  (MPI_Alltoallv(out, NULL, NULL, MPI_INT, in, NULL, NULL, MPI_INT, MPI_COMM_WORLD) != 0) +
                  (MPI_Gather(out, 1, MPI_DATATYPE_NULL, in, 1, MPI_INT, 99, MPI_COMM_WORLD) != 0) +
                  (MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, MPI_COMM_WORLD) != 0);
    printf("%d refused\n", refused);
}

// Rank 0 is in its last call before rank 1 fails, since that call sends what rank 1 waits for.
static void fail(void)
{
    const char *how = arguments[2];
    if (rank == 0) {
        MPI_Sendrecv(out, 1, MPI_INT, 1, 0, in, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // stuck
        return;
    }
    MPI_Recv(in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 7);
    else if (strcmp(how, "deadlock") == 0)
        MPI_Recv(in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else if (strcmp(how, "interrupt") != 0)
        raise(strcmp(how, "kill") == 0 ? SIGKILL : SIGABRT);
    puts("ready");
    pause();
}

static void *exchange(void *tag)
{
    for (int i = 0; i < 100; i++)
        MPI_Sendrecv_replace(&(int){i}, 1, MPI_INT, 1 - rank, *(int *)tag, 1 - rank, *(int *)tag,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void threads(void)
{
    pthread_t ids[3];
    int tags[] = {0, 1, 2};
    for (int i = 0; i < 3; i++)
        pthread_create(&ids[i], NULL, exchange, &tags[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(ids[i], NULL);
}

static void spawn(void)
{
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Comm_spawn(arguments[0], arguments + 1, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                       MPI_ERRCODES_IGNORE);
        MPI_Send(out, 77, MPI_BYTE, 1, 0, other);
    } else if (rank == 1) {
        MPI_Recv(in, 77, MPI_BYTE, 0, 0, other, MPI_STATUS_IGNORE);
    }
    MPI_Comm_disconnect(&other);
}

// More calls than the ring of a trace holds, on more communicators than a profile buffer has rows for.
static void long_run(void)
{
    for (int i = 0; i < 2000; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        snprintf(out, sizeof out, "number %d", i);
        MPI_Comm_set_name(comm, out);
        for (int j = 0; j < 50; j++)
            MPI_Barrier(comm);
        MPI_Comm_free(&comm);
    }
}

// Fewer calls than the ring holds, so none can be lost, with pauses in which the daemon can set them aside.
static void pause_and_die(void)
{
    for (int i = 0; i < 20000; i++) {
        MPI_Bcast(out, i % 4096 + 1, MPI_BYTE, 0, MPI_COMM_SELF);
        if (i % 6000 == 0)
            usleep(30000);
    }
    raise(SIGKILL);
}

__attribute__((noinline)) static void solve(void)
{
    // Together they take over a millisecond on any machine, so their stack is sampled.
    for (int i = 0; i < 200000; i++)
        MPI_Barrier(MPI_COMM_SELF); // the barrier
}

static void phases(void)
{
    MPI_Pcontrol(0);
    MPI_Sendrecv_replace(out, 8, MPI_BYTE, rank, 0, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Pcontrol(1);
    solve(); // the solver
    MPI_Pcontrol(0);
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } jobs[] = {{"traffic", traffic},   {"phases", phases}, {"relay", relay},
                {"mistakes", mistakes}, {"fail", fail},     {"threads", threads},
                {"spawn", spawn},       {"long", long_run}, {"aside", pause_and_die}};
    int level = strcmp(words[1], "threads") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(&count, &words, level, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    arguments = words;
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        if (strcmp(words[1], jobs[i].name) == 0)
            jobs[i].run();
    return MPI_Finalize();
}
