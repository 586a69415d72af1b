// A profiling tool in C, which replaces both names of some calls, and prints those that it sees.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#define REPLACE(name, parameters, as_expected, ...)                                                          \
    int name parameters                                                                                      \
    {                                                                                                        \
        puts((as_expected) ? #name : "wrong arguments");                                                     \
        return ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))(__VA_ARGS__);                                  \
    }
#define REPLACE_BOTH(name, ...) REPLACE(name, __VA_ARGS__) REPLACE(P##name, __VA_ARGS__)

REPLACE_BOTH(MPI_Init, (int *argc, char ***argv), !argc && !argv, argc, argv)
REPLACE_BOTH(MPI_Allreduce,
             (const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm),
             sendbuf == MPI_IN_PLACE && count == 1 && datatype == MPI_INTEGER && op == MPI_SUM &&
                 comm == MPI_COMM_WORLD,
             sendbuf, recvbuf, count, datatype, op, comm)
REPLACE_BOTH(MPI_Barrier, (MPI_Comm comm), comm == MPI_COMM_WORLD, comm)
REPLACE_BOTH(MPI_Pcontrol, (int level, ...), level == 3, level)
REPLACE_BOTH(MPI_Finalize, (void), 1, )
