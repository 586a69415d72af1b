#include "probe/probe.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void probe_say(json_t *record)
{
    json_dumpf(record, stdout, JSON_COMPACT);
    json_decref(record);
    putchar('\n');
    fflush(stdout);
}

int main(int argc, char **argv)
{
    const char *own_rank = getenv("PMI_RANK");
    if (argc != 3 || !own_rank) {
        fputs("dunlin: this program is only for dunlin doctor\n", stderr);
        return 1;
    }
    const char *task = argv[1];
    if (strcmp(task, "facts") == 0 && strcmp(own_rank, "0") == 0)
        probe_say(probe_facts(argv[2]));
    if (strcmp(task, "routes") == 0)
        setenv("DUNLIN_EXPLAIN", "1", 1);

    int rank = 0, size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(task, "routes") == 0)
        probe_routes(rank, size);
    if (strcmp(task, "link") == 0)
        probe_link(rank);
    return MPI_Finalize();
}
