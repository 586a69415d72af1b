#include "api/calls.h"
#include "api/checks.h"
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

// Checks that the packed buffer has `bytes` from `position` on.
static status check_packed(const void *packed, int64_t size, int64_t position, int64_t bytes)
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

status api_pack(const void *base, int64_t count, struct datatype *type, void *packed, int64_t size,
                int64_t *position, UNUSED struct comm *comm)
{
    struct buffer data;
    TRY(check_buffer(base, count, type, &data));
    TRY(check_packed(packed, size, *position, data.bytes));
    if (data.bytes > 0)
        buffer_read(&data, 0, (char *)packed + *position, data.bytes);
    *position += data.bytes;
    return OK;
}

status api_unpack(const void *packed, int64_t size, int64_t *position, void *base, int64_t count,
                  struct datatype *type, UNUSED struct comm *comm)
{
    struct buffer data;
    TRY(check_buffer(base, count, type, &data));
    TRY(check_packed(packed, size, *position, data.bytes));
    if (data.bytes > 0)
        buffer_write(&data, 0, (const char *)packed + *position, data.bytes);
    *position += data.bytes;
    return OK;
}

status api_pack_external_size(const char *representation, int64_t count, struct datatype *type, int64_t *size)
{
    TRY(check_representation(representation));
    return multiply(count, type->external_size, size);
}

status api_pack_external(const char *representation, const void *base, int64_t count, struct datatype *type,
                         void *packed, int64_t size, int64_t *position)
{
    struct buffer data;
    TRY(check_representation(representation));
    TRY(check_buffer(base, count, type, &data));
    TRY(check_packed(packed, size, *position, count * type->external_size));
    if (data.bytes > 0)
        TRY(external32_pack(&data, type, 0, data.bytes, (char *)packed + *position));
    *position += count * type->external_size;
    return OK;
}

status api_unpack_external(const char *representation, const void *packed, int64_t size, int64_t *position,
                           void *base, int64_t count, struct datatype *type)
{
    struct buffer data;
    TRY(check_representation(representation));
    TRY(check_buffer(base, count, type, &data));
    TRY(check_packed(packed, size, *position, count * type->external_size));
    if (data.bytes > 0)
        TRY(external32_unpack(&data, type, 0, data.bytes, (const char *)packed + *position));
    *position += count * type->external_size;
    return OK;
}
