// Plays all ranks' schedules for one collective, on a network that buffers nothing: a send finishes only once
// its receive has started. Memory is cells, each of which stands for `grain` bytes.
//
// A message is read when its send starts, and must be unchanged when a wait covers that send. Its room is
// spoiled when its receive starts, and filled only when a wait covers that receive. So a schedule that
// touches a buffer too early fails here, however the real timing would fall.
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "coll/algorithms/select.h"

struct scenario {
    enum collective_kind kind;
    int size, remote_size; // the second group of an intercommunicator, or 0
    const int *host_of;    // for both groups, one after the other
    int root;              // of the first group
    int64_t cells, grain;  // the cells of one block, which for a v form vary from none to twice this
    bool in_place, keeps_rank_order, has_gaps;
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

struct passage {
    struct passage *next; // among the unmatched ones of the same two ranks
    struct player *player;
    const struct step *step;
    struct cell *data;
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
static struct cell *cells_of(const struct player *player, struct piece piece)
{
    int64_t first = piece.offset / scene.grain, count = piece.bytes / scene.grain;
    REQUIRE(piece.offset % scene.grain == 0 && piece.bytes % scene.grain == 0, player, "cuts an element");
    struct memory memory = player->regions[smaller(piece.region, REGION_SCRATCH)];
    if (piece.region >= REGION_BLOCKS) {
        const struct buffer *block = &player->blocks[piece.region - REGION_BLOCKS];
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
            memmove(cells_of(player, piece_part(step->to, i * step->to_stride, step->to.bytes)),
                    cells_of(player, piece_part(step->from, i * step->from_stride, step->to.bytes)),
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
                (send->bytes < receive->bytes && receive->step->receipt == RECEIPT_LEADING),
            receiver, "gets a message of another length");
    struct cost time = later(later(send->time, receive->time), later(sender->sending, receiver->receiving));
    time = (struct cost){time.steps + 1, time.bytes + send->bytes};
    send->time = receive->time = sender->sending = receiver->receiving = time;
    if (scene.host_of[sender->index] != scene.host_of[receiver->index])
        bytes_leaving[scene.host_of[sender->index]] += send->bytes;

    receive->bytes = send->bytes;
    receive->data = send->data;
    send->matched = receive->matched = true;
    wake(sender);
    wake(receiver);
}

// A leading receive may offer room for a part of a cell, which stays unused.
static struct cell *room_of(const struct player *player, const struct step *step)
{
    int64_t spare = step->receipt == RECEIPT_LEADING ? step->to.bytes % scene.grain : 0;
    return cells_of(player, piece_part(step->to, 0, step->to.bytes - spare));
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
    if (!scene.without_data && sends)
        message->data = memcpy(allocate(cell_bytes(message->bytes) + 1), cells_of(player, step->from),
                               cell_bytes(message->bytes));
    else if (!scene.without_data)
        spoil(room_of(player, step), message->bytes / scene.grain);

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
    if (scene.without_data)
        return;
    if (step->action == STEP_SEND) {
        REQUIRE(memcmp(cells_of(player, step->from), message->data, cell_bytes(message->bytes)) == 0, player,
                "changes what it is sending");
        return;
    }
    struct cell *room = room_of(player, step);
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
        } else if (step->action != STEP_WAIT) {
            if (!scene.without_data)
                compute(player, step);
        } else {
            while (player->retired < step->mark && player->messages[player->retired].matched)
                retire(player, &player->messages[player->retired++]);
            if (player->retired < step->mark)
                return;
        }
    }
}

// ---- What each rank passes, and should get

static bool kind_is(enum collective_kind even, enum collective_kind uneven)
{
    return scene.kind == even || scene.kind == uneven;
}

static bool gathers(void)
{
    return kind_is(COLL_GATHER, COLL_GATHERV) || kind_is(COLL_ALLGATHER, COLL_ALLGATHERV);
}

static bool scatters_result(void)
{
    return kind_is(COLL_REDUCE_SCATTER_BLOCK, COLL_REDUCE_SCATTER);
}

static bool is_uneven(void)
{
    return kind_is(COLL_GATHERV, COLL_SCATTERV) || kind_is(COLL_ALLGATHERV, COLL_ALLTOALLV) ||
           scene.kind == COLL_REDUCE_SCATTER;
}

static bool has_root(void)
{
    return (scene.kind >= COLL_BCAST && scene.kind <= COLL_SCATTERV) || scene.kind == COLL_REDUCE;
}

static bool is_root(const struct player *player)
{
    return player->index == scene.root;
}

// The cells of the block between two players. Both groups' reduce-scatters have vectors of the same length.
static int64_t block_cells(int from, int to)
{
    int key = gathers() ? from : kind_is(COLL_SCATTERV, COLL_REDUCE_SCATTER) ? to : from + to;
    if (scatters_result() && scene.remote_size)
        return scene.cells * group_size(!players[to].group);
    return is_uneven() ? scene.cells * (int64_t)(hash_mix(1, (uint64_t)key) % 3) : scene.cells;
}

static struct cell cell_from(int from, int to, int64_t index)
{
    uint64_t value = hash_mix((uint64_t)from << 32 | (uint32_t)(gathers() ? 0 : to), (uint64_t)index);
    return (struct cell){value | 1ULL << 32, value};
}

// A side has no block, one, or one for each peer.
enum extent { NO_BLOCK, ONE_BLOCK, ALL_BLOCKS };

static enum extent extent_of(const struct player *player, bool sending)
{
    bool takes_part = !scene.remote_size || player->group == 1 || !has_root();
    bool towards_root = kind_is(COLL_GATHER, COLL_GATHERV) || scene.kind == COLL_REDUCE;
    if (has_root() && sending == towards_root)
        return takes_part || (scene.kind == COLL_BCAST && is_root(player)) ? ONE_BLOCK : NO_BLOCK;
    if (has_root())
        return !is_root(player) ? NO_BLOCK : kind_is(COLL_BCAST, COLL_REDUCE) ? ONE_BLOCK : ALL_BLOCKS;
    if (kind_is(COLL_ALLTOALL, COLL_ALLTOALLV))
        return ALL_BLOCKS;
    return (sending ? scatters_result() : gathers()) ? ALL_BLOCKS : ONE_BLOCK;
}

static int block_count(const struct player *player, bool sending)
{
    enum extent extent = extent_of(player, sending);
    return extent == ALL_BLOCKS ? group_size(scatters_result() ? player->group : peer_group(player))
                                : (int)extent;
}

// The player at the other end of a block.
static int partner_of(const struct player *player, bool sending, int block)
{
    if (extent_of(player, sending) == ALL_BLOCKS)
        return player_at(scatters_result() ? player->group : peer_group(player), block)->index;
    return has_root() ? scene.root : player->index;
}

static int64_t cells_in(const struct player *player, bool sending, int block)
{
    int partner = partner_of(player, sending, block);
    return sending ? block_cells(player->index, partner) : block_cells(partner, player->index);
}

static int64_t side_cells(const struct player *player, bool sending)
{
    int64_t cells = 0;
    int count = block_count(player, sending);
    if (!is_uneven() && !scene.remote_size)
        return count * scene.cells;
    for (int block = 0; block < count; block++)
        cells += cells_in(player, sending, block);
    return cells;
}

// Gaps are a cell before each receive block.
static int gap_of(const struct player *player, bool sending)
{
    return scene.has_gaps && !sending && is_uneven() && extent_of(player, sending) == ALL_BLOCKS;
}

static bool is_in_place(const struct player *player)
{
    return scene.in_place && scene.kind > COLL_BCAST && (!has_root() || is_root(player));
}

static int64_t start_of_block(const struct player *player, bool sending, int block)
{
    int64_t start = (int64_t)(block + 1) * gap_of(player, sending);
    for (int i = 0; i < block; i++)
        start += cells_in(player, sending, i);
    return start;
}

// As the calls do, makes the side that would be MPI_IN_PLACE a part of the other.
static void give_memory(struct player *player)
{
    struct memory *send = &player->regions[REGION_SEND], *receive = &player->regions[REGION_RECEIVE];
    int64_t sent = side_cells(player, true);
    int64_t room = side_cells(player, false) + (int64_t)gap_of(player, false) * block_count(player, false);
    bool shared = is_in_place(player) || scene.kind == COLL_BCAST;
    *receive = memory_new(sent + room);
    *send = (struct memory){receive->cells + (shared ? 0 : room), sent};
    receive->count = room;
    if (shared && gathers())
        send->cells += start_of_block(player, false, player->rank);
    if (shared && kind_is(COLL_SCATTER, COLL_SCATTERV))
        receive->cells += start_of_block(player, true, player->rank);
}

static void lay_blocks(struct player *player, bool sending, struct buffer *blocks)
{
    bool swapped = is_in_place(player) && scene.kind == COLL_ALLTOALLV;
    struct cell *cells = player->regions[sending ? REGION_SEND : REGION_RECEIVE].cells;
    for (int block = 0; block < block_count(player, sending); block++) {
        int64_t count = cells_in(player, sending, block);
        cells += gap_of(player, sending && !swapped);
        blocks[block] = buffer_of_bytes(cells, count * scene.grain);
        cells += count;
    }
}

static void fill_blocks(const struct player *player)
{
    int64_t vector_index = 0;
    for (int block = 0; block < player->send_blocks; block++) {
        struct cell *cells = (struct cell *)(void *)player->blocks[block].base;
        for (int64_t i = 0; i < player->blocks[block].bytes / scene.grain; i++)
            cells[i] = kind_reduces(scene.kind)
                           ? cell_from(player->index, 0, vector_index++)
                           : cell_from(player->index, partner_of(player, true, block), i);
    }
}

static struct call_shape shape_of(const struct player *player)
{
    bool varies = (is_uneven() || scene.remote_size) && scene.kind > COLL_BCAST && !kind_reduces(scene.kind);
    struct call_shape shape = {.kind = scene.kind,
                               .root = has_root() ? scene.root : NO_ROOT,
                               .in_place = is_in_place(player),
                               .has_gaps = gap_of(player, false),
                               .keeps_rank_order = scene.keeps_rank_order && kind_reduces(scene.kind),
                               .bytes = varies ? SIZE_VARIES : scene.cells * scene.grain,
                               .unit = kind_reduces(scene.kind) ? scene.grain : 1};
    if (has_root() && scene.remote_size && player->group == 0)
        shape.root = is_root(player) ? MPI_ROOT : MPI_PROC_NULL;
    if (scatters_result() || (scene.kind == COLL_ALLGATHERV && !scene.remote_size))
        shape.bytes = side_cells(player, scatters_result()) * scene.grain;
    shape.sent = block_count(player, true) ? cells_in(player, true, 0) * scene.grain : 0;
    shape.room = block_count(player, false) ? cells_in(player, false, 0) * scene.grain : 0;
    return shape;
}

static void prepare(struct player *player, const struct hosts *hosts)
{
    struct plan plan = {.shape = shape_of(player),
                        .hosts = *hosts,
                        .rank = player->rank,
                        .remote_size = scene.remote_size ? group_size(!player->group) : 0};
    if (!scene.without_data) {
        player->send_blocks = block_count(player, true);
        plan.blocks = player->blocks = allocate_zeroed(
            (size_t)player->send_blocks + (size_t)block_count(player, false) + 1, sizeof(struct buffer));
        give_memory(player);
        lay_blocks(player, true, player->blocks);
        lay_blocks(player, false, player->blocks + player->send_blocks);
        fill_blocks(player);
    }
    if (is_uneven() && extent_of(player, true) == ALL_BLOCKS)
        plan.send_region = REGION_BLOCKS;
    if (is_uneven() && extent_of(player, false) == ALL_BLOCKS)
        plan.receive_region = REGION_BLOCKS + player->send_blocks;

    player->schedule = schedule_build(&plan);
    player->messages = allocate((size_t)(plan.started + 1) * sizeof(struct passage));
    if (!scene.without_data)
        player->regions[REGION_SCRATCH] = memory_new(player->schedule->scratch_bytes / scene.grain);
}

static void check_moved(const struct player *player)
{
    for (int block = 0; block < block_count(player, false); block++) {
        const struct buffer *buffer = &player->blocks[player->send_blocks + block];
        const struct cell *cells = (const struct cell *)(void *)buffer->base;
        int from = partner_of(player, false, block), to = scene.kind == COLL_BCAST ? from : player->index;
        REQUIRE(!gap_of(player, false) || cells[-1].value == SPOILED.value, player, "writes into a gap");
        for (int64_t i = 0; i < buffer->bytes / scene.grain; i++)
            REQUIRE(cells[i].value == cell_from(from, to, i).value, player, "gets the wrong data");
    }
}

static void check_result(const struct player *player, const struct cell *wanted)
{
    const struct cell *cells = player->regions[REGION_RECEIVE].cells;
    const struct cell *first = player_at(player->group, 0)->regions[REGION_RECEIVE].cells;
    for (int64_t i = 0; i < side_cells(player, false); i++) {
        REQUIRE(cells[i].value == wanted[i].value, player, "gets the wrong result");
        REQUIRE(scene.kind != COLL_ALLREDUCE || cells[i].brackets == first[i].brackets, player,
                "would round differently from rank 0");
    }
}

// Reduces the vectors of one group in rank order, and checks all who should get some of that.
static void check_reduced(int group)
{
    int64_t length = scatters_result() ? side_cells(player_at(group, 0), true) : scene.cells, start = 0;
    struct memory total = memory_new(length);
    for (int rank = 0; rank < group_size(group); rank++) {
        const struct player *player = player_at(group, rank);
        if (scene.kind == COLL_EXSCAN && rank > 0)
            check_result(player, total.cells);
        for (int64_t i = 0; i < length; i++)
            total.cells[i] =
                rank ? apply(total.cells[i], cell_from(player->index, 0, i)) : cell_from(player->index, 0, i);
        if (scene.kind == COLL_SCAN)
            check_result(player, total.cells);
    }
    int receivers = peer_group(player_at(group, 0));
    for (int rank = 0; !kind_is(COLL_SCAN, COLL_EXSCAN) && rank < group_size(receivers); rank++) {
        check_result(player_at(receivers, rank), total.cells + start);
        start += scatters_result() ? side_cells(player_at(receivers, rank), false) : 0;
    }
    free(total.cells);
}

// ---- One whole collective

// No rank may leave a barrier before all have entered it, so the last to enter is kept waiting.
static void play_all(void)
{
    struct player *late = scene.kind == COLL_BARRIER && !scene.without_data ? &players[scene.root] : NULL;
    for (int i = 0; i < player_count; i++)
        if (&players[i] != late)
            wake(&players[i]);
    for (;;) {
        while (ready_count > 0 || pair_count > 0) {
            if (ready_count == 0)
                travel(earliest_pair());
            struct player *player = ready[--ready_count];
            player->is_ready = false;
            play(player);
        }
        if (!late)
            return;
        for (int i = 0; i < player_count; i++)
            REQUIRE(&players[i] == late || players[i].group != peer_group(late) ||
                        players[i].next_step < players[i].schedule->step_count,
                    &players[i], "leaves the barrier early");
        wake(late);
        late = NULL;
    }
}

static void dismiss(struct player *player)
{
    for (int i = 0; i < player->started; i++)
        if (player->messages[i].step->action == STEP_SEND)
            free(player->messages[i].data);
    struct cell *send = player->regions[REGION_SEND].cells, *receive = player->regions[REGION_RECEIVE].cells;
    free(send < receive ? send : receive);
    free(player->regions[REGION_SCRATCH].cells);
    free(player->messages);
    free(player->blocks);
    schedule_release(player->schedule);
}

struct outcome {
    struct cost path;      // the critical one
    int64_t network_bytes; // that leave the busiest host
};

// Ends the test if the collective hangs or is wrong.
static struct outcome simulate(struct scenario scenario)
{
    struct outcome outcome = {0};
    scene = scenario;
    player_count = scene.size + scene.remote_size;
    players = allocate_zeroed((size_t)player_count, sizeof *players);
    ready = allocate_zeroed((size_t)player_count, sizeof(struct player *));
    bytes_leaving = allocate_zeroed((size_t)player_count, sizeof *bytes_leaving);
    for (int i = 0; i < player_count; i++)
        players[i] = (struct player){
            .index = i, .group = i >= scene.size, .rank = i < scene.size ? i : i - scene.size};
    for (int group = 0; group < 2 && group_size(group); group++) {
        SCOPED struct hosts *hosts =
            hosts_new(scene.host_of + player_at(group, 0)->index, group_size(group), player_count);
        for (int rank = 0; rank < group_size(group); rank++)
            prepare(player_at(group, rank), hosts);
    }

    play_all();
    for (struct player *player = players; player < players + player_count; player++) {
        REQUIRE(player->next_step == player->schedule->step_count && player->retired == player->started,
                player, "waits for ever");
        outcome.path = later(outcome.path, player->time);
        outcome.network_bytes = larger(outcome.network_bytes, bytes_leaving[player->index]);
        if (!scene.without_data && !kind_reduces(scene.kind))
            check_moved(player);
    }
    for (int group = 0; group < 2 && group_size(group) && !scene.without_data && kind_reduces(scene.kind);
         group++)
        check_reduced(group);

    for (int i = 0; i < player_count; i++)
        dismiss(&players[i]);
    free(players);
    free(ready);
    free(bytes_leaving);
    return outcome;
}
