#include "transport/stream/stream.h"

#include "base/memory.h"

// A stream starts with a small block, so that a few short messages to each of many peers take little memory.
enum { SMALL_BLOCK_BYTES = 2048, SPARE_BLOCKS_MAX = 64 };

static struct {
    struct list all, spare[BLOCK_SIZES];
    int spare_count[BLOCK_SIZES];
    int64_t bytes_in_use;
} blocks = {.all = EMPTY_LIST(blocks.all),
            .spare = {EMPTY_LIST(blocks.spare[0]), EMPTY_LIST(blocks.spare[1]), EMPTY_LIST(blocks.spare[2])}};

void stream_init(struct reliable_stream *stream, struct peer *peer)
{
    *stream = (struct reliable_stream){.peer = peer};
    list_init(&stream->blocks);
}

// ---- Blocks

static struct stream_block *block_take(enum block_size size)
{
    struct stream_block *block = NULL;
    if (blocks.spare_count[size] > 0) {
        block = container_of(blocks.spare[size].previous, struct stream_block, link);
        list_remove(&block->link);
        blocks.spare_count[size]--;
        return block;
    }
    size_t capacity = size == BLOCK_SMALL ? SMALL_BLOCK_BYTES
                                          : record_size(size == BLOCK_USUAL ? RECORD_DATA_BYTES_MAX
                                                                            : LONG_RECORD_DATA_BYTES_MAX);
    // A forked child may lack registered pages, so a block shares none with the program.
    block =
        size == BLOCK_SMALL ? allocate(sizeof *block + capacity) : allocate_pages(sizeof *block + capacity);
    *block = (struct stream_block){.capacity = capacity, .size = size};
    list_append(&blocks.all, &block->among_all);
    return block;
}

static void block_deregister(struct stream_block *block)
{
    if (block->registration)
        block->deregister(block->registration);
    block->registration = NULL;
}

static void block_give_back(struct stream_block *block)
{
    enum block_size size = block->size;
    if (blocks.spare_count[size] < SPARE_BLOCKS_MAX) {
        list_append(&blocks.spare[size], &block->link);
        blocks.spare_count[size]++;
        return;
    }
    block_deregister(block);
    list_remove(&block->among_all);
    free(block);
}

// A record of size 0 ends a block that has room left.
void stream_grow(struct reliable_stream *stream, size_t data_bytes)
{
    if (stream_has_room(stream, 0))
        stream_next_record(stream)->size = 0;
    bool is_small = stream->block_bytes == 0 && record_size(data_bytes) <= SMALL_BLOCK_BYTES / 2;
    struct stream_block *block = block_take(is_small                              ? BLOCK_SMALL
                                            : data_bytes <= RECORD_DATA_BYTES_MAX ? BLOCK_USUAL
                                                                                  : BLOCK_LONG);
    block->end = 0;
    list_append(&stream->blocks, &block->link);
    stream->free = block->records;
    stream->limit = block->records + block->capacity;
    stream->block_bytes += (int64_t)block->capacity;
    blocks.bytes_in_use += (int64_t)block->capacity;
}

void stream_release(struct reliable_stream *stream, uint64_t position)
{
    list_each_safely(link, &stream->blocks) {
        struct stream_block *block = container_of(link, struct stream_block, link);
        if (block->end > position)
            return;
        list_remove(link);
        stream->block_bytes -= (int64_t)block->capacity;
        blocks.bytes_in_use -= (int64_t)block->capacity;
        block_give_back(block);
    }
    stream->free = stream->limit = NULL;
}

int64_t streams_block_bytes(void)
{
    return blocks.bytes_in_use;
}

void streams_deregister_all(void)
{
    list_each(link, &blocks.all)
        block_deregister(container_of(link, struct stream_block, among_all));
}

// ---- Records

static struct stream_record *add_record(struct reliable_stream *stream, uint64_t position, int64_t bytes,
                                        bool is_pointer)
{
    size_t data_bytes = is_pointer ? 0 : (size_t)bytes;
    if (!stream_has_room(stream, data_bytes))
        stream_grow(stream, data_bytes);
    struct stream_record *record = stream_next_record(stream);
    *record = (struct stream_record){.position = position,
                                     .bytes = (uint32_t)bytes,
                                     .size = (uint32_t)record_size(data_bytes),
                                     .is_pointer = is_pointer};
    stream->free += record->size;
    struct stream_block *block = stream_last_block(stream);
    block->end = (uint64_t)larger((int64_t)block->end, (int64_t)position + bytes);
    return record;
}

void stream_retain(struct reliable_stream *stream, uint64_t position, const char *data, int64_t bytes,
                   bool by_pointer)
{
    for (int64_t done = larger(0, (int64_t)(stream->acknowledged - position)); done < bytes;) {
        int64_t part = smaller(bytes - done, by_pointer ? INT32_MAX : RECORD_DATA_BYTES_MAX);
        struct stream_record *record = add_record(stream, position + (uint64_t)done, part, by_pointer);
        if (by_pointer)
            record->pointer = data + done;
        else
            memcpy(record->data, data + done, (size_t)part);
        done += part;
    }
}

// Records may overlap, and need not be in order.
void stream_read_retained(const struct reliable_stream *stream, char *to, int64_t bytes)
{
    list_each(link, &stream->blocks) {
        const struct stream_block *block = container_of(link, struct stream_block, link);
        const char *end =
            block == stream_last_block(stream) ? stream->free : block->records + block->capacity;
        for (const char *at = block->records; end - at >= (ptrdiff_t)record_size(0);) {
            const struct stream_record *record = (const void *)at;
            if (record->size == 0)
                break;
            int64_t offset = (int64_t)(record->position - stream->sent);
            int64_t first = larger(offset, 0), last = smaller(offset + record->bytes, bytes);
            if (first < last)
                memcpy(to + first, (record->is_pointer ? record->pointer : record->data) + (first - offset),
                       (size_t)(last - first));
            at += record->size;
        }
    }
}

bool stream_rewind(struct reliable_stream *stream, uint64_t position)
{
    if (position < stream->acknowledged || position > stream->sent)
        return false;
    stream->acknowledged = stream->sent = position;
    stream_release(stream, position);
    int64_t received = (int64_t)(position - stream->outbox_start);
    list_each(link, &stream->peer->outbox) {
        struct send_descriptor *desc = container_of(link, struct send_descriptor, link);
        desc->sent = larger(0, smaller(received, frame_bytes(desc)));
        received -= frame_bytes(desc);
    }
    for (struct send_descriptor *desc;
         (desc = peer_first_desc(stream->peer)) && desc->sent == frame_bytes(desc);)
        stream_finish_desc(stream);
    return true;
}
