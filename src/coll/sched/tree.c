#include "coll/sched/tree.h"

enum { WIDE_BYTES_MAX = 4 << 10 };

// The part of a tree among hosts, whose nodes are hosts, or the part within one, whose nodes are positions.
struct tree_part {
    struct tree *tree;
    const struct hosts *hosts;
    bool of_hosts;
    int position, root; // positions
    int low, high, top; // the nodes still to be divided, and the one above the rest
    int own;            // this rank's node
};

static int node_start(const struct tree_part *level, int node)
{
    return level->of_hosts ? host_first(level->hosts, node) : node;
}

// The position at the top of a node: its first, except that the root leads its own host.
static int node_head(const struct tree_part *level, int node)
{
    int start = node_start(level, node);
    return start <= level->root && level->root < node_start(level, node + 1) ? level->root : start;
}

// Adds the nodes [low, high) as a subtree, rooted at `child`, of this level's root.
static void hang(const struct tree_part *level, int child, int low, int high)
{
    struct tree *tree = level->tree;
    int above = node_head(level, level->top), below = node_head(level, child), first = node_start(level, low);
    struct branch branch = {rank_at(level->hosts, below), first, node_start(level, high) - first};
    if (above == level->position)
        tree->children[tree->child_count++] = branch;
    if (below == level->position) {
        tree->parent = rank_at(level->hosts, above);
        tree->own = branch;
    }
}

static void follow_own_node(struct tree_part *next, int top, int low, int high)
{
    if (low <= next->own && next->own < high) {
        next->low = low;
        next->high = high;
        next->top = top;
    }
}

// A divider cuts the nodes into parts, and returns the one that this rank is in.
typedef struct tree_part divider(const struct tree_part *level);

static struct tree_part divide_evenly(const struct tree_part *level)
{
    struct tree_part next = *level;
    int64_t count = level->high - level->low;
    int64_t parts = smaller(count, level->of_hosts ? WIDE_RADIX : radix_within_host(level->hosts));
    for (int part = 0; part < parts; part++) {
        int low = level->low + (int)(part * count / parts),
            high = level->low + (int)((part + 1) * count / parts);
        bool has_top = low <= level->top && level->top < high;
        if (!has_top)
            hang(level, low, low, high);
        follow_own_node(&next, has_top ? level->top : low, low, high);
    }
    return next;
}

static struct tree_part divide_at_top(const struct tree_part *level)
{
    struct tree_part next = *level;
    const int sides[2][2] = {{level->low, level->top}, {level->top + 1, level->high}};
    follow_own_node(&next, level->top, level->top, level->top + 1);
    for (int side = 0; side < 2; side++) {
        int low = sides[side][0], high = sides[side][1], middle = low + (high - low) / 2;
        if (low < high)
            hang(level, middle, low, high);
        follow_own_node(&next, middle, low, high);
    }
    return next;
}

static void grow(struct tree *tree, const struct hosts *hosts, int rank, int root, divider *divide)
{
    int host = host_of_rank(hosts, rank), first = host_first(hosts, host), end = host_first(hosts, host + 1);
    bool everywhere = root != HOST_LEADER;
    struct tree_part level = {.tree = tree,
                              .hosts = hosts,
                              .of_hosts = true,
                              .position = position_of(hosts, rank),
                              .root = everywhere ? position_of(hosts, root) : first,
                              .high = everywhere ? hosts->count : 0,
                              .top = everywhere ? host_of_rank(hosts, root) : 0,
                              .own = host};
    tree->parent = NO_PARENT;
    tree->own =
        everywhere ? (struct branch){rank, 0, hosts->size} : (struct branch){rank, first, end - first};
    tree->child_count = 0;
    while (level.high - level.low > 1)
        level = divide(&level);

    level.top = node_head(&level, host);
    level.of_hosts = false;
    level.low = first;
    level.high = end;
    level.own = level.position;
    while (level.high - level.low > 1)
        level = divide(&level);
}

void tree_wide(struct tree *tree, const struct hosts *hosts, int rank, int root)
{
    grow(tree, hosts, rank, root, divide_evenly);
}

// Two children among hosts and two within one, for pipelines.
static void tree_narrow(struct tree *tree, const struct hosts *hosts, int rank, int root)
{
    grow(tree, hosts, rank, root, divide_at_top);
}

static void tree_for_size(struct tree *tree, const struct plan *plan, int root, int64_t bytes)
{
    (bytes <= WIDE_BYTES_MAX ? tree_wide : tree_narrow)(tree, &plan->hosts, plan->rank, root);
}

// ---- Broadcast

static bool is_child(const struct tree *tree, int rank)
{
    for (int i = 0; i < tree->child_count; i++)
        if (tree->children[i].rank == rank)
            return true;
    return false;
}

// Whatever the size, each rank of MPI_Bcast first receives from its parent in the wide tree, and so learns
// the root's size. If the data takes the narrow tree, that message is empty, except on an edge from the root
// that both trees have. Returns how many segments of data it brings.
static int lead_the_way(struct plan *plan, const struct tree *tree, struct span data, int root)
{
    struct tree wide;
    tree_wide(&wide, &plan->hosts, plan->rank, root);
    if (wide.parent != NO_PARENT)
        plan_wait_for(plan, plan_receive_as(plan, data, wide.parent, SIZE_RULE_LEADING));
    if (data.bytes <= WIDE_BYTES_MAX)
        return 1;
    for (int i = 0; i < wide.child_count; i++)
        if (plan->rank != root || !is_child(tree, wide.children[i].rank))
            plan_send(plan, span_part(data, 0, 0), wide.children[i].rank);
    return wide.parent == root && tree->parent == root;
}

void tree_broadcast(struct plan *plan, struct span data, int root)
{
    enum { AHEAD = 4 };
    struct tree tree;
    tree_for_size(&tree, plan, root, data.bytes);
    int64_t length = plan->hosts.size <= 2 ? data.bytes : pipeline_segment(plan, data.bytes);
    int64_t count = segment_count(data, length);
    int64_t posted = plan->shape.kind == COLL_BCAST ? lead_the_way(plan, &tree, data, root) : 0;
    int awaited[AHEAD] = {0};
    for (int64_t i = 0; i < count; i++) {
        for (; posted < smaller(count, i + AHEAD); posted++)
            awaited[posted % AHEAD] = tree.parent == NO_PARENT
                                          ? plan->started
                                          : plan_receive(plan, segment_of(data, length, posted), tree.parent);
        plan_wait_for(plan, awaited[i % AHEAD]);
        for (int child = 0; child < tree.child_count; child++)
            plan_send(plan, segment_of(data, length, i), tree.children[child].rank);
    }
}

// ---- Reduce

// The index of the branch that starts at `first` among this rank and its children, sorted by position.
static int operand_index(const struct tree *tree, int position, int first)
{
    int index = position < first;
    for (int i = 0; i < tree->child_count; i++)
        index += tree->children[i].first < first;
    return index;
}

// While one segment is reduced the next arrives, in a second set of buffers.
void tree_reduce(struct plan *plan, struct span input, struct span output, int root)
{
    struct tree tree;
    tree_for_size(&tree, plan, root, input.bytes);
    int64_t length = smaller(pipeline_segment(plan, input.bytes), input.bytes),
            count = segment_count(input, length);
    int position = position_of(&plan->hosts, plan->rank), own = operand_index(&tree, position, position);
    struct span buffers[2][CHILDREN_MAX + 1], operands[CHILDREN_MAX + 1];
    for (int set = 0; set < smaller(2, count); set++)
        for (int i = 0; i <= tree.child_count; i++)
            buffers[set][i] =
                plan_scratch(plan, i == own && (!tree.child_count || root == plan->rank) ? 0 : length);

    int awaited[2] = {0};
    for (int64_t i = 0, posted = 0; i < count; i++) {
        for (; posted < smaller(count, i + 2); posted++) {
            for (int child = 0; child < tree.child_count; child++) {
                struct span buffer =
                    buffers[posted % 2][operand_index(&tree, position, tree.children[child].first)];
                buffer.bytes = segment_of(input, length, posted).bytes;
                plan_receive(plan, buffer, tree.children[child].rank);
            }
            awaited[posted % 2] = plan->started;
        }
        plan_wait_for(plan, awaited[i % 2]);

        struct span mine = segment_of(input, length, i);
        for (int operand = 0; operand <= tree.child_count; operand++)
            operands[operand] = span_part(buffers[i % 2][operand], 0, mine.bytes);
        struct span result = tree.child_count ? operands[own] : mine;
        operands[own] = mine;
        if (tree.parent == NO_PARENT)
            result = segment_of(output, length, i);
        plan_combine(plan, result, operands, tree.child_count + 1, own);
        if (tree.parent != NO_PARENT)
            plan_send(plan, result, tree.parent);
    }
}
