// ranks: 1 3
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "membership.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = 10 };
static MPI_Comm parents[THREADS];

static void *make_communicators(void *parent)
{
    int thread = (int)((MPI_Comm *)parent - parents), is_main = 1;
    char tag[] = {(char)('a' + thread), '\0'};
    MPI_Group group = group_of_parity(rank % 2);
    MPI_Is_thread_main(&is_main);
    EXPECT(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm made[4];
        MPI_Comm_split(parents[thread], rank % 2, 0, &made[0]);
        MPI_Comm_dup(made[0], &made[1]);
        MPI_Comm_create_group(MPI_COMM_WORLD, group, thread, &made[2]);
        MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made[3]);
        for (int i = 0; i < 4; i++)
            expect_peers(made[i], rank % 2, 2, count_of_parity(rank % 2));
    }
    MPI_Group_free(&group);
    return NULL;
}

TEST(threads_make_communicators_at_once)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
        pthread_create(&threads[i], NULL, make_communicators, &parents[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&parents[i]);
    }
}
