// Any range of a random layout packs, unpacks and lists its runs as a table of each byte's place says, also
// after the layout has been serialized.
#include "datatype/builder.h"

#include <assert.h>
#include <stdlib.h>

enum { LAYOUTS = 3000, BYTES_MAX = 1 << 13, MEMORY_BYTES = 1 << 17 };

struct table {
    struct datatype *type;
    int bytes, places[BYTES_MAX];
};

static unsigned seed = 1;

static int below(int64_t limit)
{
    return (int)(rand_r(&seed) % limit);
}

// No two bytes share a place, so that unpacking has one right answer.
static struct table *make_table(int depth)
{
    struct table *table = calloc(1, sizeof *table);
    if (depth == 0) {
        table->type = &builtin_types[TYPE_BYTE];
        table->bytes = 1;
        return table;
    }
    struct table *inner = make_table(depth - 1);
    struct builder builder = {0};
    int groups = below(2) ? 1 : 1 + below(12), count = 1 + below(below(3) ? 4 : 80), uneven = below(2);
    int extent = (int)inner->type->extent, stride = extent + (below(2) ? 0 : below(5)), at = 0;
    for (int group = 0; group < groups; group++) {
        int copies = uneven ? 1 + below(count) : count;
        if (table->bytes + copies * inner->bytes > BYTES_MAX || at + copies * stride > MEMORY_BYTES - 4)
            copies = group == 0;
        builder_add(&builder, at, inner->type, copies, stride);
        for (int i = 0; i < copies * inner->bytes; i++)
            table->places[table->bytes++] = at + i / inner->bytes * stride + inner->places[i % inner->bytes];
        at += copies * stride + below(3);
    }
    assert(builder_finish(&builder, &table->type) == OK);
    object_drop_handle(&inner->type->object);
    free(inner);
    return table;
}

static bool follow_table(void *subject, int64_t displacement, int64_t bytes)
{
    const int **place = subject;
    for (int64_t i = 0; i < bytes; i++)
        assert(*(*place)++ == displacement + i);
    return true;
}

static bool stop_at_once(void *calls, UNUSED int64_t displacement, UNUSED int64_t bytes)
{
    ++*(int *)calls;
    return false;
}

static void check_piece(const struct table *table, const struct datatype *type, const char *source)
{
    static char packed[BYTES_MAX + 1], wanted[MEMORY_BYTES], got[MEMORY_BYTES];
    int offset = below(table->bytes), bytes = 1 + below(table->bytes - offset), calls = 0;
    const int *place = table->places + offset;
    struct buffer from = buffer_of(source, 1, type), to = buffer_of(got, 1, type);
    packed[bytes] = 0;
    buffer_read(&from, offset, packed, bytes);
    assert(packed[bytes] == 0);
    memset(wanted, 0, (size_t)type->extent);
    memset(got, 0, (size_t)type->extent);
    for (int i = 0; i < bytes; i++) {
        wanted[place[i]] = source[place[i]];
        assert(packed[i] == source[place[i]]);
    }
    buffer_write(&to, offset, packed, bytes);
    assert(memcmp(got, wanted, (size_t)type->extent) == 0);
    datatype_each_run(type, offset, bytes, follow_table, (void *)&place);
    assert(place == table->places + offset + bytes);
    datatype_each_run(type, offset, bytes, stop_at_once, &calls);
    assert(calls == 1);
}

static void check_serialized(const struct table *table, const char *source)
{
    size_t bytes = 0;
    char *description = datatype_serialize(table->type, &bytes);
    struct datatype *copy = NULL;
    assert(datatype_deserialize(description, bytes, &copy) == OK);
    assert(copy->size == table->bytes && copy->extent == table->type->extent);
    assert(copy->true_extent == table->places[table->bytes - 1] + 1 && copy->element == table->type->element);
    check_piece(table, copy, source);
    object_drop_handle(&copy->object);

    // A damaged description gives an error or some other type.
    description[below((int64_t)bytes)] = (char)below(256);
    if (datatype_deserialize(description, bytes - 8 * (size_t)below(2), &copy) == OK)
        object_drop_handle(&copy->object);
    free(description);
}

// Copies that all lie in one place make a long message out of little memory.
static void check_far_offset(void)
{
    struct datatype *two = NULL, *many = NULL;
    struct builder builder = {0};
    builder_add_runs(&builder, 0, 3, 2, 4);
    assert(builder_finish(&builder, &two) == OK);
    builder = (struct builder){0};
    builder_add(&builder, 0, two, INT64_C(1) << 40, 0);
    assert(builder_finish(&builder, &many) == OK);
    struct buffer data = buffer_of("abc-def", 1, many);
    char packed[10];
    buffer_read(&data, (INT64_C(6) << 40) - 11, packed, sizeof packed);
    assert(memcmp(packed, "bcdefabcde", sizeof packed) == 0);
    object_drop_handle(&two->object);
    object_drop_handle(&many->object);
}

int main(void)
{
    check_far_offset();
    static char source[MEMORY_BYTES];
    for (int i = 0; i < MEMORY_BYTES; i++)
        source[i] = (char)(1 + below(255));
    for (int i = 0; i < LAYOUTS; i++) {
        struct table *table = make_table(1 + below(4));
        for (int piece = 0; piece < 4; piece++)
            check_piece(table, table->type, source);
        check_serialized(table, source);
        object_drop_handle(&table->type->object);
        free(table);
    }
    return 0;
}
