// crashes NAME: a program that crashes. Tests find its lines by their comments.
#include "comm/scenarios.h"

#include <signal.h>
#include <unistd.h>

__attribute__((noinline, no_sanitize("undefined"))) static void store_at(volatile int *address)
{
    *address = 1; // the bad store
}

static void bad_store(void)
{
    start();
    if (rank == 1)
        store_at((int *)(intptr_t)(16 * size)); // its caller
    MPI_Barrier(MPI_COMM_WORLD);
}

__attribute__((no_sanitize("undefined"))) static void wild_call(void)
{
    start();
    void (*volatile nowhere)(void) = (void (*)(void))(intptr_t)(16 * size);
    nowhere(); // the wild call
    MPI_Barrier(MPI_COMM_WORLD);
}

__attribute__((noinline)) static int recurse(volatile int depth)
{
    return depth < 0 ? 0 : recurse(depth + 1) + depth;
}

static void overflow(void)
{
    start();
    if (rank == 1)
        printf("%d\n", recurse(0));
    MPI_Barrier(MPI_COMM_WORLD);
}

static void leave_with_9(int number)
{
    _exit(number == SIGSEGV ? 9 : 1);
}

static void bad_store_with_own_handler(void)
{
    signal(SIGSEGV, leave_with_9);
    bad_store();
}

int main(int argc, char **argv)
{
    (void)argc;
    return play((struct scenario[]){SCENARIO(bad_store),
                                    SCENARIO(wild_call),
                                    SCENARIO(overflow),
                                    SCENARIO(bad_store_with_own_handler),
                                    {0}},
                argv);
}
