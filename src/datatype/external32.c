#include "datatype/external32.h"

#include "datatype/quad.h"
#include "datatype/signature.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the conversions reverse every number");

enum { STAGING_BYTES = 4096 };

struct conversion {
    const struct buffer *data;
    int64_t offset;
    unsigned char *external;
    bool packing;
};

#define REVERSE_EACH(bits)                                                                                   \
    for (int64_t at = 0; at < bytes; at += (bits) / 8) {                                                     \
        uint##bits##_t number;                                                                               \
        memcpy(&number, from + at, sizeof number);                                                           \
        number = __builtin_bswap##bits(number);                                                              \
        memcpy(to + at, &number, sizeof number);                                                             \
    }

static void reverse_numbers(unsigned char *to, const unsigned char *from, int64_t bytes, int64_t width)
{
    switch (width) {
    case 1: memcpy(to, from, (size_t)bytes); break;
    case 4: REVERSE_EACH(32) break;
    case 8: REVERSE_EACH(64) break;
    default:
        for (int64_t at = 0; at < bytes; at++)
            to[at] = from[at ^ (width - 1)];
    }
}

static bool is_long_double(const struct datatype *basic)
{
    return basic->arithmetic == ARITHMETIC_LONG_DOUBLE || basic->arithmetic == ARITHMETIC_LONG_DOUBLE_COMPLEX;
}

// A complex value is two numbers.
static int64_t number_width(const struct datatype *basic)
{
    bool two = basic->arithmetic == ARITHMETIC_COMPLEX || basic->arithmetic == ARITHMETIC_LONG_DOUBLE_COMPLEX;
    return two ? basic->size / 2 : basic->size;
}

static void convert_long_doubles(unsigned char *numbers, int64_t bytes, bool to_quad)
{
    for (int64_t at = 0; at < bytes; at += sizeof(quad)) {
        union {
            long double native;
            quad external;
        } number;
        memcpy(&number, numbers + at, sizeof number);
        if (to_quad)
            number.external = number.native;
        else
            number.native = (long double)number.external;
        memcpy(numbers + at, &number, sizeof number);
    }
}

// The byte that sign-extends an external integer.
static unsigned char sign_extension(const struct datatype *basic, const unsigned char *external)
{
    return basic->arithmetic == ARITHMETIC_SIGNED && external[0] >= 0x80 ? 0xff : 0;
}

static status narrow_integers(const struct datatype *basic, unsigned char *external,
                              const unsigned char *native, int64_t count)
{
    for (int64_t i = 0; i < count; i++, external += basic->external_size, native += basic->size) {
        reverse_numbers(external, native, basic->external_size, basic->external_size);
        for (int64_t at = basic->external_size; at < basic->size; at++)
            if (native[at] != sign_extension(basic, external))
                return fail(MPI_ERR_CONVERSION,
                            "a value of %s does not fit the %d bytes that external32 gives it", basic->name,
                            (int)basic->external_size);
    }
    return OK;
}

static status encode(const struct datatype *basic, unsigned char *external, unsigned char *native,
                     int64_t count)
{
    if (basic->external_size < basic->size)
        return narrow_integers(basic, external, native, count);
    if (is_long_double(basic))
        convert_long_doubles(native, count * basic->size, true);
    reverse_numbers(external, native, count * basic->size, number_width(basic));
    return OK;
}

static void decode(const struct datatype *basic, unsigned char *native, const unsigned char *external,
                   int64_t count)
{
    if (basic->external_size == basic->size) {
        reverse_numbers(native, external, count * basic->size, number_width(basic));
        if (is_long_double(basic))
            convert_long_doubles(native, count * basic->size, false);
        return;
    }
    for (int64_t i = 0; i < count; i++, external += basic->external_size, native += basic->size) {
        memset(native, sign_extension(basic, external), (size_t)basic->size);
        reverse_numbers(native, external, basic->external_size, basic->external_size);
    }
}

static status convert(void *subject, struct datatype *basic, int64_t count)
{
    struct conversion *conversion = subject;
    unsigned char native[STAGING_BYTES];
    while (count > 0) {
        int64_t piece = smaller(count, STAGING_BYTES / basic->size), bytes = piece * basic->size;
        if (conversion->packing) {
            buffer_read(conversion->data, conversion->offset, native, bytes);
            TRY(encode(basic, conversion->external, native, piece));
        } else {
            decode(basic, native, conversion->external, piece);
            buffer_write(conversion->data, conversion->offset, native, bytes);
        }
        conversion->offset += bytes;
        conversion->external += piece * basic->external_size;
        count -= piece;
    }
    return OK;
}

static status convert_all(struct conversion conversion, const struct datatype *type, int64_t bytes)
{
    if (!buffer_is_on_device(conversion.data))
        return datatype_each_basic(type, conversion.offset, bytes, convert, &conversion);
    struct stager stager;
    struct buffer whole = {conversion.data->base, conversion.offset + bytes, conversion.data->layout};
    struct buffer staged = stager_open(&stager, &whole);
    conversion.data = &staged;
    status result = datatype_each_basic(type, conversion.offset, bytes, convert, &conversion);
    stager_close(&stager);
    return result;
}

status external32_pack(const struct buffer *data, const struct datatype *type, int64_t offset, int64_t bytes,
                       void *external)
{
    return convert_all((struct conversion){data, offset, external, true}, type, bytes);
}

status external32_unpack(const struct buffer *data, const struct datatype *type, int64_t offset,
                         int64_t bytes, const void *external)
{
    return convert_all((struct conversion){data, offset, (unsigned char *)external, false}, type, bytes);
}
