#include "io/representation.h"

#include "base/map.h"
#include "base/memory.h"
#include "datatype/builder.h"
#include "datatype/contents.h"
#include "datatype/external32.h"
#include "datatype/signature.h"

#include <inttypes.h>
#include <stdio.h>

static const struct representation external32 = {.name = "external32", .storage = STORED_EXTERNAL32};
static const struct representation internal = {.name = "internal", .next = &external32};
static const struct representation native = {.name = "native", .next = &internal};
static const struct representation *known = &native;

static const struct representation *search(const char *name)
{
    const struct representation *representation = known;
    while (representation && strcasecmp(representation->name, name) != 0)
        representation = representation->next;
    return representation;
}

status representation_register(const char *name, struct representation representation)
{
    if (!name[0] || strlen(name) >= sizeof representation.name)
        return fail(MPI_ERR_ARG, "a representation's name must have 1 to %zu characters",
                    sizeof representation.name - 1);
    if (search(name))
        return fail(MPI_ERR_DUP_DATAREP, "there is already a representation named \"%s\"", name);
    snprintf(representation.name, sizeof representation.name, "%s", name);
    representation.next = known;
    known = duplicate(&representation, sizeof representation);
    return OK;
}

status representation_find(const char *name, const struct representation **representation)
{
    *representation = search(name);
    return *representation
               ? OK
               : fail(MPI_ERR_UNSUPPORTED_DATAREP, "there is no representation named \"%s\"", name);
}

// Maps datatypes to their stored twins, so that each is translated once, however often it is nested.
struct translation {
    const struct representation *representation;
    struct map twins;
};

static NOINLINE status store_basic(const struct representation *representation, struct datatype *basic,
                                   struct datatype **stored)
{
    int64_t bytes = basic->external_size;
    if (representation->storage == STORED_BY_PROGRAM) {
        const struct extent_callback *extent = &representation->extent;
        if (extent->invoke(extent->function, basic, &bytes, representation->extra_state) != OK)
            return fail(MPI_ERR_CONVERSION, "the extent function of \"%s\" failed for %s",
                        representation->name, datatype_label(basic));
        if (bytes < 1)
            return fail(bytes == MPI_UNDEFINED ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION,
                        "the extent function of \"%s\" gave no size for %s", representation->name,
                        datatype_label(basic));
    }
    struct builder builder = {0};
    builder_add_runs(&builder, 0, bytes, 1, 0);
    TRY(builder_finish(&builder, stored));
    (*stored)->basic = *stored;
    (*stored)->basic_count = 1;
    return OK;
}

// A stored pair is a struct without padding.
static struct contents copy_values(const struct contents *original, struct datatype *const *stored_members)
{
    bool is_pair = original->combiner == MPI_COMBINER_NAMED;
    int64_t pair[] = {2, 1, 1, 0, stored_members[0]->size};
    int64_t count = is_pair ? (int64_t)LENGTH(pair) : original->value_count;
    struct contents contents =
        contents_new(is_pair ? MPI_COMBINER_STRUCT : original->combiner, false, count, original->type_count);
    contents_add_all(&contents, (struct numbers){is_pair ? pair : original->values, true}, count);
    return contents;
}

static status translate(struct translation *translation, struct datatype *type, struct datatype **stored)
{
    *stored = type->size == 0 ? type : map_get(&translation->twins, (uintptr_t)type);
    if (*stored)
        return OK;
    size_t count = (size_t)type->contents.type_count;
    if (count == 0) {
        TRY(store_basic(translation->representation, type, stored));
    } else {
        SCOPED struct datatype **members = allocate_zeroed(count, sizeof(struct datatype *));
        for (size_t i = 0; i < count; i++)
            TRY(translate(translation, type->contents.types[i], &members[i]));
        struct contents contents = copy_values(&type->contents, members);
        for (size_t i = 0; i < count; i++)
            contents_add_type(&contents, members[i]);
        TRY(datatype_new(&contents, stored));
    }
    map_put(&translation->twins, (uintptr_t)type, *stored);
    return OK;
}

status representation_stored_type(const struct representation *representation, struct datatype *type,
                                  struct datatype **stored)
{
    struct translation translation = {.representation = representation};
    struct datatype *twin = type;
    status error = representation->storage == STORED_NATIVE ? OK : translate(&translation, type, &twin);
    if (!error) {
        object_retain(&twin->object);
        *stored = twin;
    }
    for (size_t i = 0; i < translation.twins.capacity; i++)
        if (translation.twins.slots[i].value)
            object_drop_handle(translation.twins.slots[i].value);
    map_clear(&translation.twins);
    return error;
}

status representation_convert(const struct representation *representation, bool writing,
                              const struct values *values, void *stored, int64_t stored_bytes)
{
    const struct conversion_callback *convert = writing ? &representation->write : &representation->read;
    struct datatype *type = values->type;
    if (convert->function) {
        if (convert->invoke(convert->function, values->base, type, values->count, stored, values->first,
                            representation->extra_state) != OK)
            return fail(MPI_ERR_CONVERSION, "the conversion function of \"%s\" failed", representation->name);
        return OK;
    }
    int64_t rest = 0, offset = datatype_measure(type, values->first, MEASURE_BASICS, MEASURE_BYTES, &rest);
    int64_t bytes =
        datatype_measure(type, values->first + values->count, MEASURE_BASICS, MEASURE_BYTES, &rest) - offset;
    struct buffer data = buffer_locate(values->base, 0, type);
    if (representation->storage == STORED_EXTERNAL32)
        return writing ? external32_pack(&data, type, offset, bytes, stored)
                       : external32_unpack(&data, type, offset, bytes, stored);
    if (bytes != stored_bytes)
        return fail(MPI_ERR_CONVERSION,
                    "\"%s\" has no conversion function, but stores %" PRId64 " bytes as %" PRId64,
                    representation->name, bytes, stored_bytes);
    if (writing)
        buffer_read(&data, offset, stored, bytes);
    else
        buffer_write(&data, offset, stored, bytes);
    return OK;
}
