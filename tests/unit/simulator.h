// One collective on simulated ranks: gives each its arguments and its schedule, and checks what it ends with.
#pragma once

#include "simulated_ranks.h"

static int host_in_list(const void *host_of, int rank)
{
    return ((const int *)host_of)[rank];
}

static struct hosts *hosts_new(const int *host_of, int size, int host_limit)
{
    return hosts_find(&(struct host_lookup){host_in_list, host_of, size, host_limit, false});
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
                               .copies_input = scene.copies_input,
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

    plan.shape.algorithm = select_schedule(&plan);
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
    for (struct bundle *bundle = player->bundles, *next; bundle; bundle = next) {
        next = bundle->next;
        free(bundle);
    }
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
