#include "rma/update.h"

#include <sched.h>

// The lock is held for one piece at a time, so that a long update does not keep short ones out.
enum { PIECE_BYTES = 8192, SPINS_BEFORE_YIELDING = 2000 };

// A pair such as MPI_SHORT_INT takes more room in an array than packed, but never twice as much.
struct staging {
    _Alignas(CACHE_LINE) char bytes[2 * PIECE_BYTES];
};

void update_await_turn(struct control *control)
{
    do {
        for (unsigned spins = 0; atomic_load_explicit(&control->accumulating, memory_order_relaxed); spins++)
            if (spins >= SPINS_BEFORE_YIELDING)
                sched_yield();
    } while (atomic_exchange_explicit(&control->accumulating, true, memory_order_acquire));
}

static bool is_array(const struct buffer *data, const struct datatype *element)
{
    return !data->layout && element->contiguous &&
           ((uintptr_t)data->base & (uintptr_t)(element->alignment - 1)) == 0;
}

// Kernels want their elements aligned, in a row.
static void *as_array(const struct buffer *data, const struct datatype *element, struct staging *staging)
{
    if (is_array(data, element))
        return data->base;
    struct buffer array = buffer_of(staging->bytes, data->bytes / element->size, element);
    buffer_copy(&array, data);
    return staging->bytes;
}

static void reduce(const struct update *update, struct buffer target)
{
    // Updates run under the engine's lock, and a program's thread may have little stack.
    static struct staging target_staging, operand_staging;
    const struct datatype *element = update->element;
    const struct buffer *operand = &update->operand;
    int64_t count = operand->bytes / element->size;
    target.bytes = operand->bytes;
    void *values = as_array(&target, element, &target_staging);
    op_kernel(&builtin_ops[update->op], element)(values, as_array(operand, element, &operand_staging), values,
                                                 count);
    if (values != target.base) {
        struct buffer array = buffer_of(values, count, element);
        buffer_copy(&target, &array);
    }
}

// The operand and the result start where the target does.
static void apply_at_once(const struct update *update, struct control *control, const struct buffer *target)
{
    update_begin(control);
    if (update->result.bytes)
        buffer_copy(&update->result, target);
    if (update->operand.bytes && update->op == OP_REPLACE)
        buffer_copy(target, &update->operand);
    else if (update->operand.bytes && update->op != OP_NO_OP)
        reduce(update, *target);
    update_end(control);
}

static NOINLINE void apply_in_pieces(const struct update *update, struct control *control,
                                     const struct buffer *target)
{
    int64_t step = PIECE_BYTES - PIECE_BYTES % update->element->size;
    for (int64_t start = 0; start < target->bytes; start += step) {
        struct slice slices[3];
        struct buffer memory = part_of(target, start, step, &slices[0]);
        struct update piece = {update->op, update->element,
                               part_of(&update->operand, start, step, &slices[1]),
                               part_of(&update->result, start, step, &slices[2])};
        apply_at_once(&piece, control, &memory);
    }
}

static void compare_and_swap(const struct update *update, struct control *control,
                             const struct buffer *target)
{
    char old[ELEMENT_BYTES_MAX];
    update_begin(control);
    copy_word(old, target->base, target->bytes);
    if (memcmp(old, update->operand.base + target->bytes, (size_t)target->bytes) == 0)
        copy_word(target->base, update->operand.base, target->bytes);
    update_end(control);
    copy_word(update->result.base, old, target->bytes);
}

void update_apply(const struct update *update, struct control *control, const struct buffer *target)
{
    if (update->op == OP_COMPARE_AND_SWAP)
        compare_and_swap(update, control, target);
    else if (target->bytes <= PIECE_BYTES)
        apply_at_once(update, control, target);
    else
        apply_in_pieces(update, control, target);
}
