#include "check/types.h"

#include "datatype/signature.h"

#include <inttypes.h>

bool elements_are_usable(int64_t count, const struct datatype *type)
{
    int64_t bytes;
    return type && type->committed && count >= 0 && !__builtin_mul_overflow(count, type->size, &bytes);
}

struct listing {
    struct type_signature signature;
    int visits_left;
};

// Returns an error only to stop the walk.
static status add_run(void *subject, struct datatype *basic, int64_t count)
{
    struct listing *listing = subject;
    struct type_signature *signature = &listing->signature;
    if (signature->run_count == 0 || signature->types[signature->run_count - 1] != basic->object.id) {
        if (signature->run_count == TYPE_RUNS_MAX)
            return MPI_ERR_TRUNCATE;
        signature->types[signature->run_count++] = (uint8_t)basic->object.id;
    }
    uint32_t *length = &signature->counts[signature->run_count - 1];
    *length = (uint32_t)smaller(*length + smaller(count, UINT32_MAX), UINT32_MAX);
    return *length == UINT32_MAX || --listing->visits_left == 0 ? MPI_ERR_TRUNCATE : OK;
}

struct type_signature type_signature_of(int64_t count, const struct datatype *type)
{
    if (!elements_are_usable(count, type))
        return (struct type_signature){.bytes = -1};
    struct listing listing = {{.bytes = count * type->size}, 16 * TYPE_RUNS_MAX};
    datatype_each_basic(type, 0, listing.signature.bytes, add_run, &listing);
    return listing.signature;
}

// MPI forbids these pairs too, but every implementation gives the bytes that the program means.
static bool is_harmless(const struct datatype *a, const struct datatype *b)
{
    const struct datatype *byte = &builtin_types[TYPE_BYTE];
    return a == byte || b == byte || (a->size == b->size && (a->arithmetic == b->arithmetic || a->size == 1));
}

bool type_signatures_compare(const struct type_signature *sent, const struct caller *sender,
                             const struct type_signature *received, const struct caller *receiver)
{
    int64_t position = 0, sent_end = 0, received_end = 0;
    for (int s = 0, r = 0;
         s < smaller(sent->run_count, TYPE_RUNS_MAX) && r < smaller(received->run_count, TYPE_RUNS_MAX);) {
        const struct datatype *out = &builtin_types[sent->types[s] % TYPE_COUNT_ALL],
                              *in = &builtin_types[received->types[r] % TYPE_COUNT_ALL];
        if (out == &builtin_types[TYPE_PACKED] || in == &builtin_types[TYPE_PACKED])
            break;
        if (out != in) {
            report_mistake(is_harmless(out, in) ? NOTE : ERROR, sender, receiver == sender ? NULL : receiver,
                           "the datatypes do not match: value %" PRId64 " is sent as %s, and received as %s",
                           position, out->name, in->name);
            return false;
        }
        position = smaller(sent_end + sent->counts[s], received_end + received->counts[r]);
        if (position == sent_end + sent->counts[s])
            sent_end += sent->counts[s++];
        if (position == received_end + received->counts[r])
            received_end += received->counts[r++];
    }
    return true;
}
