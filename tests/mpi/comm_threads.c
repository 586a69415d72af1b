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

static void *read_properties(void *unused)
{
    for (int round = 0; round < 100 * ROUNDS; round++) {
        MPI_Datatype pair;
        MPI_Aint start = -1, extent = -1;
        int got[4] = {0};
        MPI_Type_contiguous(2, MPI_INT32_T, &pair);
        MPI_Comm_rank(WORLD, &got[0]);
        MPI_Comm_size(WORLD, &got[1]);
        MPI_Type_size(MPI_INT32_T, &got[2]);
        MPI_Type_size(pair, &got[3]);
        MPI_Type_get_extent(MPI_INT32_T, &start, &extent);
        EXPECT(got[0] == rank && got[1] == size && got[2] == 4 && got[3] == 8 && start == 0 && extent == 4);
        EXPECT_ERROR(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG);
        EXPECT_ERROR(MPI_Type_size(MPI_DATATYPE_NULL, got), MPI_ERR_TYPE);
        EXPECT_ERROR(MPI_Type_get_extent(MPI_INT32_T, &start, NULL), MPI_ERR_ARG);
        MPI_Type_free(&pair);
    }
    return unused;
}

// Some of these calls take the lock and some do not.
TEST(threads_read_properties_at_once)
{
    pthread_t threads[THREADS];
    return_errors();
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, read_properties, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}
