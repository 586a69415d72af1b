// Atomics, signalled puts and ping-pongs round a ring of PEs, in rounds (network/rounds.h), checked word for
// word.
#define OWN_MAIN
#include "check.h"
#include "network/rounds.h"

#include <shmem.h>

enum { TURNS = 16, WORDS_MAX = 1 << 17 };

static unsigned sent[WORDS_MAX], ping[WORDS_MAX];
static uint64_t pings;
static long counter, swapped, pongs;
static int stop;

static void update_atomically(long turn)
{
    shmem_long_atomic_add(&counter, 2, NEXT);
    shmem_fence();
    EXPECT_EQUAL(shmem_long_atomic_fetch_inc(&counter, NEXT), 3 * turn + 2);
    EXPECT_EQUAL(shmem_long_atomic_compare_swap(&swapped, 2 * turn, 2 * turn + 1, NEXT), 2 * turn);
    EXPECT_EQUAL(shmem_long_atomic_swap(&swapped, 2 * turn + 2, NEXT), 2 * turn + 1);
}

// The pong goes back in the heap. A put that lands twice would overwrite the zeros.
static void ping_pong(int round, long turn, unsigned *pong)
{
    uint64_t seed = (uint64_t)turn;
    int message = (int)(turn % TURNS), count = 1 + (int)random_below(&seed, WORDS_MAX >> message);
    size_t bytes = (size_t)count * sizeof(unsigned);
    for (int i = 0; i < count; i++)
        sent[i] = word(round, rank, message, i);
    shmem_putmem_signal(ping, sent, bytes, &pings, 1, SHMEM_SIGNAL_ADD, NEXT);
    memset(sent, 0, bytes);
    EXPECT_EQUAL(shmem_signal_wait_until(&pings, SHMEM_CMP_GT, (uint64_t)turn), turn + 1);
    for (int i = 0; i < count; i++)
        EXPECT_EQUAL(ping[i], word(round, PREVIOUS, message, i));
    shmem_putmem(pong, ping, bytes, PREVIOUS);
    memset(ping, 0, bytes);
    shmem_fence();
    shmem_long_p(&pongs, turn + 1, PREVIOUS);
    shmem_long_wait_until(&pongs, SHMEM_CMP_NE, turn);
    EXPECT_EQUAL(pongs, turn + 1);
    for (int i = 0; i < count; i++)
        EXPECT_EQUAL(pong[i], word(round, rank, message, i));
    memset(pong, 0, bytes);
}

int main(void)
{
    shmem_init();
    rank = shmem_my_pe();
    size = shmem_n_pes();
    unsigned *pong = shmem_calloc(WORDS_MAX, sizeof *pong);
    for (int round = 0, is_last = 0; !is_last; round++) {
        if (rank == 0)
            stop = lead_round(round);
        for (long turn = (long)round * TURNS; turn < (round + 1L) * TURNS; turn++) {
            update_atomically(turn);
            ping_pong(round, turn, pong);
        }
        shmem_barrier_all();
        EXPECT_EQUAL(counter, 3L * TURNS * (round + 1));
        for (int i = 0; i < WORDS_MAX; i++)
            EXPECT(ping[i] == 0 && pong[i] == 0);
        is_last = shmem_int_g(&stop, 0);
        shmem_barrier_all();
    }
    shmem_free(pong);
    shmem_finalize();
    return 0;
}
