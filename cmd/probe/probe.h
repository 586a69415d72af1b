// The MPI program that `dunlin doctor` runs: dunlin-probe TASK DIRECTORY. It answers with lines of JSON.
#pragma once

#include <jansson.h>

// Prints the record as one line, and frees it.
void probe_say(json_t *record);

// What this host allows and has. It needs no MPI, and so works where MPI_Init would not.
json_t *probe_facts(const char *directory);

// Each rank sends to all higher ranks, and says which it cannot reach.
void probe_routes(int rank, int size);

// Rank 0 measures its link to rank 1.
void probe_link(int rank);
