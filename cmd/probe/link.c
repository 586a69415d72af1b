// Rank 0 sends a message whose tag says how many bytes rank 1 is to answer with. A tag of 0 ends that.
#include "probe/probe.h"

#include <mpi.h>

enum { SHORT_BYTES = 8, FIRST_LONG_BYTES = 1 << 16, LONGEST_BYTES = 1 << 22 };
static const double SECONDS_EACH = 0.02, SECONDS_LONG_ENOUGH = 0.1;

static char data[LONGEST_BYTES];

static void answer(void)
{
    for (;;) {
        MPI_Status asked;
        MPI_Recv(data, LONGEST_BYTES, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &asked);
        if (asked.MPI_TAG == 0)
            return;
        MPI_Send(data, asked.MPI_TAG, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
}

// The best of several tries, which is the one that other work disturbed least.
static double round_trip(int bytes_out, int bytes_back)
{
    double best = 0, first_start = MPI_Wtime(), start = first_start;
    for (int tries = 0; tries < 3 || start < first_start + SECONDS_EACH; tries++) {
        MPI_Send(data, bytes_out, MPI_BYTE, 1, bytes_back, MPI_COMM_WORLD);
        MPI_Recv(data, bytes_back, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        double end = MPI_Wtime();
        best = tries == 0 || end - start < best ? end - start : best;
        start = end;
    }
    return best;
}

// The bandwidth in the slower direction. A slow link is spared the longest messages.
static double bytes_a_second(void)
{
    for (int bytes = FIRST_LONG_BYTES;; bytes *= 8) {
        double out = round_trip(bytes, SHORT_BYTES), back = round_trip(SHORT_BYTES, bytes);
        double seconds = out > back ? out : back;
        if (bytes == LONGEST_BYTES || seconds > SECONDS_LONG_ENOUGH)
            return bytes / seconds;
    }
}

void probe_link(int rank)
{
    if (rank != 0) {
        answer();
        return;
    }
    round_trip(SHORT_BYTES, SHORT_BYTES); // makes the connection
    double latency = round_trip(SHORT_BYTES, SHORT_BYTES) / 2, bandwidth = bytes_a_second();
    MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    probe_say(json_pack("{sf sf}", "microseconds", latency * 1e6, "megabytes", bandwidth / 1e6));
}
