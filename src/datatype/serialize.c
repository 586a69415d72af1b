// A layout travels as 64-bit words: its shapes, children first and each only once, and then the type itself.
//
//   shape: count, stride, the number of blocks listed (one if strided), and a block for each
//   block: displacement, bytes, child (0 for a run, otherwise the shape's number, from 1)
//   type:  a shape of one block, then lower bound, extent, element (its number + 1, or 0)
//
// The receiver makes it again with a builder, so its size and true bounds are true whatever was sent.
#include "base/map.h"
#include "base/memory.h"
#include "datatype/builder.h"

enum { SHAPE_WORDS = 3, BLOCK_WORDS = 3, TRAILER_WORDS = 3 };

struct writer {
    struct triple {
        int64_t words[3];
    } * triples;
    int64_t count;
    struct map numbers; // of the shapes written
};

static void write_three(struct writer *writer, int64_t first, int64_t second, int64_t third)
{
    writer->triples = room_for_one_more(writer->triples, writer->count, sizeof(struct triple));
    writer->triples[writer->count++] = (struct triple){{first, second, third}};
}

static int64_t number_of(const struct writer *writer, const struct shape *shape)
{
    return shape ? (int64_t)(uintptr_t)map_get(&writer->numbers, (uintptr_t)shape) : 0;
}

static void write_shape(struct writer *writer, const struct shape *shape)
{
    if (!shape || number_of(writer, shape))
        return;
    int64_t listed = shape->displacements ? shape->count : 1;
    for (int64_t i = 0; i < listed; i++)
        write_shape(writer, shape_child(shape, i));
    write_three(writer, shape->count / listed, shape->stride, listed);
    for (int64_t i = 0; i < listed; i++)
        write_three(writer, shape_displacement(shape, i), shape_start(shape, i + 1) - shape_start(shape, i),
                    number_of(writer, shape_child(shape, i)));
    map_put(&writer->numbers, (uintptr_t)shape, (void *)(writer->numbers.count + 1));
}

void *datatype_serialize(const struct datatype *type, size_t *bytes)
{
    struct writer writer = {0};
    write_shape(&writer, type->pattern.shape);
    write_three(&writer, 1, 0, 1);
    write_three(&writer, type->pattern.displacement, type->size, number_of(&writer, type->pattern.shape));
    write_three(&writer, type->lower_bound, type->extent, type->element ? type->element->object.id + 1 : 0);
    map_clear(&writer.numbers);
    *bytes = (size_t)writer.count * sizeof(struct triple);
    return writer.triples;
}

struct reader {
    const int64_t *next, *end;
    struct datatype **shapes;
    int64_t shape_count;
};

static COLD status fail_malformed(void)
{
    return fail(MPI_ERR_TYPE, "the description of a datatype from another process is malformed");
}

static status read_blocks(struct reader *reader, struct builder *builder)
{
    if (reader->end - reader->next < SHAPE_WORDS)
        return fail_malformed();
    int64_t count = reader->next[0], stride = reader->next[1], listed = reader->next[2];
    reader->next += SHAPE_WORDS;
    if (count < 1 || listed < 1 || listed > (reader->end - reader->next) / BLOCK_WORDS)
        return fail_malformed();
    for (int64_t i = 0; i < listed; i++, reader->next += BLOCK_WORDS) {
        int64_t displacement = reader->next[0], bytes = reader->next[1], child = reader->next[2];
        if (bytes < 0 || child < 0 || child > reader->shape_count)
            return fail_malformed();
        if (child)
            builder_add(builder, displacement, reader->shapes[child - 1], count, stride);
        else
            builder_add_runs(builder, displacement, bytes, count, stride);
    }
    return OK;
}

static status read_shape(struct reader *reader)
{
    struct builder builder = {0};
    status error = read_blocks(reader, &builder);
    if (error)
        builder.error = error;
    if (reader->next == reader->end)
        builder_resize(&builder, reader->end[0], reader->end[1]);
    TRY(builder_finish(&builder, &reader->shapes[reader->shape_count]));
    reader->shape_count++;
    return OK;
}

static status read_type(struct reader *reader, struct datatype **type)
{
    do
        TRY(read_shape(reader));
    while (reader->next < reader->end);
    struct datatype *last = reader->shapes[reader->shape_count - 1];
    int64_t element = reader->end[2];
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
    SCOPED struct datatype **shapes =
        allocate_zeroed(count / (SHAPE_WORDS + BLOCK_WORDS) + 1, sizeof(void *));
    struct reader reader = {aligned, aligned + count - TRAILER_WORDS, shapes, 0};
    status error = read_type(&reader, type);
    for (int64_t i = 0; i < reader.shape_count; i++)
        object_drop_handle(&shapes[i]->object);
    return error;
}
