// The tree of reductions on hosts of 128 ranks, in blocks and dealt round the packages: its shape, and the
// cache lines on the critical path of the collectives that climb it.
#include "coll/shm/tree.h"

#include "coll/shm/algorithms.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

enum { RANKS = 128, RADIX = 8 };

static place places[RANKS];

static bool differ(int a, int b, int level)
{
    return (places[a] ^ places[b]) >> level * PLACE_LEVEL_BITS != 0;
}

// ---- The shape

struct census {
    int visits[RANKS];
    int crossings[PLACE_LEVELS]; // edges between caches, NUMA nodes and packages
};

static void walk(const struct host_tree *tree, const struct host_node *node, struct census *census)
{
    int head = tree->ranks[node->first], position = node->first;
    census->visits[head] += node->size == 1;
    assert(node->child_count <= RADIX);
    for (const struct host_node *child = node->children; child && position < node->first + node->size;
         child++) {
        assert(child->first == position && child->parent == node && child->height < node->height);
        assert(tree->ranks[child->first] >= head);
        position += child->size;
        for (int level = 0; level < PLACE_LEVELS; level++)
            census->crossings[level] += differ(head, tree->ranks[child->first], level);
        walk(tree, child, census);
    }
}

static void check_shape(int caches, int nodes, int packages, int height)
{
    for (int in_order = 0; in_order < 2; in_order++) {
        struct census census = {0};
        struct host_tree *tree = host_tree_new(places, RANKS, RADIX, 77, in_order);
        walk(tree, tree->nodes, &census);
        assert(tree->nodes->height <= height && tree->ranks[tree->leaf->first] == 77);
        for (int rank = 0; rank < RANKS; rank++)
            assert(census.visits[rank] == 1 && (!in_order || tree->ranks[rank] == rank));
        // No tree that joins them all can do with fewer.
        assert(in_order || (census.crossings[0] == caches - 1 && census.crossings[1] == nodes - 1 &&
                            census.crossings[2] == packages - 1));
        free(tree);
    }
}

// ---- The critical path. A rank fetches one line at a time, from the rank that wrote it last.

struct path {
    int64_t lines, between_caches, between_packages;
};

// What each rank has been through when it last published or marked, and by now.
static struct path marked[RANKS][RANKS / RADIX], now[RANKS];

static void fetch(int reader, int writer, int height, int64_t lines)
{
    struct path *path = &now[reader];
    if (reader == writer)
        return;
    if (marked[writer][height].lines > path->lines)
        *path = marked[writer][height];
    path->lines += lines;
    path->between_caches += lines * differ(reader, writer, 0);
    path->between_packages += lines * differ(reader, writer, PLACE_LEVELS - 1);
}

// Each share that has a part of the range costs its owner's slot as well.
static void fetch_shares(const struct host_tree *tree, const struct host_node *node, int64_t bytes,
                         int reader, struct range range)
{
    struct shares shares = shares_of_node(tree, node, bytes, CACHE_LINE);
    for (int share = 0; share < shares.count; share++) {
        int64_t part =
            smaller(range.end, (share + 1) * shares.length) - larger(range.start, share * shares.length);
        if (part > 0)
            fetch(reader, share_owner(&shares, share), node->height,
                  1 + (part + CACHE_LINE - 1) / CACHE_LINE);
    }
}

static void climb_in_shares(const struct host_tree *tree, const struct host_node *node, int64_t bytes)
{
    struct shares shares = shares_of_node(tree, node, bytes, CACHE_LINE);
    int64_t covered = 0;
    for (int i = 0; i < node->child_count; i++)
        climb_in_shares(tree, &node->children[i], bytes);
    for (int index = 0; index < node->size; index++) {
        int rank = shares.ranks[index];
        struct range own = share_at(&shares, index);
        assert(own.start == own.end || own.start == covered);
        covered += own.end - own.start;
        for (int i = node->child_count; i-- > 0;)
            fetch_shares(tree, &node->children[i], bytes, rank, own);
        marked[rank][node->height] = now[rank];
    }
    assert(covered == bytes);
}

static void climb_in_slots(const struct host_tree *tree, const struct host_node *node)
{
    int head = tree->ranks[node->first];
    for (int i = 0; i < node->child_count; i++)
        climb_in_slots(tree, &node->children[i]);
    for (int i = 1; i < node->child_count; i++)
        fetch(head, tree->ranks[node->children[i].first], 0, 1);
    marked[head][0] = now[head];
}

static int count_stamped_lines(int64_t bytes)
{
    return (int)((bytes + LINE_DATA_BYTES - 1) / LINE_DATA_BYTES);
}

static void climb_in_lines(const struct host_tree *tree, const struct host_node *node, int lines)
{
    for (int i = 0; i < node->child_count; i++)
        climb_in_lines(tree, &node->children[i], lines);
    for (int line = 0; line < lines; line++)
        for (int i = node->child_count; i-- > 0;)
            fetch(line_owner(tree, node, line), line_owner(tree, &node->children[i], line),
                  node->children[i].height, 1);
    for (int position = node->first; position < node->first + node->size; position++)
        marked[tree->ranks[position]][node->height] = now[tree->ranks[position]];
}

// News from all ranks takes log2(ranks) fetches to reach one, so no line of the result is finished sooner,
// and each further line takes a rank one more fetch. And each line of the vector must make 2 (ranks - 1)
// moves, so some rank fetches nearly twice the vector.
static void check_allreduce(int64_t bytes, double limit)
{
    struct host_tree *tree = host_tree_new(places, RANKS, RADIX, 0, false);
    struct path longest = {0};
    for (int rank = 0; rank < RANKS; rank++)
        now[rank] = longest;
    if (bytes <= SLOT_DATA_BYTES)
        climb_in_slots(tree, tree->nodes);
    else if (bytes <= STAMPED_BYTES_MAX)
        climb_in_lines(tree, tree->nodes, count_stamped_lines(bytes));
    else
        climb_in_shares(tree, tree->nodes, bytes);
    for (int rank = 0; rank < RANKS; rank++) {
        if (bytes <= SLOT_DATA_BYTES)
            fetch(rank, 0, 0, 1);
        else if (bytes > STAMPED_BYTES_MAX)
            fetch_shares(tree, tree->nodes, bytes, rank, (struct range){0, bytes});
        else
            for (int line = 0; line < count_stamped_lines(bytes); line++)
                fetch(rank, line_owner(tree, tree->nodes, line), tree->nodes->height, 1);
        longest = now[rank].lines >= longest.lines ? now[rank] : longest;
    }
    int64_t lines = (bytes + CACHE_LINE - 1) / CACHE_LINE;
    int64_t bound = larger(7 + lines - 1, 2 * lines * (RANKS - 1) / RANKS);
    printf("%6jd bytes: %jd lines, %jd between caches, %jd between packages; %.2f times the bound\n",
           (intmax_t)bytes, (intmax_t)longest.lines, (intmax_t)longest.between_caches,
           (intmax_t)longest.between_packages, (double)longest.lines / (double)bound);
    assert((double)longest.lines <= limit * (double)bound);
    free(tree);
}

static void check_host(void)
{
    check_shape(16, 8, 2, 4);
    check_allreduce(8, 2);
    check_allreduce(128, 2);
    check_allreduce(256, 2);
    check_allreduce(512, 2);
    check_allreduce(1 << 10, 2);
    check_allreduce(2 << 10, 2);
    check_allreduce(4 << 10, 1.5);
    check_allreduce(16 << 10, 1.2);
    check_allreduce(HALF_BYTES, 1.1);
}

static place place_of_core(unsigned core)
{
    return (core / 64 << PLACE_LEVEL_BITS | core / 16) << PLACE_LEVEL_BITS | core / 8;
}

int main(void)
{
    check_shape(1, 1, 1, 3);
    for (unsigned rank = 0; rank < RANKS; rank++)
        places[rank] = place_of_core(rank);
    check_host();
    for (unsigned rank = 0; rank < RANKS; rank++)
        places[rank] = place_of_core(rank % 2 * 64 + rank / 2);
    check_host();
    return 0;
}
