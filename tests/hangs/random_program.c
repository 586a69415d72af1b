// random_program SEED [broken]: all ranks draw the same list of events and play their parts in its order,
// so the program cannot deadlock. In a broken one a sender skips one event, so it must; the receiver then
// prints what it is going to wait for.
#define OWN_MAIN
#include "check.h"

#include <stdbool.h>
#include <unistd.h>

enum { EVENTS = 40, LONG_COUNT = 100000, PAUSE_MICROSECONDS = 600000 };

static int data[LONG_COUNT];

struct message {
    int from, to, tag, count, style;
};

static void send(struct message message)
{
    MPI_Request request;
    if (message.style & 1) {
        MPI_Ssend(data, message.count, MPI_INT, message.to, message.tag, MPI_COMM_WORLD);
    } else {
        MPI_Isend(data, message.count, MPI_INT, message.to, message.tag, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

static void receive(struct message message)
{
    MPI_Request request;
    int source = message.style & 2 ? MPI_ANY_SOURCE : message.from;
    if (message.style & 4)
        MPI_Probe(source, message.tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(data, message.count, MPI_INT, source, message.tag, MPI_COMM_WORLD, &request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
}

static struct message draw_message(uint64_t *seed, int tag)
{
    struct message message = {.from = (int)random_below(seed, (uint64_t)size), .tag = tag};
    message.to = (message.from + 1 + (int)random_below(seed, (uint64_t)size - 1)) % size;
    message.count = random_below(seed, 4) ? 1 : LONG_COUNT;
    message.style = (int)random_below(seed, 8);
    return message;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    uint64_t seed = strtoull(argv[1], NULL, 10);
    int special = (int)random_below(&seed, EVENTS);
    bool broken = argc > 2;
    for (int event = 0; event < EVENTS; event++) {
        struct message message = draw_message(&seed, event);
        int kind = event == special ? 0 : (int)random_below(&seed, 6);
        if (event == special && rank == message.from && !broken)
            usleep(PAUSE_MICROSECONDS);
        if (event == special && rank == message.to && broken) {
            printf("%d %d\n", rank, event);
            fflush(stdout);
        }
        if (kind == 4)
            MPI_Allreduce(MPI_IN_PLACE, data, message.count, MPI_INT, MPI_BOR, MPI_COMM_WORLD);
        else if (kind == 5)
            MPI_Bcast(data, message.count, MPI_INT, message.from, MPI_COMM_WORLD);
        else if (rank == message.to)
            receive(message);
        else if (rank == message.from && !(broken && event == special))
            send(message);
    }
    MPI_Finalize();
    return 0;
}
