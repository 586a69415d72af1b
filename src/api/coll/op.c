#include "op/op.h"

#include "api/calls.h"
#include "api/checks.h"
#include "coll/combine.h"

status api_op_create(struct reduce_callback function, bool commutative, struct op **op)
{
    if (!function.function)
        return fail(MPI_ERR_ARG, "the function is NULL");
    *op = object_new(OBJECT_OP, sizeof **op, NULL);
    (*op)->commutative = commutative;
    (*op)->user = function;
    return OK;
}

status api_op_free(struct op **op)
{
    if (object_is_predefined(&(*op)->object))
        return fail(MPI_ERR_OP, "%s is predefined, and cannot be freed", op_label(*op));
    object_drop_handle(&(*op)->object);
    *op = NULL;
    return OK;
}

status api_op_commutative(struct op *op, bool *commutative)
{
    *commutative = op->commutative;
    return OK;
}

status api_reduce_local(const void *in, void *inout, int64_t count, struct datatype *type, struct op *op)
{
    struct buffer from, to;
    TRY(check_buffer(in, count, type, &from));
    TRY(check_buffer(inout, count, type, &to));
    if (op == &builtin_ops[OP_REPLACE] || op == &builtin_ops[OP_NO_OP])
        return fail(MPI_ERR_OP, "%s is only for one-sided calls", op_label(op));
    TRY(op_check(op, type));
    if (in == inout && to.bytes > 0)
        return fail(MPI_ERR_BUFFER, "the input and the output are the same buffer");
    if (to.bytes > 0 && (buffer_is_on_device(&from) || buffer_is_on_device(&to)))
        return combine(op, type, &to, &from, &to);
    op_reduce(op, in, inout, count, type);
    return OK;
}
