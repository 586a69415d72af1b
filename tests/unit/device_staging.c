// Stagers, over a second kind of memory: one whose addresses lead nowhere, and whose copies wait for a wait.
#include "device/stager.h"

#include <assert.h>
#include <stdlib.h>

enum { BYTES = 4 * CHUNK_BYTES + 12345, ADDRESS = 4096, PIECE_BYTES_MAX = 70000 };

static char on_device[BYTES], expected[BYTES], piece[PIECE_BYTES_MAX];
static struct grid queued[256];
static int64_t queued_count, done_count;
static unsigned seed = 1;

static bool find(uintptr_t address, struct allocation *found)
{
    bool is_device = address - ADDRESS < BYTES;
    *found = (struct allocation){
        .start = ADDRESS, .id = 1, .where = is_device ? ALLOCATED_ON_DEVICE : ALLOCATED_ON_HOST};
    return true;
}

static void *queue_new(void *context)
{
    return context;
}

static char *allocate_pinned(UNUSED void *queue, int64_t bytes)
{
    return malloc((size_t)bytes);
}

static char *reach(uintptr_t address)
{
    return address - ADDRESS < BYTES ? on_device + (address - ADDRESS) : (char *)address;
}

static void copy(UNUSED void *queue, const struct grid *grid)
{
    assert(grid->rows == 1 && queued_count - done_count < (int64_t)LENGTH(queued));
    queued[(size_t)queued_count++ % LENGTH(queued)] = *grid;
}

static void *mark_new(UNUSED void *queue)
{
    return calloc(1, sizeof(int64_t));
}

static void mark_set(UNUSED void *queue, void *mark)
{
    *(int64_t *)mark = queued_count;
}

static void mark_await(UNUSED void *queue, void *mark)
{
    for (; done_count < *(int64_t *)mark; done_count++) {
        const struct grid *grid = &queued[(size_t)done_count % LENGTH(queued)];
        memcpy(reach(grid->to), reach(grid->from), (size_t)grid->width);
    }
}

static void finish(void *queue)
{
    mark_await(queue, &queued_count);
}

static const struct memory_kind slow_kind = {.find = find,
                                             .queue_new = queue_new,
                                             .allocate_pinned = allocate_pinned,
                                             .copy = copy,
                                             .finish = finish,
                                             .mark_new = mark_new,
                                             .mark_set = mark_set,
                                             .mark_await = mark_await};
static const struct buffer data = {(char *)ADDRESS, BYTES, &device_run_layout};

// Mostly onwards, but now and then back a little, as after a socket took less than it was offered, or
// anywhere.
static int64_t next_offset(int64_t end)
{
    int choice = rand_r(&seed) % 16;
    if (choice == 0 || end == BYTES)
        return rand_r(&seed) % BYTES;
    return choice == 1 ? larger(0, end - rand_r(&seed) % PIECE_BYTES_MAX) : end;
}

static void move_pieces(enum direction direction)
{
    struct stager stager;
    struct buffer staged = stager_open(&stager, &data);
    for (int64_t round = 0, offset = 0; round < 300; round++) {
        int64_t bytes = smaller(BYTES - offset, 1 + rand_r(&seed) % PIECE_BYTES_MAX);
        if (direction == UNPACK) {
            for (int64_t i = 0; i < bytes; i += 61)
                expected[offset + i] = (char)rand_r(&seed);
            buffer_write(&staged, offset, expected + offset, bytes);
        } else {
            buffer_read(&staged, offset, piece, bytes);
            assert(memcmp(piece, expected + offset, (size_t)bytes) == 0);
        }
        offset = next_offset(offset + bytes);
    }
    stager_close(&stager);
    assert(done_count == queued_count && memcmp(on_device, expected, BYTES) == 0);
}

static void pieces_in_any_order_reach_their_place(void)
{
    move_pieces(UNPACK);
    move_pieces(PACK);
}

static void staging_goes_on_while_others_hold_every_chunk(void)
{
    struct allocation allocation;
    struct device *device = device_of(&data, 0, &allocation);
    struct chunk *held[CHUNKS_PER_DEVICE];
    assert(device_take_chunks(device, held, CHUNKS_PER_DEVICE));
    pieces_in_any_order_reach_their_place();
    device_give_chunks(device, held, CHUNKS_PER_DEVICE);
}

int main(void)
{
    device_kind = &slow_kind;
    pieces_in_any_order_reach_their_place();
    staging_goes_on_while_others_hold_every_chunk();
    return 0;
}
