#include "op/op.h"

#include "op/kernels.h"

#include <limits.h>

#define ARITHMETIC_OPS(X) X(SUM) X(PROD) X(MIN) X(MAX) X(MINLOC) X(MAXLOC)
#define BOOLEAN_OPS(X) X(BAND) X(BOR) X(BXOR) X(LAND) X(LOR) X(LXOR)
#define EACH_OP(X) ARITHMETIC_OPS(X) BOOLEAN_OPS(X) X(REPLACE) X(NO_OP)

#define BUILTIN(id)                                                                                          \
    [OP_##id] = {PREDEFINED_OBJECT(OBJECT_OP, OP_##id), OP_##id != OP_REPLACE && OP_##id != OP_NO_OP, {0}},
struct op builtin_ops[OP_COUNT_ALL] = {EACH_OP(BUILTIN)};

const char *op_label(const struct op *op)
{
#define NAME(id) [OP_##id] = "MPI_" #id,
    static const char *const names[] = {EACH_OP(NAME)};
    return object_is_predefined(&op->object) ? names[op->object.id] : "a user's operation";
}

static const struct instruction_set *instruction_set_in_use(void)
{
    const struct instruction_set *set = instruction_sets;
    while (set[1].name && set[1].is_available())
        set++;
    return set;
}

static reduce_kernel *search(const struct kernel_entry *entry, enum builtin_op op, enum arithmetic arithmetic,
                             int64_t bytes)
{
    while (entry->kernel && (entry->op != op || entry->arithmetic != arithmetic || entry->bytes != bytes))
        entry++;
    return entry->kernel;
}

static COLD reduce_kernel *choose_kernel(enum builtin_op op, const struct datatype *element)
{
    if (op == OP_MINLOC || op == OP_MAXLOC) {
        uint32_t id = element->object.id;
        if (id == TYPE_2INT || id == TYPE_2INTEGER || id == TYPE_FLOAT_INT)
            return search(instruction_set_in_use()->kernels, op,
                          id == TYPE_FLOAT_INT ? ARITHMETIC_REAL : ARITHMETIC_SIGNED, element->size);
        const struct location_kernels *kernels = &location_kernels[id];
        return op == OP_MINLOC ? kernels->minimum : kernels->maximum;
    }
    enum arithmetic arithmetic = element->arithmetic;
    bool ordering = op == OP_MIN || op == OP_MAX, logical = op == OP_LAND || op == OP_LOR || op == OP_LXOR;
    if ((arithmetic == ARITHMETIC_SIGNED && !ordering) || (arithmetic == ARITHMETIC_LOGICAL && logical) ||
        arithmetic == ARITHMETIC_BYTE)
        arithmetic = ARITHMETIC_UNSIGNED;
    reduce_kernel *kernel = search(instruction_set_in_use()->kernels, op, arithmetic, element->size);
    return kernel ? kernel : search(scalar_kernels, op, arithmetic, element->size);
}

reduce_kernel *_Atomic chosen_kernels[TYPE_COUNT_ALL][OP_COUNT_ALL];

reduce_kernel *op_choose_kernel(const struct op *op, const struct datatype *element)
{
    reduce_kernel *kernel = choose_kernel(op->object.id, element);
    chosen_kernels[element->object.id][op->object.id] = kernel;
    return kernel;
}

status op_check_without_kernel(const struct op *op, const struct datatype *type)
{
    if (!object_is_predefined(&op->object) || op == &builtin_ops[OP_REPLACE] ||
        op == &builtin_ops[OP_NO_OP] || (!type->element && type->size == 0))
        return OK;
    if (!type->element)
        return fail(MPI_ERR_OP, "%s is not defined for %s, whose data is of several types", op_label(op),
                    datatype_label(type));
    return fail(MPI_ERR_OP, "%s is not defined for %s", op_label(op), datatype_label(type->element));
}

// A classic callback's count is an int.
static void reduce_by_user(const struct op *op, uintptr_t in, uintptr_t inout, int64_t count,
                           struct datatype *type)
{
    for (int64_t done = 0; done < count; done += INT_MAX) {
        uintptr_t offset = (uintptr_t)(done * type->extent);
        op->user.invoke(op->user.function, (void *)(in + offset), (void *)(inout + offset),
                        smaller(count - done, INT_MAX), type);
    }
}

// Gathers a few kilobytes at a time into arrays of the element, for the kernel.
static NOINLINE void reduce_noncontiguous(reduce_kernel *kernel, const struct buffer *in,
                                          const struct buffer *inout, const struct datatype *element)
{
    enum { STAGING_BYTES = 4096 };
    _Alignas(CACHE_LINE) char packed[STAGING_BYTES], left[STAGING_BYTES], right[STAGING_BYTES];
    int64_t step = STAGING_BYTES / element->extent * element->size;
    for (int64_t offset = 0; offset < in->bytes; offset += step) {
        int64_t bytes = smaller(step, in->bytes - offset), count = bytes / element->size;
        if (element->contiguous) {
            buffer_read(in, offset, left, bytes);
            buffer_read(inout, offset, right, bytes);
            kernel(packed, left, right, count);
        } else {
            struct buffer lefts = buffer_of(left, count, element), rights = buffer_of(right, count, element);
            buffer_read(in, offset, packed, bytes);
            buffer_write(&lefts, 0, packed, bytes);
            buffer_read(inout, offset, packed, bytes);
            buffer_write(&rights, 0, packed, bytes);
            kernel(right, left, right, count);
            buffer_read(&rights, 0, packed, bytes);
        }
        buffer_write(inout, offset, packed, bytes);
    }
}

void op_reduce(const struct op *op, const void *in, void *inout, int64_t count, struct datatype *type)
{
    reduce_kernel *kernel = op_kernel(op, type);
    struct buffer from = buffer_of(in, count, type), to = buffer_of(inout, count, type);
    if (kernel && type->element == type)
        kernel(inout, in, inout, count);
    else if (kernel && type->contiguous && type->element->contiguous)
        kernel(to.base, from.base, to.base, to.bytes / type->element->size);
    else if (kernel)
        reduce_noncontiguous(kernel, &from, &to, type->element);
    else if (!object_is_predefined(&op->object))
        reduce_by_user(op, (uintptr_t)in, (uintptr_t)inout, count, type);
}
