// layouts threads | spawn | accept | connect | compute | flood: traffic in rounds (rounds.h), checked word
// for word.
#define OWN_MAIN
#include "check.h"
#include "rounds.h"

#include <pthread.h>
#include <sys/resource.h>

enum { LONG_WORDS = 1 << 18 };

static int round_now;

static void fill(unsigned *words, int count, int from, int message)
{
    for (int i = 0; i < count; i++)
        words[i] = word(round_now, from, message, i);
}

static void expect_words(const unsigned *words, int count, int from, int message)
{
    for (int i = 0; i < count; i++)
        EXPECT_EQUAL(words[i], word(round_now, from, message, i));
}

static void run_rounds(MPI_Comm comm, void (*run)(MPI_Comm comm))
{
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int stop = 0; !stop; round_now++) {
        stop = rank == 0 && lead_round(round_now);
        run(comm);
        MPI_Bcast(&stop, 1, MPI_INT, 0, comm);
    }
}

// The messages have one tag, so each must arrive in its turn.
static void exchange(MPI_Comm comm, int to, int from, int tag)
{
    enum { MESSAGES = 12 };
    MPI_Request requests[2 * MESSAGES];
    unsigned *buffers[MESSAGES];
    int counts[MESSAGES];
    uint64_t seed = word(round_now, 0, tag, 0);
    for (int m = 0; m < MESSAGES; m++) {
        int count = counts[m] = 1 + (int)random_below(&seed, LONG_WORDS >> random_below(&seed, 16));
        buffers[m] = calloc(2 * (size_t)count, sizeof(unsigned));
        fill(buffers[m], count, rank, tag * MESSAGES + m);
        MPI_Isend(buffers[m], count, MPI_UNSIGNED, to, tag, comm, &requests[m]);
        MPI_Irecv(buffers[m] + count, count, MPI_UNSIGNED, from, tag, comm, &requests[MESSAGES + m]);
    }
    // What has been sent must not be needed again.
    for (int m = 0; m < MESSAGES; m++) {
        MPI_Wait(&requests[m], MPI_STATUS_IGNORE);
        memset(buffers[m], 0, (size_t)counts[m] * sizeof(unsigned));
    }
    for (int m = 0; m < MESSAGES; m++) {
        MPI_Wait(&requests[MESSAGES + m], MPI_STATUS_IGNORE);
        expect_words(buffers[m] + counts[m], counts[m], from, tag * MESSAGES + m);
        free(buffers[m]);
    }
}

// ---- Threads

enum { THREADS = 4, UPDATES = 8, SUM_WORDS = 1 << 15 };

static MPI_Comm own_comms[THREADS];
static MPI_Win window;
static struct exposed {
    unsigned counters[THREADS], sums[SUM_WORDS];
} exposed;

// Each thread has a counter of its own on the next rank, and all add to the sums there.
static void *run_thread(void *own_comm)
{
    MPI_Comm *comm = own_comm;
    int thread = (int)(comm - own_comms);
    unsigned *addends = malloc(sizeof exposed.sums), one = 1, before = 0;
    fill(addends, SUM_WORDS, rank, thread);
    exchange(*comm, NEXT, PREVIOUS, thread);
    MPI_Accumulate(addends, SUM_WORDS, MPI_UNSIGNED, NEXT, THREADS, SUM_WORDS, MPI_UNSIGNED, MPI_SUM, window);
    exchange(WORLD, PREVIOUS, NEXT, THREADS + thread);
    for (int i = 0; i < UPDATES; i++) {
        MPI_Accumulate(&one, 1, MPI_UNSIGNED, NEXT, thread, 1, MPI_UNSIGNED, MPI_SUM, window);
        MPI_Fetch_and_op(&one, &before, MPI_UNSIGNED, NEXT, thread, MPI_SUM, window);
        MPI_Win_flush(NEXT, window);
        EXPECT_EQUAL(before, 2 * (round_now * UPDATES + i) + 1);
    }
    free(addends);
    return NULL;
}

static void threads_round(MPI_Comm comm)
{
    static unsigned sums[SUM_WORDS];
    pthread_t threads[THREADS];
    for (int t = 0; t < THREADS; t++)
        EXPECT_EQUAL(pthread_create(&threads[t], NULL, run_thread, &own_comms[t]), 0);
    for (int t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
    MPI_Barrier(comm);
    MPI_Win_sync(window);
    for (int i = 0; i < SUM_WORDS; i++) {
        for (int t = 0; t < THREADS; t++)
            sums[i] += word(round_now, PREVIOUS, t, i);
        EXPECT_EQUAL(exposed.sums[i], sums[i]);
    }
    MPI_Barrier(comm);
}

static void run_threads(void)
{
    for (int t = 0; t < THREADS; t++)
        MPI_Comm_dup(WORLD, &own_comms[t]);
    MPI_Win_create(&exposed, sizeof exposed, sizeof(unsigned), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_lock_all(0, window);
    run_rounds(WORLD, threads_round);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    for (int t = 0; t < THREADS; t++)
        MPI_Comm_free(&own_comms[t]);
}

// ---- Two jobs

static void all_pairs_round(MPI_Comm comm)
{
    for (int distance = 1; distance < size; distance++)
        exchange(comm, (rank + distance) % size, (rank + size - distance) % size, distance);
}

static void run_with(MPI_Comm other_job, bool is_second)
{
    MPI_Comm both;
    MPI_Intercomm_merge(other_job, is_second, &both);
    run_rounds(both, all_pairs_round);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other_job);
}

static void run_spawned(char **argv)
{
    MPI_Comm other_job;
    MPI_Comm_get_parent(&other_job);
    bool is_child = other_job != MPI_COMM_NULL;
    if (!is_child) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", "node2,node1");
        MPI_Comm_spawn(argv[0], argv + 1, 2, info, 0, WORLD, &other_job, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&info);
    }
    run_with(other_job, is_child);
}

// The port's name is passed as the target of a symbolic link, which appears whole. A file named
// "accept" or "connect" holds that call back.
static void run_joined(bool connects)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other_job;
    if (rank == 0 && !connects) {
        MPI_Open_port(MPI_INFO_NULL, port);
        EXPECT_EQUAL(symlink(port, "port"), 0);
    }
    while (rank == 0 && readlink("port", port, sizeof port - 1) < 0)
        usleep(1000);
    if (rank == 0 && exists(running_test))
        dprintf(STDOUT_FILENO, "held\n");
    while (exists(running_test))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE);
    (connects ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, WORLD, &other_job);
    run_with(other_job, connects);
}

// ---- A rank that computes

enum { PLAIN, SYNCHRONOUS, PERSISTENT, PARTITIONED, REDUCED, GATHERED, KINDS, PARTITIONS = 8 };

static unsigned sent[KINDS][LONG_WORDS], got[KINDS][LONG_WORDS], broadcast[LONG_WORDS];
static MPI_Request persistent[5];

// Rank N stays outside MPI for as long as there is a file named "computeN".
static void compute_if_asked(void)
{
    char name[32];
    snprintf(name, sizeof name, "compute%d", rank);
    if (exists(name))
        dprintf(STDOUT_FILENO, "computing\n");
    while (exists(name))
        usleep(1000);
}

static void compute_round(MPI_Comm comm)
{
    MPI_Request requests[6];
    int root = round_now % size;
    for (int kind = 0; kind < KINDS; kind++)
        fill(sent[kind], LONG_WORDS, rank, kind);
    fill(broadcast, LONG_WORDS, rank, KINDS);
    MPI_Irecv(got[PLAIN], LONG_WORDS, MPI_UNSIGNED, PREVIOUS, 0, comm, &requests[0]);
    MPI_Irecv(got[SYNCHRONOUS], LONG_WORDS, MPI_UNSIGNED, PREVIOUS, 0, comm, &requests[1]);
    MPI_Isend(sent[PLAIN], LONG_WORDS, MPI_UNSIGNED, NEXT, 0, comm, &requests[2]);
    MPI_Issend(sent[SYNCHRONOUS], LONG_WORDS, MPI_UNSIGNED, NEXT, 0, comm, &requests[3]);
    MPI_Iallreduce(sent[REDUCED], got[REDUCED], LONG_WORDS, MPI_UNSIGNED, MPI_SUM, comm, &requests[4]);
    MPI_Ibcast(broadcast, LONG_WORDS, MPI_UNSIGNED, root, comm, &requests[5]);
    MPI_Startall(5, persistent);
    MPI_Pready_range(PARTITIONS / 2, PARTITIONS - 1, persistent[0]);
    // The transfers are left at another stage in each round.
    for (int i = 0; i < round_now % 16; i++)
        MPI_Request_get_status(requests[4], &(int){0}, MPI_STATUS_IGNORE);
    compute_if_asked();
    MPI_Pready_range(0, PARTITIONS / 2 - 1, persistent[0]);
    MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    MPI_Waitall(5, persistent, MPI_STATUSES_IGNORE);
    for (int kind = PLAIN; kind <= PARTITIONED; kind++)
        expect_words(got[kind], LONG_WORDS, PREVIOUS, kind);
    expect_words(broadcast, LONG_WORDS, root, KINDS);
    for (int from = 0; from < size; from++) {
        expect_words(got[GATHERED] + (size_t)from * (LONG_WORDS / size), LONG_WORDS / size, from, GATHERED);
        for (int i = 0; i < LONG_WORDS; i++)
            got[REDUCED][i] -= word(round_now, from, REDUCED, i);
    }
    for (int i = 0; i < LONG_WORDS; i++)
        EXPECT_EQUAL(got[REDUCED][i], 0);
}

static void run_computing(void)
{
    const int part = LONG_WORDS / PARTITIONS, block = LONG_WORDS / size;
    MPI_Psend_init(sent[PARTITIONED], PARTITIONS, part, MPI_UNSIGNED, NEXT, 2, WORLD, MPI_INFO_NULL,
                   &persistent[0]);
    MPI_Precv_init(got[PARTITIONED], PARTITIONS, part, MPI_UNSIGNED, PREVIOUS, 2, WORLD, MPI_INFO_NULL,
                   &persistent[1]);
    MPI_Send_init(sent[PERSISTENT], LONG_WORDS, MPI_UNSIGNED, NEXT, 1, WORLD, &persistent[2]);
    MPI_Recv_init(got[PERSISTENT], LONG_WORDS, MPI_UNSIGNED, PREVIOUS, 1, WORLD, &persistent[3]);
    MPI_Allgather_init(sent[GATHERED], block, MPI_UNSIGNED, got[GATHERED], block, MPI_UNSIGNED, WORLD,
                       MPI_INFO_NULL, &persistent[4]);
    run_rounds(WORLD, compute_round);
    for (int i = 0; i < 5; i++)
        MPI_Request_free(&persistent[i]);
}

// ---- A flood

// Rank 0 never waits for rank 1, which sends nothing. A message's length varies with the round.
static void flood_round(MPI_Comm comm)
{
    int count = 4 << round_now % 12;
    for (int m = 0; m < 256; m++) {
        if (rank == 0) {
            fill(sent[0], count, 0, m);
            MPI_Send(sent[0], count, MPI_UNSIGNED, 1, 0, comm);
        } else {
            MPI_Recv(got[0], count, MPI_UNSIGNED, 0, 0, comm, MPI_STATUS_IGNORE);
            expect_words(got[0], count, 0, m);
        }
    }
}

static long peak_kilobytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void run_flood(void)
{
    MPI_Barrier(WORLD);
    long before = peak_kilobytes();
    run_rounds(WORLD, flood_round);
    if (rank == 0)
        printf("grew by %ld KB\n", peak_kilobytes() - before);
}

int main(int argc, char **argv)
{
    running_test = argv[1];
    bool has_threads = strcmp(running_test, "threads") == 0;
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (has_threads)
        run_threads();
    else if (strcmp(running_test, "spawn") == 0)
        run_spawned(argv);
    else if (strcmp(running_test, "compute") == 0)
        run_computing();
    else if (strcmp(running_test, "flood") == 0)
        run_flood();
    else
        run_joined(strcmp(running_test, "connect") == 0);
    MPI_Finalize();
    return 0;
}
