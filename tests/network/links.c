// links SCENARIO: traffic for the tests to disturb. Where one link matters, it is that of ranks 1 and 2.
#define OWN_MAIN
#include "check.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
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

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(10000);
}

// No pair has a connection until there is a file named "stop".
static void wait_before_connecting(void)
{
    if (rank == 1)
        say("ready");
    await_file("stop");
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

static bool is_stopped(int process)
{
    char path[64], line[128] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", process);
    FILE *file = fopen(path, "r");
    EXPECT(file && fgets(line, sizeof line, file));
    fclose(file);
    return strstr(line, ") T") != NULL;
}

static void access_rank_2(bool puts, char *data, MPI_Win window)
{
    expect_success(puts ? MPI_Put(data, LONG_BYTES, MPI_BYTE, 2, 0, LONG_BYTES, MPI_BYTE, window)
                        : MPI_Get(data, LONG_BYTES, MPI_BYTE, 2, 0, LONG_BYTES, MPI_BYTE, window));
}

// Rank 2 is stopped, so that rank 1's transfer cannot end before it is killed. Its daemon is stopped too, so
// that the launcher cannot end the job before rank 1 has noticed.
static void kill_the_target(bool puts)
{
    char *data = calloc(LONG_BYTES, 1);
    int target[] = {getpid(), getppid()};
    MPI_Win window = MPI_WIN_NULL;
    MPI_Bcast(target, 2, MPI_INT, 2, MPI_COMM_WORLD);
    MPI_Win_create(data, rank == 2 ? LONG_BYTES : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == 0) {
        MPI_Send(NULL, 0, MPI_INT, 1, 1, MPI_COMM_WORLD);
        pause();
    } else if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, window);
        access_rank_2(puts, data, window); // brings the key that the library needs for the next
        MPI_Win_flush(2, window);
        for (int i = 0; i < 2; i++) {
            kill(target[i], SIGSTOP);
            while (!is_stopped(target[i]))
                usleep(1000);
        }
        access_rank_2(puts, data, window);
        kill(target[0], SIGKILL);
        expect_success(MPI_Win_flush(2, window));
        fail_test(__LINE__, "a transfer with a dead rank succeeded");
    }
    MPI_Win_free(&window);
    free(data);
}

static bool is_tcp_socket(int descriptor)
{
    int protocol = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof protocol});
    return protocol == IPPROTO_TCP;
}

// The others see rank 1's connections close a moment before it says why.
static void abort_after_closing(void)
{
    greet_all();
    if (rank != 1)
        return;
    for (int descriptor = 3; descriptor < 256; descriptor++)
        if (is_tcp_socket(descriptor))
            shutdown(descriptor, SHUT_RDWR);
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

// Rank 0 stays out of MPI until rank 1 has its long message.
static void send_and_stay_away(void)
{
    enum { BYTES = 1 << 20 };
    static char data[BYTES];
    MPI_Request request = MPI_REQUEST_NULL;
    for (int round = 0; round < 3; round++)
        greet_all();
    if (rank == 0) {
        data[BYTES - 1] = 7;
        MPI_Isend(data, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        await_file("received");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        close(creat("received", 0600));
    }
    EXPECT_EQUAL(data[BYTES - 1], 7);
}

// Rank 0 sends until its buffers are full, and stays out of MPI until rank 1 has each message whose send is
// complete. The size of a file says how many those are.
static void fill_buffers_and_stay_away(int bytes)
{
    char *data = calloc((size_t)bytes, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    struct stat sent = {0};
    greet_all();
    for (int descriptor = 3; descriptor < 256; descriptor++)
        if (is_tcp_socket(descriptor))
            setsockopt(descriptor, SOL_SOCKET, SO_SNDBUF, &(int){20000}, sizeof(int));
    if (rank == 0) {
        await_file("away");
        for (int is_done = 1; is_done; sent.st_size += is_done) {
            MPI_Isend(data, bytes, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
            MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
        }
        close(creat("count", 0600));
        EXPECT(truncate("count", sent.st_size) == 0 && rename("count", "sent") == 0);
        await_file("received");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        close(creat("away", 0600));
        await_file("sent");
        EXPECT(stat("sent", &sent) == 0 && sent.st_size > 0);
        for (int i = 0; i <= sent.st_size; i++) {
            if (i == sent.st_size)
                close(creat("received", 0600));
            MPI_Recv(data, bytes, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    free(data);
}

// Rank 0 computes, and tests now and then, while rank 1 stays away with a message unacknowledged.
static void compute_on_both_ends(unsigned seconds)
{
    MPI_Request request = MPI_REQUEST_NULL;
    greet_all();
    if (rank == 0) {
        MPI_Issend(NULL, 0, MPI_INT, 1, 1, MPI_COMM_WORLD, &request);
        for (int is_done = 0; !is_done; expect_success(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE)))
            for (double until = MPI_Wtime() + 0.002; MPI_Wtime() < until;) {
            }
    } else {
        sleep(seconds);
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

// Rank 0 meets one new peer after another.
static void greet_in_turn(void)
{
    for (int other = 1; other < size; other++)
        if (rank == 0)
            expect_success(MPI_Ssend(NULL, 0, MPI_INT, other, 1, MPI_COMM_WORLD));
        else if (rank == other)
            expect_success(MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    MPI_Finalize();
    exit(0);
}

// An adapter may be unable to register what is read-only, or more than ulimit -l.
static void send_constants(void)
{
    enum { WORDS = 1 << 20 };
    static int got[WORDS];
    int *constants = mmap(NULL, sizeof got, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win window = MPI_WIN_NULL;
    for (int i = 0; i < WORDS; i++)
        constants[i] = i;
    EXPECT(mprotect(constants, sizeof got, PROT_READ) == 0);
    MPI_Sendrecv(constants, WORDS, MPI_INT, !rank, 0, got, WORDS, MPI_INT, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    EXPECT(memcmp(got, constants, sizeof got) == 0);
    memset(got, 0, sizeof got);
    MPI_Win_create(got, sizeof got, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    for (int round = 0; round < 2; round++) {
        MPI_Win_fence(0, window);
        MPI_Put(constants, WORDS, MPI_INT, !rank, 0, WORDS, MPI_INT, window);
    }
    MPI_Win_fence(0, window);
    EXPECT(memcmp(got, constants, sizeof got) == 0);
    MPI_Win_free(&window);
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
    if (strcmp(scenario, "late") == 0)
        wait_before_connecting();
    if (strcmp(scenario, "away") == 0)
        send_and_stay_away();
    if (strcmp(scenario, "fill") == 0)
        fill_buffers_and_stay_away((int)strtol(argv[2], NULL, 10));
    if (strcmp(scenario, "both") == 0)
        compute_on_both_ends((unsigned)strtoul(argv[2], NULL, 10));
    if (strcmp(scenario, "turns") == 0)
        greet_in_turn();
    if (strcmp(scenario, "constants") == 0)
        send_constants();
    if (strcmp(scenario, "idle") == 0)
        wait_on_an_idle_link();
    if (strcmp(scenario, "kill") == 0)
        kill_the_target(strcmp(argv[2], "put") == 0);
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
