// troubles NAME: a program that hangs, or seems to. Tests find its lines by their comments.
#include "comm/scenarios.h"

#include <pthread.h>
#include <unistd.h>

static int value;

static void receive_from(int source)
{
    MPI_Recv(&value, 1, MPI_INT, source, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // the receive
}

static void wrong_tag(void)
{
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 8, MPI_COMM_WORLD);
    if (rank < 2)
        receive_from(1 - rank);
    MPI_Barrier(MPI_COMM_WORLD); // the barrier
}

static void ring(void)
{
    receive_from((rank + 1) % size);
}

static void odd_name(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "a\033[2J\n%s\xff");
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 7, comm, MPI_STATUS_IGNORE);
}

// The window is over private memory, so the library's own thread is running.
static void lock_never_released(void)
{
    MPI_Win win;
    MPI_Win_create(&value, sizeof value, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_name(win, "counter");
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void send_to_next(void)
{
    MPI_Send(&value, 1, MPI_INT, (rank + 1) % size, 7, MPI_COMM_WORLD);
}

// The test says when to go on, through rank 0's standard input.
static void *send_when_told(void *unused)
{
    if (rank == 0) {
        getchar();
        send_to_next();
    }
    return unused;
}

static void pass_token(void)
{
    receive_from((rank + size - 1) % size);
    if (rank != 0)
        send_to_next();
}

static void threads_one_free(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, send_when_told, NULL);
    pass_token();
    pthread_join(thread, NULL);
}

static void *wait_in_ring(void *unused)
{
    ring();
    return unused;
}

static void threads_all_waiting(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, wait_in_ring, NULL);
    MPI_Probe(MPI_ANY_SOURCE, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void rank_0_reads_input(void)
{
    printf("%d %d\n", rank, getpid());
    fflush(stdout);
    send_when_told(NULL);
    pass_token();
}

static void polling(void)
{
    MPI_Request request;
    MPI_Irecv(&value, 1, MPI_INT, 1 - rank, 7, MPI_COMM_WORLD, &request);
    for (int done = 0; !done; usleep(1000 * (unsigned)rank))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE); // the test
}

// Rank 0 polls, in the way that the argument names, for a flag that rank 1 would set after the barrier. With
// "counting", the value changes at each turn and the loop ends by itself.
static void polling_a_window(void)
{
    MPI_Win win;
    volatile int *flag = NULL;
    int step = strstr(argument, "counting") != NULL, found = 0;
    MPI_Win_allocate(sizeof *flag, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &flag, &win);
    *flag = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    for (double end = MPI_Wtime() + 1.5; rank == 0 && (!step || MPI_Wtime() < end); usleep(20000)) {
        if (strstr(argument, "sync")) {
            *flag += step;
            MPI_Win_sync(win);
        } else {
            MPI_Fetch_and_op(&step, &found, MPI_INT, 1, 0, MPI_SUM, win);
            MPI_Win_flush(1, win);
        }
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_free(&win);
}

// Rank 1 ends its session and exits. Rank 0 then sends it a message, and waits for one.
static int leaving_early(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    if (rank == 0) {
        usleep(200000);
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 1, 7, 1, 7, comm, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session);
}

static void computing_between_probes(void)
{
    for (double end = MPI_Wtime() + 1; MPI_Wtime() < end;) {
        for (volatile int work = 0; work < 30000000; work++)
            ;
        MPI_Iprobe(MPI_ANY_SOURCE, 7, MPI_COMM_WORLD, &value, MPI_STATUS_IGNORE);
    }
}

int main(int argc, char **argv)
{
    int provided = 0;
    if (strcmp(argv[1], "leaving_early") == 0)
        return leaving_early();
    MPI_Init_thread(&argc, &argv, strstr(argv[1], "threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return play((struct scenario[]){SCENARIO(wrong_tag),
                                    SCENARIO(ring),
                                    SCENARIO(odd_name),
                                    SCENARIO(lock_never_released),
                                    SCENARIO(threads_one_free),
                                    SCENARIO(threads_all_waiting),
                                    SCENARIO(rank_0_reads_input),
                                    SCENARIO(polling),
                                    SCENARIO(polling_a_window),
                                    SCENARIO(computing_between_probes),
                                    {0}},
                argv);
}
