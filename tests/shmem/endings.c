// Two PEs that go wrong, or end, in the way that the argument names.
#include <mpi.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long flag, lock;

int main(int argc, char **argv)
{
#define IS(name) (argc > 1 && strcmp(argv[1], name) == 0)
    long on_stack = 0;
    if (IS("early"))
        shmem_quiet(); // early
    shmem_init();
    int me = shmem_my_pe();
    if (IS("stack"))
        shmem_long_p(&on_stack, 1, 1 - me); // stack
    if (IS("overrun"))
        shmem_getmem(&on_stack, &flag, 1 << 30, 0); // overrun
    if (IS("pe"))
        shmem_long_atomic_inc(&flag, 2); // pe
    if (IS("unequal"))
        shmem_malloc(64 << me); // unequal
    if (IS("free"))
        shmem_free(&flag); // free
    if (IS("unlock"))
        shmem_clear_lock(&lock); // unlock
    if (IS("context"))
        shmem_ctx_long_p((shmem_ctx_t)&flag, &flag, 1, 0); // context
    if (IS("set"))
        shmem_barrier(0, 1, 2, &flag); // set
    if (IS("wait") && me == 0)
        shmem_long_wait_until(&flag, SHMEM_CMP_GE, 3); // wait
    if (IS("lock"))
        shmem_set_lock(&lock);                                                // lock
    while (IS("poll") && me == 0 && shmem_long_atomic_fetch(&flag, 1) == 0) { // poll
    }
    if (IS("exit") && me == 1)
        shmem_global_exit((int)strtol(argv[2], NULL, 10));
    if (IS("limit") && shmem_malloc(3 << 20) && !shmem_malloc(8 << 20))
        puts("limited");
    for (int i = 0; IS("profile") && i < 5; i++)
        shmem_long_p(&flag, i, 1 - me); // profile
    if (IS("mpi")) {
        MPI_Init(&argc, &argv);
        MPI_Allreduce(MPI_IN_PLACE, &me, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Finalize();
        printf("sum %d\n", me);
    }
    shmem_barrier_all(); // barrier
    if (!IS("implicit"))
        shmem_finalize();
    return 0;
}
