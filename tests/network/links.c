// links SCENARIO: traffic for test_networks.py to disturb. Where one link matters, it is that of ranks 1
// and 2.
#define OWN_MAIN
#include "check.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LONG_BYTES = 32 << 20 };

static void say(const char *words)
{
    puts(words);
    fflush(stdout);
}

static void greet_all(void)
{
    int *got = calloc((size_t)size, sizeof *got);
    MPI_Request *requests = calloc(2 * (size_t)size, sizeof(MPI_Request));
    for (int other = 0; other < size; other++) {
        MPI_Irecv(&got[other], 1, MPI_INT, other, 0, MPI_COMM_WORLD, &requests[other]);
        MPI_Isend(&rank, 1, MPI_INT, other, 0, MPI_COMM_WORLD, &requests[size + other]);
    }
    MPI_Waitall(2 * size, requests, MPI_STATUSES_IGNORE);
    for (int other = 0; other < size; other++)
        EXPECT_EQUAL(got[other], other);
    free(got);
    free(requests);
}

static void expect_success(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    if (code == MPI_SUCCESS)
        return;
    MPI_Error_string(code, text, &length);
    say(text);
    MPI_Abort(MPI_COMM_WORLD, class_of(code) == MPI_ERR_PROC_ABORTED ? 42 : 1);
}

// Until there is a file named "stop".
static void bounce(void)
{
    for (int count = 0, stop = 0; !stop; count++) {
        int mine[] = {count, access("stop", F_OK) == 0}, theirs[2];
        expect_success(MPI_Sendrecv(mine, 2, MPI_INT, 3 - rank, 0, theirs, 2, MPI_INT, 3 - rank, 0,
                                    MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        EXPECT_EQUAL(theirs[0], count);
        stop = mine[1] || theirs[1];
        if (count == 0 && rank == 1)
            say("ready");
        usleep(10000);
    }
}

static void wait_on_an_idle_link(void)
{
    greet_all();
    if (rank == 2)
        pause();
    if (rank != 1)
        return;
    say("ready");
    expect_success(MPI_Recv(NULL, 0, MPI_INT, 2, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

// The others see rank 1's connections close a moment before it says why.
static void abort_after_closing(void)
{
    greet_all();
    if (rank != 1)
        return;
    for (int descriptor = 3; descriptor < 256; descriptor++) {
        int protocol = 0;
        getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
        if (protocol == IPPROTO_TCP)
            shutdown(descriptor, SHUT_RDWR);
    }
    usleep(20000);
    MPI_Abort(MPI_COMM_WORLD, 42);
}

// Rank 2 computes while rank 1 has filled its buffers, and while rank 0 is trying to connect.
static void compute_with_full_buffers(unsigned seconds)
{
    char *data = calloc(LONG_BYTES, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        expect_success(MPI_Send(NULL, 0, MPI_INT, 2, 1, MPI_COMM_WORLD));
    } else if (rank == 1) {
        data[LONG_BYTES - 1] = 7;
        MPI_Isend(data, LONG_BYTES, MPI_BYTE, 2, 0, MPI_COMM_WORLD, &request);
        MPI_Send(NULL, 0, MPI_INT, 2, 1, MPI_COMM_WORLD);
        MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD);
    } else {
        MPI_Irecv(data, LONG_BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Recv(NULL, 0, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        sleep(seconds);
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if (rank > 0)
        expect_success(MPI_Wait(&request, MPI_STATUS_IGNORE));
    EXPECT_EQUAL(data[LONG_BYTES - 1], rank ? 7 : 0);
    free(data);
}

static void show_what_is_loaded(void)
{
    char command[128];
    snprintf(command, sizeof command, "cat /proc/%d/maps; ss -Hltnp | grep pid=%d,", getpid(), getpid());
    EXPECT(system(command) != -1); // NOLINT(cert-env33-c)
}

static void on_signal(int signal)
{
    _exit(signal);
}

static void finish(void)
{
    greet_all();
    MPI_Finalize();
    if (rank == 0)
        say("ok");
}

int main(int argc, char **argv)
{
    const int signals[] = {SIGHUP, SIGINT, SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM};
    const char *scenario = argv[1];
    for (size_t i = 0; strcmp(scenario, "signals") == 0 && i < sizeof signals / sizeof *signals; i++)
        signal(signals[i], on_signal);
    if (strcmp(scenario, "atexit") == 0)
        atexit(finish);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (strcmp(scenario, "bounce") == 0 && rank > 0)
        bounce();
    if (strcmp(scenario, "idle") == 0)
        wait_on_an_idle_link();
    if (strcmp(scenario, "compute") == 0)
        compute_with_full_buffers((unsigned)strtoul(argv[2], NULL, 10));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    if (strcmp(scenario, "abort") == 0)
        abort_after_closing();
    greet_all();
    if (strcmp(scenario, "loaded") == 0)
        show_what_is_loaded();
    for (size_t i = 0; strcmp(scenario, "signals") == 0 && i < sizeof signals / sizeof *signals; i++)
        EXPECT(signal(signals[i], SIG_DFL) == on_signal);
    if (strcmp(scenario, "atexit") != 0)
        finish();
    return 0;
}
