// Ranks that play their schedules on a network that buffers nothing: a send finishes only once
// its receive has started. Memory is cells, each of which stands for `grain` bytes.
//
// A message is read when its send starts, and must be unchanged when a wait covers that send. Its room is
// spoiled when its receive starts, and filled only when a wait covers that receive. So a schedule that
// touches a buffer too early fails here, however the real timing would fall.
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "coll/sched/bundle.h"
#include "coll/select.h"

struct scenario {
    enum collective_kind kind;
    int size, remote_size; // the second group of an intercommunicator, or 0
    const int *host_of;    // for both groups, one after the other
    int root;              // of the first group
    int64_t cells, grain;  // the cells of one block, which for a v form vary from none to twice this
    bool in_place, keeps_rank_order, has_gaps, copies_input;
    bool without_data; // to count costs for more ranks than memory would allow
};

struct cell {
    uint64_t value;
    uint64_t brackets; // differs between (a op b) op c and a op (b op c)
};

// Each rank sends one message at a time, and receives one at a time. Reducing and copying are free.
struct cost {
    int64_t steps, bytes;
};

// A bundle is a list of blocks, kept beside the scratch that it would fill.
struct bundle {
    struct bundle *next; // of the same player
    struct span room;
    int count;
    struct block {
        const struct cell *cells; // in the buffer of its origin
        int64_t bytes;
    } blocks[];
};

struct passage {
    struct passage *next; // among the unmatched ones of the same two ranks
    struct player *player;
    const struct step *step;
    struct cell *data;
    const struct block *blocks; // of a bundle
    int block_count;
    int64_t bytes;
    bool matched;
    struct cost time;
};

struct player {
    int index, group, rank;
    struct schedule *schedule;
    struct buffer *blocks;
    int send_blocks;
    struct memory {
        struct cell *cells;
        int64_t count;
    } regions[REGION_BLOCKS];
    struct bundle *bundles, *open_bundle;
    int cursor;
    struct passage *messages;
    int next_step, started, retired;
    bool is_ready;
    struct cost time, sending, receiving;
};

static struct pair {
    int64_t steps, turn;
    struct passage *send, *receive;
} * pairs; // a heap
static size_t pair_count, pair_capacity;

static struct scenario scene;
static struct player *players, **ready;
static int player_count, ready_count;
static struct map unmatched;
static int64_t *bytes_leaving; // by host

static _Noreturn void fail_scenario(const struct player *player, const char *what)
{
    fprintf(stderr,
            "kind %d, %d+%d ranks, root %d, %lld cells of %lld bytes%s%s%s: rank %d %s\nhosts:", scene.kind,
            scene.size, scene.remote_size, scene.root, (long long)scene.cells, (long long)scene.grain,
            scene.in_place ? ", in place" : "", scene.keeps_rank_order ? ", in rank order" : "",
            scene.has_gaps ? ", with gaps" : "", player->index, what);
    for (int i = 0; i < smaller(player_count, 64); i++)
        fprintf(stderr, " %d", scene.host_of[i]);
    fputc('\n', stderr);
    exit(1);
}

#define REQUIRE(condition, player, what) ((condition) ? (void)0 : fail_scenario(player, what))

static int group_size(int group)
{
    return group ? scene.remote_size : scene.size;
}

static int peer_group(const struct player *player)
{
    return scene.remote_size ? !player->group : 0;
}

static struct player *player_at(int group, int rank)
{
    return &players[group * scene.size + rank];
}

// ---- Memory

static const struct cell SPOILED = {0xbad, 0xbad};

// The program's operation composes maps x -> ax + b, which is associative and does not commute.
static struct cell apply(struct cell left, struct cell right)
{
    uint32_t a = (uint32_t)(left.value >> 32) | 1, c = (uint32_t)(right.value >> 32) | 1;
    uint64_t composed =
        (uint64_t)(a * c) << 32 | (uint32_t)(c * (uint32_t)left.value + (uint32_t)right.value);
    return (struct cell){scene.keeps_rank_order ? composed : left.value + right.value,
                         hash_mix(left.brackets, right.brackets)};
}

// The base of an uneven block is its first cell.
static struct cell *cells_of(const struct player *player, struct span span)
{
    int64_t first = span.offset / scene.grain, count = span.bytes / scene.grain;
    REQUIRE(span.offset % scene.grain == 0 && span.bytes % scene.grain == 0, player, "cuts an element");
    struct memory memory = player->regions[smaller(span.region, REGION_SCRATCH)];
    if (span.region >= REGION_BLOCKS) {
        const struct buffer *block = &player->blocks[span.region - REGION_BLOCKS];
        memory = (struct memory){(struct cell *)(void *)block->base, block->bytes / scene.grain};
    }
    REQUIRE(count == 0 || (first >= 0 && first + count <= memory.count), player, "goes outside a buffer");
    return count ? memory.cells + first : memory.cells;
}

static void spoil(struct cell *cells, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        cells[i] = SPOILED;
}

static struct memory memory_new(int64_t count)
{
    struct memory memory = {allocate((size_t)(count + 1) * sizeof(struct cell)), count};
    spoil(memory.cells, count);
    return memory;
}

static size_t cell_bytes(int64_t bytes)
{
    return (size_t)(bytes / scene.grain) * sizeof(struct cell);
}

static void compute(const struct player *player, const struct step *step)
{
    if (step->action == STEP_COPY) {
        for (int i = 0; i < step->repeats; i++)
            memmove(cells_of(player, span_part(step->to, i * step->to_stride, step->to.bytes)),
                    cells_of(player, span_part(step->from, i * step->from_stride, step->to.bytes)),
                    cell_bytes(step->to.bytes));
        return;
    }
    REQUIRE(step->to.bytes == step->from.bytes && step->to.bytes == step->right.bytes, player,
            "mixes lengths");
    struct cell *out = cells_of(player, step->to);
    const struct cell *left = cells_of(player, step->from), *right = cells_of(player, step->right);
    for (int64_t i = 0; i < step->to.bytes / scene.grain; i++)
        out[i] = apply(left[i], right[i]);
}

// ---- Bundles

static struct bundle *find_bundle(const struct player *player, struct span room)
{
    struct bundle *bundle = player->bundles;
    while (bundle && bundle->room.offset != room.offset)
        bundle = bundle->next;
    return bundle;
}

static struct bundle *add_bundle(struct player *player, struct span room, int64_t capacity)
{
    struct bundle *bundle = allocate(sizeof *bundle + (size_t)capacity * sizeof(struct block));
    *bundle = (struct bundle){player->bundles, room, 0};
    return player->bundles = bundle;
}

static int64_t bundled_bytes(const struct block *blocks, int count)
{
    int64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += is_bundled(blocks[i].bytes) ? LENGTH_BYTES + blocks[i].bytes : LONG_LENGTH_BYTES;
    return bytes;
}

static const struct block *blocks_of(const struct player *player, const struct step *step)
{
    const struct bundle *bundle = find_bundle(player, step->from);
    REQUIRE(bundle && step->first + step->count <= bundle->count, player, "reads past a bundle");
    REQUIRE(bundled_bytes(bundle->blocks, bundle->count) <= bundle->room.bytes, player, "overfills a bundle");
    return bundle->blocks + step->first;
}

// Packing fills a bundle as far as the steps before the next STEP_SEEK say.
static void seek(struct player *player, const struct step *step)
{
    const struct step *end = player->schedule->steps + player->schedule->step_count;
    int64_t capacity = 0;
    for (const struct step *next = step + 1; next < end && next->action != STEP_SEEK; next++)
        capacity += next->action == STEP_PACK || next->action == STEP_APPEND ? next->count : 0;
    player->open_bundle = capacity ? add_bundle(player, step->to, capacity) : find_bundle(player, step->to);
    player->cursor = 0;
    REQUIRE(player->open_bundle, player, "opens a bundle that has not arrived");
}

static void work_on_bundle(struct player *player, const struct step *step)
{
    struct bundle *bundle = player->open_bundle;
    const struct block *appended = step->action == STEP_APPEND ? blocks_of(player, step) : NULL;
    for (int i = 0; i < step->count; i++) {
        struct span span = span_part(step->to, i * step->to.bytes, step->to.bytes);
        struct cell *cells = appended || scene.without_data ? NULL : cells_of(player, span);
        if (step->action != STEP_UNPACK) {
            bundle->blocks[bundle->count++] = appended ? appended[i] : (struct block){cells, span.bytes};
            continue;
        }
        REQUIRE(player->cursor < bundle->count, player, "reads past a bundle");
        struct block block = bundle->blocks[player->cursor++];
        REQUIRE(block.bytes == span.bytes, player, "unpacks a block of another length");
        if (cells && is_bundled(block.bytes))
            memcpy(cells, block.cells, cell_bytes(block.bytes));
    }
}

// ---- Messages

static struct cost later(struct cost a, struct cost b)
{
    return (struct cost){larger(a.steps, b.steps), larger(a.bytes, b.bytes)};
}

static void wake(struct player *player)
{
    if (!player->is_ready)
        ready[ready_count++] = player;
    player->is_ready = true;
}

static bool goes_before(const struct pair *a, const struct pair *b)
{
    return a->steps != b->steps ? a->steps < b->steps : a->turn < b->turn;
}

// Messages whose two ends have both started travel in the order of time, and one rank's in that of their
// starts.
static void pair_up(struct passage *send, struct passage *receive)
{
    struct pair pair = {larger(send->time.steps, receive->time.steps), send - send->player->messages, send,
                        receive};
    if (pair_count == pair_capacity)
        pairs = reallocate(pairs, pair_capacity = 2 * pair_capacity + 64, sizeof pair);
    size_t at = pair_count++;
    for (; at > 0 && goes_before(&pair, &pairs[(at - 1) / 2]); at = (at - 1) / 2)
        pairs[at] = pairs[(at - 1) / 2];
    pairs[at] = pair;
}

static struct pair earliest_pair(void)
{
    struct pair earliest = pairs[0], last = pairs[--pair_count];
    size_t at = 0;
    for (size_t child = 1; child < pair_count; at = child, child = 2 * at + 1) {
        child += child + 1 < pair_count && goes_before(&pairs[child + 1], &pairs[child]);
        if (!goes_before(&pairs[child], &last))
            break;
        pairs[at] = pairs[child];
    }
    pairs[at] = last;
    return earliest;
}

static void travel(struct pair pair)
{
    struct passage *send = pair.send, *receive = pair.receive;
    struct player *sender = send->player, *receiver = receive->player;
    REQUIRE(send->bytes == receive->bytes ||
                (send->bytes < receive->bytes && receive->step->size_rule >= SIZE_RULE_LEADING),
            receiver, "gets a message of another length");
    struct cost time = later(later(send->time, receive->time), later(sender->sending, receiver->receiving));
    time = (struct cost){time.steps + 1, time.bytes + send->bytes};
    send->time = receive->time = sender->sending = receiver->receiving = time;
    if (scene.host_of[sender->index] != scene.host_of[receiver->index])
        bytes_leaving[scene.host_of[sender->index]] += send->bytes;

    receive->bytes = send->bytes;
    receive->data = send->data;
    receive->blocks = send->blocks;
    receive->block_count = send->block_count;
    send->matched = receive->matched = true;
    wake(sender);
    wake(receiver);
}

static void start_message(struct player *player, const struct step *step)
{
    bool sends = step->action == STEP_SEND;
    int group = step->own_side ? player->group : peer_group(player);
    REQUIRE(step->rank >= 0 && step->rank < group_size(group), player, "names a rank that does not exist");
    struct passage *message = &player->messages[player->started++];
    *message = (struct passage){.player = player,
                                .step = step,
                                .bytes = sends ? step->from.bytes : step->to.bytes,
                                .time = player->time};
    bool has_cells = !scene.without_data && step->size_rule != SIZE_RULE_BUNDLE;
    if (has_cells && sends) {
        message->data = memcpy(allocate(cell_bytes(message->bytes) + 1), cells_of(player, step->from),
                               cell_bytes(message->bytes));
    } else if (has_cells) {
        spoil(cells_of(player, step->to), message->bytes / scene.grain);
    } else if (sends && step->size_rule == SIZE_RULE_BUNDLE) {
        message->blocks = blocks_of(player, step);
        message->block_count = step->count;
        message->bytes = bundled_bytes(message->blocks, step->count);
    }

    uint64_t own = (uint64_t)player->index, other = (uint64_t)player_at(group, step->rank)->index;
    uint64_t pair = sends ? own << 32 | other : other << 32 | own;
    struct passage *first = map_get(&unmatched, pair), *last = first;
    if (!first) {
        map_put(&unmatched, pair, message);
    } else if (first->step->action == step->action) {
        while (last->next)
            last = last->next;
        last->next = message;
    } else {
        map_remove(&unmatched, pair);
        if (first->next)
            map_put(&unmatched, pair, first->next);
        pair_up(sends ? message : first, sends ? first : message);
    }
}

static void retire(struct player *player, const struct passage *message)
{
    const struct step *step = message->step;
    player->time = later(player->time, message->time);
    if (message->blocks && step->action == STEP_RECEIVE) {
        struct bundle *bundle = add_bundle(player, step->to, message->block_count);
        bundle->count = message->block_count;
        memcpy(bundle->blocks, message->blocks, (size_t)bundle->count * sizeof(struct block));
    }
    if (scene.without_data || message->blocks)
        return;
    if (step->action == STEP_SEND) {
        REQUIRE(memcmp(cells_of(player, step->from), message->data, cell_bytes(message->bytes)) == 0, player,
                "changes what it is sending");
        return;
    }
    struct cell *room = cells_of(player, step->to);
    for (int64_t i = 0; i < message->bytes / scene.grain; i++) {
        REQUIRE(room[i].value == SPOILED.value, player, "writes where it is receiving");
        room[i] = message->data[i];
    }
}

static void play(struct player *player)
{
    for (; player->next_step < player->schedule->step_count; player->next_step++) {
        const struct step *step = &player->schedule->steps[player->next_step];
        if (step->action == STEP_SEND || step->action == STEP_RECEIVE) {
            start_message(player, step);
        } else if (step->action >= STEP_SEEK) {
            (step->action == STEP_SEEK ? seek : work_on_bundle)(player, step);
        } else if (step->action != STEP_WAIT) {
            if (!scene.without_data)
                compute(player, step);
        } else {
            while (player->retired < step->awaited && player->messages[player->retired].matched)
                retire(player, &player->messages[player->retired++]);
            if (player->retired < step->awaited)
                return;
        }
    }
}
