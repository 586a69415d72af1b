#include "base/memory.h"
#include "probe/probe.h"

#include <mpi.h>
#include <unistd.h>

enum { NAP_MICROSECONDS = 2000, SPARE_SECONDS = 5 };

static void say_unreachable(int from, int to, const char *cause)
{
    probe_say(json_pack("{si si ss}", "from", from, "to", to, "cause", cause));
}

// TCP fails a send after silence_timeout, and says why. UCX and libfabric may try for ever.
static double deadline(void)
{
    const char *silence = getenv("DUNLIN_SILENCE_TIMEOUT");
    return MPI_Wtime() + 2 * (silence ? strtod(silence, NULL) : 0) + SPARE_SECONDS;
}

static void await_call(int from, int to, MPI_Request *call, int error, double until)
{
    int done = 0;
    while (!error && !(error = MPI_Test(call, &done, MPI_STATUS_IGNORE)) && !done && MPI_Wtime() < until)
        usleep(NAP_MICROSECONDS);
    char cause[MPI_MAX_ERROR_STRING] = "no answer";
    int length = 0;
    if (error)
        MPI_Error_string(error, cause, &length);
    if (error || !done)
        say_unreachable(from, to, cause);
}

// No rank waits for its receives, since a send may never arrive. MPI_Finalize completes those that do.
void probe_routes(int rank, int size)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    SCOPED MPI_Request *requests = allocate_zeroed((size_t)size, sizeof(MPI_Request));
    SCOPED int *errors = allocate_zeroed((size_t)size, sizeof *errors);
    for (int caller = 0; caller < rank; caller++) {
        MPI_Irecv(NULL, 0, MPI_BYTE, caller, 0, MPI_COMM_WORLD, &requests[caller]);
        MPI_Request_free(&requests[caller]);
    }
    for (int callee = rank + 1; callee < size; callee++)
        errors[callee] = MPI_Issend(NULL, 0, MPI_BYTE, callee, 0, MPI_COMM_WORLD, &requests[callee]);
    double until = deadline();
    for (int callee = rank + 1; callee < size; callee++)
        await_call(rank, callee, &requests[callee], errors[callee], until);
    probe_say(json_pack("{sb}", "finished", 1));
}
