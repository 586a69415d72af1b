// An allreduce of a few cache lines. Each line climbs the host's tree by itself and carries a stamp, so a
// reader needs no separate flag to learn that the data is there.
//
//   | data ... | stamp |      line i of a rank's half has part i of the last sum that the rank owned
//
// The rank that sums a line for a node also does so for one of its children, so each rank writes each line
// once. The sums are made in the same order as in shares.c.
#include "base/map.h"
#include "coll/shm/reduction.h"

struct stamped_line {
    _Alignas(CACHE_LINE) char data[LINE_DATA_BYTES];
    _Atomic uint64_t stamp;
};
_Static_assert(sizeof(struct stamped_line) == CACHE_LINE, "data and stamp arrive together");

// An element divides a line, so the data fills at least half of one.
enum { LINES_MAX = 2 * STAMPED_BYTES_MAX / CACHE_LINE };

struct climb {
    struct coll_segment *segment;
    const struct collective *call;
    const struct reduction *reduction;
    const struct host_tree *tree;
    uint64_t stamp; // a hash of the call, equal only on ranks that agree about it
    int64_t part_bytes;
    uint64_t owned;            // a bit for each line
    struct stamped_line *sums; // this rank's, which are private until it stops owning them
};

// The stamp includes the segment's own count of calls, because a reused segment keeps its old lines, and its
// new communicator may have the old one's context.
static uint64_t stamp_of(const struct coll_segment *segment, const struct collective *call)
{
    uint64_t stamp = hash_mix(call->comm->context + segment->call, call->sequence);
    return hash_mix(hash_mix(stamp, call->signature.words[0]), call->signature.words[1]) | 1;
}

static int64_t bytes_in(const struct climb *climb, int line)
{
    return smaller(climb->part_bytes, climb->call->bytes - line * climb->part_bytes);
}

// All ranks take the half that the call's number gives, so no slot need be read to find it.
static struct stamped_line *line_of(const struct climb *climb, int rank, int line)
{
    const struct coll_segment *segment = climb->segment;
    return (struct stamped_line *)(void *)(segment->halves +
                                           (2 * (int64_t)rank + segment->call % 2) * HALF_BYTES) +
           line;
}

// If the line does not come soon, this waits on the owner's slot, which can sleep and detects a mismatch.
static status await_line(const struct climb *climb, const struct host_node *node, int owner, int line)
{
    const _Atomic uint64_t *stamp = &line_of(climb, owner, line)->stamp;
    for (int looks = segment_looks(); atomic_load_explicit(stamp, memory_order_acquire) != climb->stamp;
         spin_pause())
        if (--looks < 0)
            return segment_await_step(climb->segment, climb->call, owner, node->height + 1);
    return OK;
}

static status add_up_line(const struct climb *climb, const struct host_node *node, int line)
{
    _Alignas(CACHE_LINE) char own[LINE_DATA_BYTES];
    char *out = climb->sums[line].data;
    const char *sum = NULL;
    memcpy(own, out, sizeof own);
    for (int i = 0; i < node->child_count; i++)
        __builtin_prefetch(line_of(climb, line_owner(climb->tree, &node->children[i], line), line));
    for (int i = node->child_count; i-- > 0;) {
        int owner = line_owner(climb->tree, &node->children[i], line);
        bool is_own = owner == climb->segment->rank;
        TRY(is_own ? OK : await_line(climb, &node->children[i], owner, line));
        const char *next = is_own ? own : line_of(climb, owner, line)->data;
        if (sum)
            TRY(reduction_apply(climb->reduction, out, next, sum, bytes_in(climb, line)));
        sum = sum ? out : next;
    }
    return OK;
}

// Adds up the lines that this rank owns in the node, and hands on those that it does not own further up.
static status pass_node(struct climb *climb, const struct host_node *node)
{
    for (uint64_t rest = climb->owned; rest; rest &= rest - 1) {
        int line = __builtin_ctzll(rest);
        if (node->child_count)
            TRY(add_up_line(climb, node, line));
        if (node->parent && line_child(node->parent, line) == node)
            continue;
        struct stamped_line *shared = line_of(climb, climb->segment->rank, line);
        memcpy(shared->data, climb->sums[line].data, sizeof shared->data);
        atomic_store_explicit(&shared->stamp, climb->stamp, memory_order_release);
        climb->owned &= ~(UINT64_C(1) << line);
    }
    segment_publish_step(climb->segment, node->height + 1);
    return OK;
}

// Once the first line has come, the others have or soon will, so they are prefetched together.
static status take_result(const struct climb *climb, int line_count)
{
    const struct host_node *top = climb->tree->nodes;
    int owners[LINES_MAX];
    for (int line = 0; line < line_count; line++)
        owners[line] = line_owner(climb->tree, top, line);
    for (int line = 0; line < line_count; line++) {
        TRY(await_line(climb, top, owners[line], line));
        for (int later = 1; line == 0 && later < line_count; later++)
            __builtin_prefetch(line_of(climb, owners[later], later));
        memcpy(climb->reduction->out + line * climb->part_bytes, line_of(climb, owners[line], line)->data,
               (size_t)bytes_in(climb, line));
    }
    segment_note_agreement(climb->segment);
    return OK;
}

status allreduce_in_lines(struct coll_segment *segment, const struct collective *call,
                          const struct reduction *reduction)
{
    struct stamped_line sums[LINES_MAX];
    int64_t part_bytes = LINE_DATA_BYTES - LINE_DATA_BYTES % reduction->type->size;
    int line_count = (int)((call->bytes + part_bytes - 1) / part_bytes);
    struct climb climb = {segment,
                          call,
                          reduction,
                          tree_for(segment, call),
                          stamp_of(segment, call),
                          part_bytes,
                          (UINT64_C(1) << line_count) - 1,
                          sums};
    segment->half = segment->call % 2;
    TRY(segment_take_half(segment, call, 1, (int64_t)line_count * CACHE_LINE, &(char *){NULL}));
    segment_publish(segment, call->signature, (int32_t)segment->half ^ 1);
    for (int line = 0; line < line_count; line++)
        memcpy(sums[line].data, reduction->in + line * part_bytes, (size_t)bytes_in(&climb, line));
    for (const struct host_node *node = climb.tree->leaf; node; node = node->parent)
        TRY(pass_node(&climb, node));
    return take_result(&climb, line_count);
}
