// Graph topologies in which a rank knows only its own edges.
#include "api/calls.h"
#include "api/comm/communicators.h"
#include "api/comm/topologies.h"
#include "base/memory.h"
#include "coll/coll.h"
#include "coll/sparse.h"

// The edges of one direction. `weights` may be MPI_UNWEIGHTED.
struct edge_list {
    int count;
    const int *ranks, *weights;
};

// Real programs name MPI_PROC_NULL as a neighbour, though the standard does not provide for it.
static status check_edges(const char *what, struct edge_list edges, const struct comm *comm,
                          bool null_allowed)
{
    bool weighted = edges.weights != MPI_UNWEIGHTED;
    TRY(check_list(edges.ranks, edges.count, what));
    if (weighted)
        TRY(check_list(edges.weights == MPI_WEIGHTS_EMPTY ? NULL : edges.weights, edges.count, "weights"));
    for (int i = 0; i < edges.count; i++) {
        if (edges.ranks[i] != MPI_PROC_NULL || !null_allowed)
            TRY(check_member("a neighbour", edges.ranks[i], comm->size));
        if (weighted && edges.weights[i] < 0)
            return fail(MPI_ERR_ARG, "the weight of edge %d is negative (%d)", i, edges.weights[i]);
    }
    return OK;
}

static struct comm *comm_with_edges(struct comm *parent, struct edge_list in, struct edge_list out,
                                    const struct info *info)
{
    struct topology *graph = topology_new(MPI_DIST_GRAPH, 2 * ((size_t)in.count + (size_t)out.count));
    graph->neighbours = (struct neighbours){.source_count = in.count, .destination_count = out.count};
    graph->neighbours.sources = topology_store(graph, in.ranks, in.count);
    graph->neighbours.destinations = topology_store(graph, out.ranks, out.count);
    graph->weighted = in.weights != MPI_UNWEIGHTED && out.weights != MPI_UNWEIGHTED;
    if (graph->weighted) {
        graph->source_weights = topology_store(graph, in.weights, in.count);
        graph->destination_weights = topology_store(graph, out.weights, out.count);
    }
    struct comm *comm = comm_for_program(comm_duplicate(parent), parent);
    comm->topology = graph;
    comm_take_hints(comm, info);
    return comm;
}

status api_dist_graph_create_adjacent(struct comm *comm_old, int indegree, const int *sources,
                                      const int *sourceweights, int outdegree, const int *destinations,
                                      const int *destweights, struct info *info, UNUSED bool reorder,
                                      struct comm **comm_dist_graph)
{
    struct edge_list in = {indegree, sources, sourceweights}, out = {outdegree, destinations, destweights};
    TRY(check_intracomm(comm_old));
    TRY(check_edges("sources", in, comm_old, true));
    TRY(check_edges("destinations", out, comm_old, true));
    TRY(coll_barrier(comm_old));
    *comm_dist_graph = comm_with_edges(comm_old, in, out, info);
    return OK;
}

// What is sent to each of an edge's two ends.
struct edge_end {
    struct route route;
    int neighbour, weight;
    int incoming;
};

// The edges that a rank names: the i-th leads from `sources[i]` to `destinations.ranks[i]`.
struct named_edges {
    const int *sources;
    struct edge_list destinations;
};

// The caller frees `*mine`, after a failure too.
static status deliver_ends(struct named_edges edges, struct comm *comm, struct edge_end **mine, int *count)
{
    const struct edge_list *to = &edges.destinations;
    struct edge_end *ends = allocate_zeroed(2 * (size_t)to->count, sizeof *ends), *end = ends;
    for (int i = 0; i < to->count; i++) {
        int weight = to->weights == MPI_UNWEIGHTED ? 0 : to->weights[i];
        *end++ = (struct edge_end){{.to = edges.sources[i]}, to->ranks[i], weight, false};
        *end++ = (struct edge_end){{.to = to->ranks[i]}, edges.sources[i], weight, true};
    }
    struct records records = {ends, end - ends, sizeof *ends};
    struct comm *own = comm_duplicate(comm);
    char label[COMM_LABEL_BYTES];
    status result = coll_exchange_sparse((struct oob_comm){own, 0, comm_label(comm, label), false}, &records);
    comm_free(own);
    *mine = records.items;
    *count = (int)records.count;
    return result;
}

// `room` takes twice `count` integers.
static struct edge_list pick_ends(const struct edge_end *ends, int count, bool incoming, bool weighted,
                                  int *room)
{
    struct edge_list list = {0, room, weighted ? room + count : MPI_UNWEIGHTED};
    for (int i = 0; i < count; i++) {
        if (ends[i].incoming == incoming) {
            room[list.count] = ends[i].neighbour;
            room[count + list.count++] = ends[i].weight;
        }
    }
    return list;
}

static status count_edges(int n, const int *degrees, int *total)
{
    TRY(check_list(degrees, n, "degrees"));
    for (int i = 0; i < n; i++)
        if (degrees[i] < 0 || __builtin_add_overflow(*total, degrees[i], total))
            return fail(MPI_ERR_ARG, "the degree of source %d is negative or too large (%d)", i, degrees[i]);
    return OK;
}

status api_dist_graph_create(struct comm *comm_old, int n, const int *sources, const int *degrees,
                             const int *destinations, const int *weights, struct info *info,
                             UNUSED bool reorder, struct comm **comm_dist_graph)
{
    struct edge_list named = {0, destinations, weights};
    TRY(check_intracomm(comm_old));
    TRY(check_edges("sources", (struct edge_list){n, sources, MPI_UNWEIGHTED}, comm_old, false));
    TRY(count_edges(n, degrees, &named.count));
    TRY(check_edges("destinations", named, comm_old, false));
    SCOPED int *source_of_edge = allocate_zeroed((size_t)named.count, sizeof(int));
    for (int i = 0, edge = 0; i < n; i++)
        for (int left = degrees[i]; left > 0; left--)
            source_of_edge[edge++] = sources[i];

    SCOPED struct edge_end *ends = NULL;
    int count = 0;
    TRY(coll_barrier(comm_old)); // unlike the sparse exchange, this detects a mismatched call
    TRY(deliver_ends((struct named_edges){source_of_edge, named}, comm_old, &ends, &count));
    SCOPED int *room = allocate(4 * (size_t)count * sizeof *room);
    bool weighted = weights != MPI_UNWEIGHTED;
    *comm_dist_graph =
        comm_with_edges(comm_old, pick_ends(ends, count, true, weighted, room),
                        pick_ends(ends, count, false, weighted, room + 2 * (size_t)count), info);
    return OK;
}

status api_dist_graph_neighbors_count(struct comm *comm, int *indegree, int *outdegree, bool *weighted)
{
    TRY(check_topology(comm, MPI_DIST_GRAPH));
    *indegree = comm->topology->neighbours.source_count;
    *outdegree = comm->topology->neighbours.destination_count;
    *weighted = comm->topology->weighted;
    return OK;
}

static status give_weights(const int *stored, int count, int *weights, int room)
{
    bool wanted = stored && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
    return wanted ? give_integers("weights", stored, count, weights, room) : OK;
}

status api_dist_graph_neighbors(struct comm *comm, int maxindegree, int *sources, int *sourceweights,
                                int maxoutdegree, int *destinations, int *destweights)
{
    TRY(check_topology(comm, MPI_DIST_GRAPH));
    const struct topology *graph = comm->topology;
    const struct neighbours *all = &graph->neighbours;
    TRY(give_integers("sources", all->sources, all->source_count, sources, maxindegree));
    TRY(give_integers("destinations", all->destinations, all->destination_count, destinations, maxoutdegree));
    TRY(give_weights(graph->source_weights, all->source_count, sourceweights, maxindegree));
    return give_weights(graph->destination_weights, all->destination_count, destweights, maxoutdegree);
}
