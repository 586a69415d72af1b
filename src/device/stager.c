#include "device/stager.h"

#include "base/memory.h"

// ---- Staging buffers

// While other transfers hold the chunks, the driver stages each piece by itself.
static bool has_buffers(struct stager *stager)
{
    if (stager->buffer_count > 0)
        return true;
    struct allocation allocation;
    if (!stager->device)
        stager->device = device_of(&stager->data, stager->start, &allocation);
    int wanted = (int)smaller(STAGER_BUFFERS, 1 + (stager->data.bytes - stager->start - 1) / CHUNK_BYTES);
    if (device_take_chunks(stager->device, stager->chunks, wanted))
        stager->buffer_count = wanted;
    return stager->buffer_count > 0;
}

static void start_copy(struct stager *stager, int index, enum direction direction)
{
    struct staging_buffer *buffer = &stager->buffers[index];
    const struct chunk *chunk = stager->chunks[index];
    device_queue_copy(stager->device, direction, &stager->data, buffer->offset, buffer->bytes,
                      (uintptr_t)chunk->memory);
    device_kind->mark_set(stager->device->queue, chunk->mark);
    buffer->state = STAGING_COPYING;
}

static void await_copy(struct stager *stager, int index)
{
    if (stager->buffers[index].state != STAGING_COPYING)
        return;
    device_kind->mark_await(stager->device->queue, stager->chunks[index]->mark);
    stager->buffers[index].state = STAGING_IDLE;
}

// ---- Reading

// Sees that the data's chunk of this number is in its buffer, or on its way there. Returns the buffer.
static int fetch(struct stager *stager, int64_t number)
{
    int index = (int)(number % stager->buffer_count);
    struct staging_buffer *buffer = &stager->buffers[index];
    int64_t offset = stager->start + number * CHUNK_BYTES;
    if (offset < stager->data.bytes && (buffer->bytes == 0 || buffer->offset != offset)) {
        *buffer =
            (struct staging_buffer){offset, smaller(CHUNK_BYTES, stager->data.bytes - offset), STAGING_IDLE};
        start_copy(stager, index, PACK);
    }
    return index;
}

static void read_ahead(const struct layout *layout, UNUSED const char *base, int64_t offset, void *to,
                       int64_t bytes)
{
    struct stager *stager = (struct stager *)layout;
    if (!has_buffers(stager)) {
        device_copy(stager->device, PACK, &stager->data, offset, bytes, (uintptr_t)to);
        return;
    }
    for (int64_t done = 0, length; done < bytes; done += length) {
        int64_t place = offset + done - stager->start;
        int index = fetch(stager, place / CHUNK_BYTES);
        fetch(stager, place / CHUNK_BYTES + 1);
        await_copy(stager, index);
        length = smaller(bytes - done, CHUNK_BYTES - place % CHUNK_BYTES);
        memcpy((char *)to + done, stager->chunks[index]->memory + place % CHUNK_BYTES, (size_t)length);
    }
}

// ---- Writing

// The buffer that has room for the byte at `offset` next.
static struct staging_buffer *buffer_to_fill(struct stager *stager, int64_t offset)
{
    struct staging_buffer *buffer = &stager->buffers[stager->turn];
    if (buffer->state == STAGING_FILLING) {
        if (buffer->bytes < CHUNK_BYTES && buffer->offset + buffer->bytes == offset)
            return buffer;
        start_copy(stager, stager->turn, UNPACK);
        stager->turn = (stager->turn + 1) % stager->buffer_count;
        await_copy(stager, stager->turn);
    }
    stager->buffers[stager->turn] = (struct staging_buffer){offset, 0, STAGING_FILLING};
    return &stager->buffers[stager->turn];
}

static void write_behind(const struct layout *layout, UNUSED char *base, int64_t offset, const void *from,
                         int64_t bytes)
{
    struct stager *stager = (struct stager *)layout;
    if (!has_buffers(stager)) {
        device_copy(stager->device, UNPACK, &stager->data, offset, bytes, (uintptr_t)from);
        return;
    }
    for (int64_t done = 0, length; done < bytes; done += length) {
        struct staging_buffer *buffer = buffer_to_fill(stager, offset + done);
        length = smaller(bytes - done, CHUNK_BYTES - buffer->bytes);
        memcpy(stager->chunks[stager->turn]->memory + buffer->bytes, (const char *)from + done,
               (size_t)length);
        buffer->bytes += length;
    }
}

// ---- From open to close

static void each_staged_run(const struct layout *layout, const char *base, int64_t offset, int64_t bytes,
                            run_visitor *visit, void *subject)
{
    const struct layout *inner = ((const struct stager *)layout)->data.layout;
    inner->each_device_run(inner, base, offset, bytes, visit, subject);
}

struct buffer stager_open(struct stager *stager, const struct buffer *data)
{
    *stager = (struct stager){
        {data->layout->owner, read_ahead, write_behind, each_staged_run, device_buffer_copy}, .data = *data};
    return (struct buffer){data->base, data->bytes, &stager->layout};
}

void stager_close(struct stager *stager)
{
    if (stager->buffer_count == 0)
        return;
    if (stager->buffers[stager->turn].state == STAGING_FILLING)
        start_copy(stager, stager->turn, UNPACK);
    for (int index = 0; index < stager->buffer_count; index++)
        await_copy(stager, index);
    device_give_chunks(stager->device, stager->chunks, stager->buffer_count);
}

// ---- Layouts

void device_pack(const struct layout *layout, const char *base, int64_t offset, void *to, int64_t bytes)
{
    struct stager stager = {.data = {(char *)base, offset + bytes, layout}, .start = offset};
    read_ahead(&stager.layout, base, offset, to, bytes);
    stager_close(&stager);
}

void device_unpack(const struct layout *layout, char *base, int64_t offset, const void *from, int64_t bytes)
{
    struct stager stager = {.data = {base, offset + bytes, layout}, .start = offset};
    write_behind(&stager.layout, base, offset, from, bytes);
    stager_close(&stager);
}

static void the_one_run(UNUSED const struct layout *layout, const char *base, int64_t offset, int64_t bytes,
                        run_visitor *visit, void *subject)
{
    visit(subject, (intptr_t)base + offset, bytes);
}

static struct object lasting_owner = PREDEFINED_OBJECT(OBJECT_DATATYPE, 0);
const struct layout device_run_layout = {&lasting_owner, device_pack, device_unpack, the_one_run,
                                         device_buffer_copy};

// A device can scatter a run or gather into one. Anything else goes by way of the host.
void device_buffer_copy(const struct buffer *to, const struct buffer *from, int64_t bytes)
{
    struct allocation allocation;
    char *to_run = device_run(to, 0, bytes), *from_run = device_run(from, 0, bytes);
    if (to_run && to_run == from_run)
        return;
    if (to_run && buffer_is_on_device(from)) {
        device_copy(device_of(from, 0, &allocation), PACK, from, 0, bytes, (uintptr_t)to_run);
    } else if (from_run && buffer_is_on_device(to)) {
        device_copy(device_of(to, 0, &allocation), UNPACK, to, 0, bytes, (uintptr_t)from_run);
    } else {
        int64_t step = smaller(bytes, (int64_t)STAGER_BUFFERS * CHUNK_BYTES);
        SCOPED char *staging = allocate((size_t)step);
        for (int64_t done = 0; done < bytes; done += step) {
            buffer_read(from, done, staging, smaller(step, bytes - done));
            buffer_write(to, done, staging, smaller(step, bytes - done));
        }
    }
}
