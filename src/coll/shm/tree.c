#include "coll/shm/tree.h"

#include "base/memory.h"

#include <string.h>

static uint64_t domain_of(place place, int level)
{
    return (uint64_t)place >> level * PLACE_LEVEL_BITS;
}

// Brings the ranks of each domain together, behind its lowest. Otherwise they keep their order.
static void group_by_domain(int *ranks, int size, const place *places, int level)
{
    for (int end = 1; end < size; end++) {
        int next = end;
        while (next < size &&
               domain_of(places[ranks[next]], level) != domain_of(places[ranks[end - 1]], level))
            next++;
        if (next == size)
            continue;
        int rank = ranks[next];
        memmove(ranks + end + 1, ranks + end, (size_t)(next - end) * sizeof *ranks);
        ranks[end] = rank;
    }
}

struct host_tree_builder {
    struct host_tree *tree;
    const place *places;
    int radix, rank, node_count;
};

// Whether a domain of this level begins at `position`. Below the caches, each rank is a domain.
static bool begins_domain(const struct host_tree_builder *builder, int position, int level)
{
    const int *ranks = builder->tree->ranks;
    return level < 0 || domain_of(builder->places[ranks[position]], level) !=
                            domain_of(builder->places[ranks[position - 1]], level);
}

static int count_domains(const struct host_tree_builder *builder, const struct host_node *node, int level)
{
    int count = 1;
    for (int position = node->first + 1; position < node->first + node->size; position++)
        count += begins_domain(builder, position, level);
    return count;
}

// A node's children are its largest domains, or groups of those if they are too many.
static void divide(struct host_tree_builder *builder, struct host_node *node)
{
    if (node->size == 1) {
        if (builder->tree->ranks[node->first] == builder->rank)
            builder->tree->leaf = node;
        return;
    }
    int level = PLACE_LEVELS, domains = 1, each = 1;
    while (domains == 1)
        domains = count_domains(builder, node, --level);
    while ((int64_t)each * builder->radix < domains)
        each *= builder->radix;

    struct host_node *children = &builder->tree->nodes[builder->node_count];
    for (int position = node->first, domain = 0; position < node->first + node->size; position++) {
        if ((position == node->first || begins_domain(builder, position, level)) && domain++ % each == 0)
            children[node->child_count++] = (struct host_node){.first = position, .parent = node};
        children[node->child_count - 1].size++;
    }
    node->children = children;
    builder->node_count += node->child_count;
    for (int i = 0; i < node->child_count; i++) {
        divide(builder, &children[i]);
        node->height = (int)larger(node->height, children[i].height + 1);
    }
}

struct host_tree *host_tree_new(const place *places, int size, int radix, int rank, bool keeps_rank_order)
{
    struct host_tree *tree =
        allocate_zeroed(1, sizeof *tree + (size_t)size * (2 * sizeof *tree->nodes + sizeof(int)));
    int *ranks = (int *)&tree->nodes[2 * (size_t)size];
    for (int position = 0; position < size; position++)
        ranks[position] = position;
    for (int level = 0; level < PLACE_LEVELS && !keeps_rank_order; level++)
        group_by_domain(ranks, size, places, level);
    tree->ranks = ranks;
    tree->nodes[0].size = size;
    divide(&(struct host_tree_builder){tree, places, radix, rank, 1}, tree->nodes);
    return tree;
}
