#include "coll/combine.h"

#include "coll/scratch.h"
#include "coll/slice.h"

#include <stdlib.h>

// A batch of host memory fits in the cache. One on a device is longer, since each copy from there has a high
// fixed cost.
enum { BATCH_BYTES = 32 << 10, DEVICE_BATCH_BYTES = 2 << 20 };

// An operation wants its elements laid out as their datatype, so a batch at a time is unpacked for it.
static NOINLINE status combine_unpacked(const struct op *op, struct datatype *type, const struct buffer *out,
                                        const struct buffer *left, const struct buffer *right)
{
    int64_t count = out->bytes / type->size;
    bool on_device = buffer_is_on_device(out) || buffer_is_on_device(left) || buffer_is_on_device(right);
    int64_t batch_bytes = on_device ? DEVICE_BATCH_BYTES : BATCH_BYTES;
    int64_t batch = smaller(count, 1 + batch_bytes / larger(llabs(type->extent), type->size));
    int64_t reach = (batch - 1) * type->extent;
    int64_t lowest = (type->true_lower_bound + smaller(reach, 0)) & -(int64_t)CACHE_LINE;
    // A program's function may assign whole structures, padding included.
    int64_t span = round_up(type->true_extent + llabs(reach), CACHE_LINE) + 2 * (int64_t)CACHE_LINE;
    _Alignas(CACHE_LINE) char on_stack[2048];
    struct scratch_pool pool = {0};
    char *memory = on_stack;
    if (2 * span > (int64_t)sizeof on_stack)
        TRY(scratch_take(&pool, 2 * span, &memory));
    void *in = (void *)((uintptr_t)memory - (uintptr_t)lowest),
         *inout = (void *)((uintptr_t)in + (uintptr_t)span);

    for (int64_t done = 0; done < count; done += batch) {
        int64_t now = smaller(batch, count - done), offset = done * type->size, bytes = now * type->size;
        struct buffer laid_left = buffer_of(in, now, type), laid_right = buffer_of(inout, now, type), part;
        struct slice slice;
        part = buffer_slice(left, offset, bytes, &slice);
        buffer_copy(&laid_left, &part);
        part = buffer_slice(right, offset, bytes, &slice);
        buffer_copy(&laid_right, &part);
        op_reduce(op, in, inout, now, type);
        part = buffer_slice(out, offset, bytes, &slice);
        buffer_copy(&part, &laid_right);
    }
    scratch_give_back(&pool, memory == on_stack ? NULL : memory);
    scratch_clear(&pool);
    return OK;
}

static void *origin_of(const struct buffer *buffer, const struct datatype *type)
{
    return (void *)((uintptr_t)buffer->base - (uintptr_t)type->true_lower_bound);
}

status combine(const struct op *op, struct datatype *type, const struct buffer *out,
               const struct buffer *left, const struct buffer *right)
{
    if (unlikely(!type->contiguous || out->layout || left->layout || right->layout))
        return combine_unpacked(op, type, out, left, right);
    int64_t count = out->bytes / type->size;
    reduce_kernel *kernel = op_kernel(op, type);
    if (likely(kernel)) {
        kernel(out->base, left->base, right->base, count);
        return OK;
    }
    if (out->base == left->base)
        return combine_unpacked(op, type, out, left, right);
    if (out->base != right->base)
        buffer_copy(out, right);
    op_reduce(op, origin_of(left, type), origin_of(out, type), count, type);
    return OK;
}
