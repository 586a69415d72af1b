// The signature is read from a type's contents. A type made from one other is copies of that. One made from
// several is a struct or a pair, whose values after the first are the members' lengths.
#include "datatype/signature.h"

static int64_t measure_of(const struct datatype *type, enum measure measure)
{
    return measure == MEASURE_BYTES ? type->size : type->basic_count;
}

static const struct datatype *repeated_unit(const struct datatype *type)
{
    while (!type->basic && type->contents.type_count == 1)
        type = type->contents.types[0];
    return type->basic ? type->basic : type;
}

static int64_t measure_member(const struct datatype *type, int64_t member, enum measure measure)
{
    return type->contents.values[1 + member] * measure_of(type->contents.types[member], measure);
}

int64_t datatype_measure(const struct datatype *type, int64_t amount, enum measure from, enum measure to,
                         int64_t *rest)
{
    __int128 result = 0;
    while (amount > 0 && type->size > 0) {
        type = repeated_unit(type);
        result += (__int128)(amount / measure_of(type, from)) * measure_of(type, to);
        amount %= measure_of(type, from);
        if (type->basic)
            break;
        int64_t member = 0;
        for (; measure_member(type, member, from) <= amount; member++) {
            amount -= measure_member(type, member, from);
            result += measure_member(type, member, to);
        }
        type = type->contents.types[member];
    }
    *rest = amount;
    return result > INT64_MAX ? -1 : (int64_t)result;
}

status datatype_each_basic(const struct datatype *type, int64_t offset, int64_t bytes, basics_visitor *visit,
                           void *subject)
{
    if (bytes == 0)
        return OK;
    type = repeated_unit(type);
    if (type->basic)
        return visit(subject, type->basic, bytes / type->size);
    offset %= type->size;
    for (int64_t member = 0; bytes > 0; member = (member + 1) % type->contents.type_count) {
        int64_t member_bytes = measure_member(type, member, MEASURE_BYTES);
        if (offset >= member_bytes) {
            offset -= member_bytes;
            continue;
        }
        int64_t piece = smaller(bytes, member_bytes - offset);
        TRY(datatype_each_basic(type->contents.types[member], offset, piece, visit, subject));
        bytes -= piece;
        offset = 0;
    }
    return OK;
}
