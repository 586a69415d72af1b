// traffic [ROUNDS]: seeded traffic of every kind among all ranks, checked word for word, until there is a
// file named "stop". Rank 0 prints a line after its third round, and after one that began with a file named
// "tick".
#define OWN_MAIN
#include "check.h"

#include <stdbool.h>
#include <unistd.h>

enum { MESSAGES = 24, WORDS_MAX = 1 << 19, WINDOW_WORDS = 1 << 16, UPDATES = 16 };

static int sent[MESSAGES][WORDS_MAX], got[MESSAGES][2 * WORDS_MAX];
static int exposed[1 + WINDOW_WORDS], copy[WINDOW_WORDS];

static int word(int round, int from, int message, int index)
{
    return (int)(((unsigned)round * 1000003U + (unsigned)from) * 8191U + (unsigned)message * 127U +
                 (unsigned)index);
}

// Every third message is sent with gaps, and every fourth received with them. All have one tag, so each must
// arrive in its turn.
static void exchange(int round, int to, int from, MPI_Datatype spaced)
{
    MPI_Request requests[2 * MESSAGES];
    int counts[MESSAGES];
    unsigned seed = (unsigned)round;
    for (int m = 0; m < MESSAGES; m++) {
        counts[m] = 1 + rand_r(&seed) % (WORDS_MAX / 8 >> rand_r(&seed) % 16) * (m % 3 ? 2 : 1);
        if (m == 1 && round % 3 == 1) // long enough for each of two TCP rails to splice its stripe
            counts[m] = WORDS_MAX;
        int step = m % 3 ? 1 : 2;
        for (int i = 0; i < counts[m]; i++)
            sent[m][(size_t)i * step] = word(round, rank, m, i);
        MPI_Isend(sent[m], counts[m], m % 3 ? MPI_INT : spaced, to, 0, MPI_COMM_WORLD, &requests[m]);
        MPI_Irecv(got[m], counts[m], m % 4 ? MPI_INT : spaced, from, 0, MPI_COMM_WORLD,
                  &requests[MESSAGES + m]);
    }
    // What has been sent must not be needed again.
    for (int m = 0; m < MESSAGES; m++) {
        MPI_Wait(&requests[m], MPI_STATUS_IGNORE);
        memset(sent[m], 0, (size_t)counts[m] * sizeof(int));
    }
    MPI_Waitall(MESSAGES, requests + MESSAGES, MPI_STATUSES_IGNORE);
    for (int m = 0; m < MESSAGES; m++)
        for (int i = 0; i < counts[m]; i++)
            EXPECT_EQUAL(got[m][m % 4 ? i : 2 * i], word(round, from, m, i));
}

static void access_window(int round, int to, int from, MPI_Win window)
{
    const int one = 1;
    for (int i = 0; i < WINDOW_WORDS; i++)
        sent[0][i] = word(round, rank, 0, i);
    MPI_Win_fence(0, window);
    MPI_Put(sent[0], WINDOW_WORDS, MPI_INT, to, 1, WINDOW_WORDS, MPI_INT, window);
    for (int i = 0; i < UPDATES; i++)
        MPI_Accumulate(&one, 1, MPI_INT, to, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(copy, WINDOW_WORDS, MPI_INT, to, 1, WINDOW_WORDS, MPI_INT, window);
    MPI_Win_fence(0, window);
    EXPECT_EQUAL(exposed[0], (round + 1) * UPDATES);
    for (int i = 0; i < WINDOW_WORDS; i++)
        EXPECT(copy[i] == sent[0][i] && exposed[1 + i] == word(round, from, 0, i));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock(MPI_LOCK_SHARED, to, 0, window);
    for (int i = 0, back = 0; i < UPDATES; i++) {
        MPI_Put(&i, 1, MPI_INT, to, 1, 1, MPI_INT, window);
        MPI_Win_flush(to, window);
        MPI_Get(&back, 1, MPI_INT, to, 1, 1, MPI_INT, window);
        MPI_Win_flush(to, window);
        EXPECT_EQUAL(back, i);
    }
    MPI_Win_unlock(to, window);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    MPI_Win window;
    MPI_Datatype spaced;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Win_create(exposed, sizeof exposed, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int round = 0, stop = 0; !stop; round++) {
        int distance = 1 + round % (size - 1), to = (rank + distance) % size,
            from = (rank + size - distance) % size;
        bool ticks = rank == 0 && unlink("tick") == 0;
        stop = access("stop", F_OK) == 0 || (argc > 1 && round + 1 == strtol(argv[1], NULL, 10));
        exchange(round, to, from, spaced);
        access_window(round, to, from, window);
        MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
        if (ticks || (rank == 0 && round == 2))
            dprintf(STDOUT_FILENO, "round\n");
    }
    MPI_Win_free(&window);
    MPI_Type_free(&spaced);
    MPI_Finalize();
    return 0;
}
