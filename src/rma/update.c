#include "rma/update.h"

// Past this many elements, a turn costs less than an atomic instruction for each.
enum { VISIT_ELEMENTS_MAX = 4 };

// A turn lasts for one piece, so that a long update does not keep short ones out.
enum { PIECE_BYTES = 16384 };

// A pair such as MPI_SHORT_INT takes more room in an array than packed, but never twice as much.
struct staging {
    _Alignas(CACHE_LINE) char bytes[2 * PIECE_BYTES];
};

// ---- Short updates

static bool suits_visit(const struct update *update, const struct buffer *memory)
{
    return !memory->layout && memory->bytes <= VISIT_ELEMENTS_MAX * update->element->size &&
           is_atom(memory->base, update->element);
}

static void apply_in_visit(const struct update *update, struct member *target, const struct buffer *memory)
{
    const struct datatype *element = update->element;
    reduce_kernel *kernel =
        atom_has_instruction(update->op, element) ? NULL : op_kernel(&builtin_ops[update->op], element);
    char operand[VISIT_ELEMENTS_MAX * sizeof(uint64_t)] = {0}, old[sizeof operand];
    buffer_read(&update->operand, 0, operand, update->operand.bytes);
    visit_begin(target);
    for (int64_t at = 0; at < memory->bytes; at += element->size)
        if (at + element->size <= update->operand.bytes)
            atom_update(memory->base + at, element->size, update->op, kernel, operand + at, old + at);
        else
            atom_update(memory->base + at, element->size, OP_NO_OP, NULL, operand, old + at);
    visit_end(target);
    buffer_write(&update->result, 0, old, smaller(update->result.bytes, memory->bytes));
}

// ---- All others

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

static void swap_in_turn(const struct update *update, struct member *target, const struct buffer *memory)
{
    char old[ELEMENT_BYTES_MAX], values[2 * ELEMENT_BYTES_MAX];
    buffer_read(&update->operand, 0, values, 2 * memory->bytes);
    turn_begin(target);
    buffer_read(memory, 0, old, memory->bytes);
    if (memcmp(old, values + memory->bytes, (size_t)memory->bytes) == 0)
        buffer_write(memory, 0, values, memory->bytes);
    turn_end(target);
    buffer_write(&update->result, 0, old, memory->bytes);
}

// The operand and the result start where the memory does.
static void apply_in_turn(const struct update *update, struct member *target, const struct buffer *memory)
{
    turn_begin(target);
    if (update->result.bytes)
        buffer_copy(&update->result, memory);
    if (update->operand.bytes && update->op == OP_REPLACE)
        buffer_copy(memory, &update->operand);
    else if (update->operand.bytes && update->op != OP_NO_OP)
        reduce(update, *memory);
    turn_end(target);
}

static NOINLINE void apply_in_pieces(const struct update *update, struct member *target,
                                     const struct buffer *memory)
{
    int64_t step = PIECE_BYTES - PIECE_BYTES % update->element->size;
    for (int64_t start = 0; start < memory->bytes; start += step) {
        struct slice slices[3];
        struct buffer part = part_of(memory, start, step, &slices[0]);
        struct update piece = {update->op, update->element,
                               part_of(&update->operand, start, step, &slices[1]),
                               part_of(&update->result, start, step, &slices[2])};
        apply_in_turn(&piece, target, &part);
    }
}

void update_apply(const struct update *update, struct member *target, const struct buffer *memory)
{
    if (memory->bytes == 0)
        return;
    bool visits = suits_visit(update, memory);
    if (visits)
        apply_in_visit(update, target, memory);
    else if (update->op == OP_COMPARE_AND_SWAP)
        swap_in_turn(update, target, memory);
    else if (memory->bytes <= PIECE_BYTES)
        apply_in_turn(update, target, memory);
    else
        apply_in_pieces(update, target, memory);
    target->settled = visits && ATOMICS_ARE_FENCES;
}
