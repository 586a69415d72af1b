// A layout travels as 64-bit words: its dataloops, children first and each only once, and then the type
// itself.
//
//   dataloop: count, stride, the number of blocks listed (one if strided), and a block for each
//   block: displacement, bytes, child (0 for a run, otherwise the dataloop's number, from 1)
//   type:  a dataloop of one block, then lower bound, extent, element (its number + 1, or 0)
//
// The receiver makes it again with a builder, so its size and true bounds are true whatever was sent.
#include "base/map.h"
#include "base/memory.h"
#include "datatype/builder.h"

enum { DATALOOP_WORDS = 3, BLOCK_WORDS = 3, TRAILER_WORDS = 3 };

struct encoder {
    struct triple {
        int64_t words[3];
    } * triples;
    int64_t count;
    struct map numbers; // of the dataloops written
};

static void write_three(struct encoder *encoder, int64_t first, int64_t second, int64_t third)
{
    encoder->triples = room_for_one_more(encoder->triples, encoder->count, sizeof(struct triple));
    encoder->triples[encoder->count++] = (struct triple){{first, second, third}};
}

static int64_t number_of(const struct encoder *encoder, const struct dataloop *loop)
{
    return loop ? (int64_t)(uintptr_t)map_get(&encoder->numbers, (uintptr_t)loop) : 0;
}

static void write_dataloop(struct encoder *encoder, const struct dataloop *loop)
{
    if (!loop || number_of(encoder, loop))
        return;
    int64_t listed = loop->displacements ? loop->count : 1;
    for (int64_t i = 0; i < listed; i++)
        write_dataloop(encoder, dataloop_child(loop, i));
    write_three(encoder, loop->count / listed, loop->stride, listed);
    for (int64_t i = 0; i < listed; i++)
        write_three(encoder, dataloop_displacement(loop, i),
                    dataloop_start(loop, i + 1) - dataloop_start(loop, i),
                    number_of(encoder, dataloop_child(loop, i)));
    map_put(&encoder->numbers, (uintptr_t)loop, (void *)(encoder->numbers.count + 1));
}

void *datatype_serialize(const struct datatype *type, size_t *bytes)
{
    struct encoder encoder = {0};
    write_dataloop(&encoder, type->pattern.loop);
    write_three(&encoder, 1, 0, 1);
    write_three(&encoder, type->pattern.displacement, type->size, number_of(&encoder, type->pattern.loop));
    write_three(&encoder, type->lower_bound, type->extent, type->element ? type->element->object.id + 1 : 0);
    map_clear(&encoder.numbers);
    *bytes = (size_t)encoder.count * sizeof(struct triple);
    return encoder.triples;
}

struct decoder {
    const int64_t *next, *end;
    struct datatype **loops;
    int64_t dataloop_count;
};

static COLD status fail_malformed(void)
{
    return fail(MPI_ERR_TYPE, "the description of a datatype from another process is malformed");
}

static status read_blocks(struct decoder *decoder, struct builder *builder)
{
    if (decoder->end - decoder->next < DATALOOP_WORDS)
        return fail_malformed();
    int64_t count = decoder->next[0], stride = decoder->next[1], listed = decoder->next[2];
    decoder->next += DATALOOP_WORDS;
    if (count < 1 || listed < 1 || listed > (decoder->end - decoder->next) / BLOCK_WORDS)
        return fail_malformed();
    for (int64_t i = 0; i < listed; i++, decoder->next += BLOCK_WORDS) {
        int64_t displacement = decoder->next[0], bytes = decoder->next[1], child = decoder->next[2];
        if (bytes < 0 || child < 0 || child > decoder->dataloop_count)
            return fail_malformed();
        if (child)
            builder_add(builder, displacement, decoder->loops[child - 1], count, stride);
        else
            builder_add_runs(builder, displacement, bytes, count, stride);
    }
    return OK;
}

static status read_dataloop(struct decoder *decoder)
{
    struct builder builder = {0};
    status error = read_blocks(decoder, &builder);
    if (error)
        builder.error = error;
    if (decoder->next == decoder->end)
        builder_resize(&builder, decoder->end[0], decoder->end[1]);
    TRY(builder_finish(&builder, &decoder->loops[decoder->dataloop_count]));
    decoder->dataloop_count++;
    return OK;
}

static status read_type(struct decoder *decoder, struct datatype **type)
{
    do
        TRY(read_dataloop(decoder));
    while (decoder->next < decoder->end);
    struct datatype *last = decoder->loops[decoder->dataloop_count - 1];
    int64_t element = decoder->end[2];
    if (element < 0 || element > TYPE_COUNT_ALL)
        return fail_malformed();
    last->element = element ? builtin_types[element - 1].element : NULL;
    if (last->element && last->size % last->element->size != 0)
        return fail_malformed();
    last->committed = true;
    *type = object_add_handle(&last->object);
    return OK;
}

status datatype_deserialize(const void *data, size_t bytes, struct datatype **type)
{
    size_t count = bytes / sizeof(int64_t);
    if (bytes % sizeof(int64_t) != 0 || count < TRAILER_WORDS)
        return fail_malformed();
    SCOPED int64_t *aligned = duplicate(data, bytes);
    SCOPED struct datatype **loops =
        allocate_zeroed(count / (DATALOOP_WORDS + BLOCK_WORDS) + 1, sizeof(void *));
    struct decoder decoder = {aligned, aligned + count - TRAILER_WORDS, loops, 0};
    status error = read_type(&decoder, type);
    for (int64_t i = 0; i < decoder.dataloop_count; i++)
        object_drop_handle(&loops[i]->object);
    return error;
}
