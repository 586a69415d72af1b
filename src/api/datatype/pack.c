#include "api/calls.h"
#include "api/checks.h"
#include "base/memory.h"
#include "datatype/external32.h"

#include <inttypes.h>

static status multiply(int64_t count, int64_t bytes_each, int64_t *bytes)
{
    if (count < 0)
        return fail(MPI_ERR_COUNT, "the count is negative (%" PRId64 ")", count);
    if (__builtin_mul_overflow(count, bytes_each, bytes))
        return fail(MPI_ERR_VALUE_TOO_LARGE, "the packed size overflows 64 bits");
    return OK;
}

static COLD status explain_bad_packed(const void *packed, int64_t size, int64_t position, int64_t bytes)
{
    if (size < 0 || position < 0)
        return fail(MPI_ERR_ARG,
                    "the packed buffer's size (%" PRId64 ") or position (%" PRId64 ") is negative", size,
                    position);
    if (bytes > 0 && !packed)
        return fail(MPI_ERR_ARG, "the packed buffer is NULL");
    if (bytes > 0 && bytes > size - position)
        return fail(MPI_ERR_TRUNCATE,
                    "%" PRId64 " bytes at position %" PRId64
                    " go past the end of a packed buffer of %" PRId64,
                    bytes, position, size);
    return OK;
}

static ALWAYS_INLINE bool has_room(const void *packed, int64_t size, int64_t position, int64_t bytes)
{
    return likely((size | position) >= 0 && packed && bytes <= size - position);
}

// Gives the `bytes` of the packed buffer from `position` on.
static status check_packed(const void *packed, int64_t size, int64_t position, int64_t bytes,
                           struct buffer *part)
{
    if (!has_room(packed, size, position, bytes))
        TRY(explain_bad_packed(packed, size, position, bytes));
    *part = buffer_locate_bytes((const void *)((uintptr_t)packed + (uintptr_t)position), bytes);
    return OK;
}

static status check_representation(const char *name)
{
    if (strcmp(name, "external32") != 0)
        return fail(MPI_ERR_UNSUPPORTED_DATAREP, "the representation is \"%s\", and must be \"external32\"",
                    name);
    return OK;
}

status api_pack_size(int64_t count, struct datatype *type, UNUSED struct comm *comm, int64_t *size)
{
    return multiply(count, type->size, size);
}

static NOINLINE status transfer_any(const void *base, int64_t count, const struct datatype *type,
                                    const void *packed, int64_t size, int64_t *position,
                                    enum direction direction)
{
    struct buffer data, part = {0};
    TRY(check_buffer(base, count, type, &data));
    TRY(check_packed(packed, size, *position, data.bytes, &part));
    buffer_copy(direction == PACK ? &part : &data, direction == PACK ? &data : &part);
    *position += data.bytes;
    return OK;
}

// Programs pack records field by field, so a short run of the host's memory takes no further call.
static ALWAYS_INLINE status transfer(const void *base, int64_t count, const struct datatype *type,
                                     const void *packed, int64_t size, int64_t *position,
                                     enum direction direction)
{
    enum { SHORT_BYTES = 64 };
    if (!are_plain_elements(base, count, type))
        return transfer_any(base, count, type, packed, size, position, direction);
    struct buffer data = buffer_locate(base, count, type);
    char *part = (char *)((uintptr_t)packed + (uintptr_t)*position);
    if (data.layout || data.bytes > SHORT_BYTES || !has_room(packed, size, *position, data.bytes) ||
        is_device_memory(part))
        return transfer_any(base, count, type, packed, size, position, direction);
    *position += data.bytes;
    copy_short(direction == PACK ? part : data.base, direction == PACK ? data.base : part,
               (size_t)data.bytes);
    return OK;
}

status api_pack(const void *base, int64_t count, struct datatype *type, void *packed, int64_t size,
                int64_t *position, UNUSED struct comm *comm)
{
    return transfer(base, count, type, packed, size, position, PACK);
}

status api_unpack(const void *packed, int64_t size, int64_t *position, void *base, int64_t count,
                  struct datatype *type, UNUSED struct comm *comm)
{
    return transfer(base, count, type, packed, size, position, UNPACK);
}

status api_pack_external_size(const char *representation, int64_t count, struct datatype *type, int64_t *size)
{
    TRY(check_representation(representation));
    return multiply(count, type->external_size, size);
}

// Only the host converts, so packed bytes on a device need a copy there.
static status convert(enum direction direction, const struct buffer *data, const struct datatype *type,
                      const struct buffer *packed)
{
    if (data->bytes == 0)
        return OK;
    SCOPED char *copy = packed->layout ? malloc((size_t)packed->bytes) : NULL;
    if (packed->layout && !copy)
        return fail(MPI_ERR_NO_MEM, "cannot copy %" PRId64 " packed bytes to the host", packed->bytes);
    struct buffer external = copy ? buffer_of_bytes(copy, packed->bytes) : *packed;
    if (direction == UNPACK) {
        buffer_copy(&external, packed);
        return external32_unpack(data, type, 0, data->bytes, external.base);
    }
    TRY(external32_pack(data, type, 0, data->bytes, external.base));
    buffer_copy(packed, &external);
    return OK;
}

status api_pack_external(const char *representation, const void *base, int64_t count, struct datatype *type,
                         void *packed, int64_t size, int64_t *position)
{
    struct buffer data, part = {0};
    TRY(check_representation(representation));
    TRY(check_buffer(base, count, type, &data));
    TRY(check_packed(packed, size, *position, count * type->external_size, &part));
    TRY(convert(PACK, &data, type, &part));
    *position += part.bytes;
    return OK;
}

status api_unpack_external(const char *representation, const void *packed, int64_t size, int64_t *position,
                           void *base, int64_t count, struct datatype *type)
{
    struct buffer data, part = {0};
    TRY(check_representation(representation));
    TRY(check_buffer(base, count, type, &data));
    TRY(check_packed(packed, size, *position, count * type->external_size, &part));
    TRY(convert(UNPACK, &data, type, &part));
    *position += part.bytes;
    return OK;
}
