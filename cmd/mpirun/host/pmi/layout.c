#include "mpirun/host/pmi/layout.h"

#include "base/memory.h"
#include "mpirun/host/host.h"
#include "mpirun/text.h"

#include <string.h>

const struct node_layout *node_layout(void)
{
    static struct node_layout layout;
    if (layout.node_count)
        return &layout;
    size_t ranks = (size_t)host.launch.facts.rank_count, hosts = (size_t)host.setup.host_count;
    layout.node_of = allocate_zeroed(ranks, sizeof(int));
    layout.local_rank_of = allocate_zeroed(ranks, sizeof(int));
    layout.host_of_node = allocate_zeroed(hosts, sizeof(int));
    SCOPED int *node_of_host = allocate_zeroed(hosts, sizeof(int)),
               *seen = allocate_zeroed(hosts, sizeof(int));
    for (size_t rank = 0; rank < ranks; rank++) {
        int number = host.launch.ranks[rank].host;
        if (seen[number] == 0) {
            node_of_host[number] = layout.node_count;
            layout.host_of_node[layout.node_count++] = number;
        }
        layout.node_of[rank] = node_of_host[number];
        layout.local_rank_of[rank] = seen[number]++;
    }
    return &layout;
}

static int run_length(const int *nodes, int first, int end)
{
    int rank = first;
    while (rank < end && nodes[rank] == nodes[first])
        rank++;
    return rank - first;
}

// Each block is (first node, number of nodes, ranks on each). A reader repeats the blocks until all ranks are
// placed, so one period of a cyclic mapping is enough.
char *node_layout_as_vector(void)
{
    const int *nodes = node_layout()->node_of;
    int size = host.launch.facts.rank_count, period = run_length(nodes, 0, size);
    while (memcmp(nodes, nodes + period, (size_t)(size - period) * sizeof *nodes) != 0)
        period++;

    struct text text;
    FILE *out = text_open(&text);
    fputs("(vector", out);
    for (int rank = 0; rank < period;) {
        int first = nodes[rank], each = run_length(nodes, rank, period), count = 0;
        for (; rank < period && nodes[rank] == first + count && run_length(nodes, rank, period) == each;
             count++)
            rank += each;
        fprintf(out, ",(%d,%d,%d)", first, count, each);
    }
    fputs(")", out);
    fclose(out);
    return text.characters;
}
