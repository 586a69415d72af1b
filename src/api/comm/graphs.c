// Graph topologies that every rank knows whole.
#include "api/calls.h"
#include "api/comm/topologies.h"

static int edges_before(const int *index, int node)
{
    return node == 0 ? 0 : index[node - 1];
}

static status check_graph(int nnodes, const int *index, const int *edges)
{
    TRY(check_list(index, nnodes, "nodes"));
    for (int node = 0; node < nnodes; node++)
        if (index[node] < edges_before(index, node))
            return fail(MPI_ERR_ARG, "the index falls from %d to %d at node %d", edges_before(index, node),
                        index[node], node);
    TRY(check_list(edges, edges_before(index, nnodes), "edges"));
    for (int i = 0; i < edges_before(index, nnodes); i++)
        if (edges[i] < 0 || edges[i] >= nnodes)
            return fail(MPI_ERR_ARG, "edge %d leads to node %d, in a graph of %d nodes", i, edges[i], nnodes);
    return OK;
}

static struct neighbours neighbours_of(const struct topology *graph, int node)
{
    int first = edges_before(graph->index, node), count = graph->index[node] - first;
    return (struct neighbours){count, count, graph->edges + first, graph->edges + first, false};
}

status api_graph_create(struct comm *comm_old, int nnodes, const int *index, const int *edges,
                        UNUSED bool reorder, struct comm **comm_graph)
{
    TRY(check_graph(nnodes, index, edges));
    TRY(comm_of_first_ranks(comm_old, nnodes, comm_graph));
    if (!*comm_graph)
        return OK;
    int edge_count = edges_before(index, nnodes);
    struct topology *graph = topology_new(MPI_GRAPH, (size_t)nnodes + (size_t)edge_count);
    graph->node_count = nnodes;
    graph->index = topology_store(graph, index, nnodes);
    graph->edges = topology_store(graph, edges, edge_count);
    graph->neighbours = neighbours_of(graph, comm_old->rank);
    (*comm_graph)->topology = graph;
    return OK;
}

status api_graph_map(struct comm *comm, int nnodes, const int *index, const int *edges, int *newrank)
{
    TRY(check_graph(nnodes, index, edges));
    return map_to_first_ranks(comm, nnodes, newrank);
}

status api_graphdims_get(struct comm *comm, int *nnodes, int *nedges)
{
    TRY(check_topology(comm, MPI_GRAPH));
    *nnodes = comm->topology->node_count;
    *nedges = edges_before(comm->topology->index, *nnodes);
    return OK;
}

status api_graph_get(struct comm *comm, int maxindex, int maxedges, int *index, int *edges)
{
    int node_count = 0, edge_count = 0;
    TRY(api_graphdims_get(comm, &node_count, &edge_count));
    TRY(give_integers("nodes", comm->topology->index, node_count, index, maxindex));
    return give_integers("edges", comm->topology->edges, edge_count, edges, maxedges);
}

status api_graph_neighbors_count(struct comm *comm, int rank, int *nneighbors)
{
    TRY(check_topology(comm, MPI_GRAPH));
    TRY(check_member("the rank", rank, comm->size));
    *nneighbors = neighbours_of(comm->topology, rank).source_count;
    return OK;
}

status api_graph_neighbors(struct comm *comm, int rank, int maxneighbors, int *neighbors)
{
    int count = 0;
    TRY(api_graph_neighbors_count(comm, rank, &count));
    return give_integers("neighbours", neighbours_of(comm->topology, rank).sources, count, neighbors,
                         maxneighbors);
}
