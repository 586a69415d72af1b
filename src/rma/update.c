#include "rma/update.h"

// Past this many elements, the accumulate lock costs less than an atomic instruction for each.
enum { ATOMIC_ELEMENTS_MAX = 4 };

// The lock is held for one chunk at a time, so that a long update does not keep short ones out.
enum { LOCKED_BYTES_MAX = 64 << 10 };

// A pair such as MPI_SHORT_INT takes more room in an array than packed, but never twice as much.
struct update_staging {
    _Alignas(CACHE_LINE) char bytes[2 * LOCKED_BYTES_MAX];
};

// ---- By CPU atomics

static bool suits_cpu_atomics(const struct update *update, const struct buffer *memory)
{
    return !memory->layout && memory->bytes <= ATOMIC_ELEMENTS_MAX * update->element->size &&
           fits_cpu_atomic(memory->base, update->element);
}

static void apply_by_cpu_atomics(const struct update *update, struct window_member *target,
                                 const struct buffer *memory)
{
    const struct datatype *element = update->element;
    reduce_kernel *kernel =
        cpu_atomic_has_instruction(update->op, element) ? NULL : op_kernel(&builtin_ops[update->op], element);
    char operand[ATOMIC_ELEMENTS_MAX * sizeof(uint64_t)] = {0}, old[sizeof operand];
    buffer_read(&update->operand, 0, operand, update->operand.bytes);
    accessor_enter(target);
    for (int64_t at = 0; at < memory->bytes; at += element->size)
        if (at + element->size <= update->operand.bytes)
            cpu_atomic_update(memory->base + at, element->size, update->op, kernel, operand + at, old + at);
        else
            cpu_atomic_update(memory->base + at, element->size, OP_NO_OP, NULL, operand, old + at);
    accessor_leave(target);
    buffer_write(&update->result, 0, old, smaller(update->result.bytes, memory->bytes));
}

// ---- Under the accumulate lock

static bool is_array(const struct buffer *data, const struct datatype *element)
{
    return !data->layout && element->contiguous &&
           ((uintptr_t)data->base & (uintptr_t)(element->alignment - 1)) == 0;
}

// Reduction kernels need an aligned array.
static void *as_array(const struct buffer *data, const struct datatype *element,
                      struct update_staging *staging)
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
    static struct update_staging target_staging, operand_staging;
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

static void swap_under_lock(const struct update *update, struct window_member *target,
                            const struct buffer *memory)
{
    char old[ELEMENT_BYTES_MAX], values[2 * ELEMENT_BYTES_MAX];
    buffer_read(&update->operand, 0, values, 2 * memory->bytes);
    accumulate_lock(target);
    buffer_read(memory, 0, old, memory->bytes);
    if (memcmp(old, values + memory->bytes, (size_t)memory->bytes) == 0)
        buffer_write(memory, 0, values, memory->bytes);
    accumulate_unlock(target);
    buffer_write(&update->result, 0, old, memory->bytes);
}

// The operand and the result start where the memory does.
static void apply_under_lock(const struct update *update, struct window_member *target,
                             const struct buffer *memory)
{
    accumulate_lock(target);
    if (update->result.bytes)
        buffer_copy(&update->result, memory);
    if (update->operand.bytes && update->op == OP_REPLACE)
        buffer_copy(memory, &update->operand);
    else if (update->operand.bytes && update->op != OP_NO_OP)
        reduce(update, *memory);
    accumulate_unlock(target);
}

static NOINLINE void apply_in_chunks(const struct update *update, struct window_member *target,
                                     const struct buffer *memory)
{
    int64_t step = LOCKED_BYTES_MAX - LOCKED_BYTES_MAX % update->element->size;
    for (int64_t start = 0; start < memory->bytes; start += step) {
        struct slice slices[3];
        struct buffer part = part_of(memory, start, step, &slices[0]);
        struct update chunk = {update->op, update->element,
                               part_of(&update->operand, start, step, &slices[1]),
                               part_of(&update->result, start, step, &slices[2])};
        apply_under_lock(&chunk, target, &part);
    }
}

void update_apply(const struct update *update, struct window_member *target, const struct buffer *memory)
{
    if (memory->bytes == 0)
        return;
    bool by_atomics = suits_cpu_atomics(update, memory);
    if (by_atomics)
        apply_by_cpu_atomics(update, target, memory);
    else if (update->op == OP_COMPARE_AND_SWAP)
        swap_under_lock(update, target, memory);
    else if (memory->bytes <= LOCKED_BYTES_MAX)
        apply_under_lock(update, target, memory);
    else
        apply_in_chunks(update, target, memory);
    target->settled = by_atomics && ATOMICS_ARE_FENCES;
}
