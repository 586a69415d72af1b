// ranks: 2 4
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "random_program.h"

#include <pthread.h>

enum { THREADS_MAX = 4 };

struct thread {
    pthread_t id;
    int seed;
    MPI_Comm comm;
};

static void *run_thread(void *subject)
{
    const struct thread *thread = subject;
    run_program(thread->seed, thread->comm);
    return NULL;
}

TEST(threads_run_random_programs_side_by_side)
{
    for (int i = 0; i < number_from("SEEDS", 2); i++) {
        struct thread threads[THREADS_MAX];
        int seed = number_from("FIRST_SEED", 100 * size) + i, count = 2 + seed % (THREADS_MAX - 1);
        for (int t = 0; t < count; t++) {
            threads[t].seed = seed * THREADS_MAX + t;
            MPI_Comm_dup(WORLD, &threads[t].comm);
            EXPECT_EQUAL(pthread_create(&threads[t].id, NULL, run_thread, &threads[t]), 0);
        }
        for (int t = 0; t < count; t++)
            pthread_join(threads[t].id, NULL);
    }
}
