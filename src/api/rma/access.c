// The calls that put, get and accumulate.
#include "rma/access.h"
#include "api/calls.h"
#include "api/checks.h"
#include "api/rma/checks.h"

#include <inttypes.h>

// Gives the size of the target's data.
static inline status check_target(const struct rma_access *access, int64_t *bytes)
{
    // `access` stands in as a valid address, since the target's cannot be checked here.
    TRY(check_elements(access, access->count, access->type));
    *bytes = access->count * access->type->size;
    TRY(check_window_rank(access->window, access->rank));
    if (access->displacement < 0 && access->rank != MPI_PROC_NULL &&
        access->window->flavor != MPI_WIN_FLAVOR_DYNAMIC)
        return fail(MPI_ERR_DISP,
                    "the target displacement is %" PRId64 ", for %" PRId64 " bytes: it is negative",
                    access->displacement, *bytes);
    if (access->request)
        *access->request = &finished_request;
    return OK;
}

static inline status check_room(const char *giver, int64_t bytes, const char *taker, int64_t room)
{
    if (likely(bytes <= room))
        return OK;
    return fail(MPI_ERR_TRUNCATE, "the %s has %" PRId64 " bytes of data, and the %s has room for %" PRId64,
                giver, bytes, taker, room);
}

// ---- Put and get

static status put(const void *base, int64_t count, const struct datatype *type,
                  const struct rma_access *access)
{
    struct buffer data;
    int64_t room = 0;
    TRY(check_buffer(base, count, type, &data));
    TRY(check_target(access, &room));
    if (access->rank == MPI_PROC_NULL)
        return OK;
    TRY(check_room("origin", data.bytes, "target", room));
    return rma_put(access, &data);
}

static status get(void *base, int64_t count, const struct datatype *type, const struct rma_access *access)
{
    struct buffer room;
    int64_t bytes = 0;
    TRY(check_buffer(base, count, type, &room));
    TRY(check_target(access, &bytes));
    if (access->rank == MPI_PROC_NULL)
        return OK;
    TRY(check_room("target", bytes, "origin", room.bytes));
    return rma_get(access, &room);
}

status api_rput(const void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
                int target_rank, int64_t target_disp, int64_t target_count, struct datatype *target_datatype,
                struct window *win, struct request **request)
{
    return put(origin_addr, origin_count, origin_datatype,
               &(struct rma_access){win, target_rank, target_disp, target_count, target_datatype, request});
}

status api_put(const void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
               int target_rank, int64_t target_disp, int64_t target_count, struct datatype *target_datatype,
               struct window *win)
{
    return api_rput(origin_addr, origin_count, origin_datatype, target_rank, target_disp, target_count,
                    target_datatype, win, NULL);
}

status api_rget(void *origin_addr, int64_t origin_count, struct datatype *origin_datatype, int target_rank,
                int64_t target_disp, int64_t target_count, struct datatype *target_datatype,
                struct window *win, struct request **request)
{
    return get(origin_addr, origin_count, origin_datatype,
               &(struct rma_access){win, target_rank, target_disp, target_count, target_datatype, request});
}

status api_get(void *origin_addr, int64_t origin_count, struct datatype *origin_datatype, int target_rank,
               int64_t target_disp, int64_t target_count, struct datatype *target_datatype,
               struct window *win)
{
    return api_rget(origin_addr, origin_count, origin_datatype, target_rank, target_disp, target_count,
                    target_datatype, win, NULL);
}

// ---- Accumulates

static status check_operation(const struct op *op, const struct datatype *type, struct update *update)
{
    update->op = (int)op->object.id;
    update->element = type->element ? type->element : &builtin_types[TYPE_BYTE];
    if (!object_is_predefined(&op->object))
        return fail(MPI_ERR_OP, "a one-sided call takes only predefined operations");
    if (!update_computes(update->op) || type->size == 0)
        return OK;
    if (!type->element)
        return fail(MPI_ERR_TYPE, "the target's datatype mixes predefined types, which an accumulate cannot");
    return op_check(op, type);
}

static status check_operand(const void *base, int64_t count, const struct datatype *type, int64_t room,
                            struct update *update)
{
    if (update->op == OP_NO_OP)
        return OK;
    TRY(check_buffer(base, count, type, &update->operand));
    const struct datatype *own = type->element, *wanted = update->element;
    if (update_computes(update->op) && update->operand.bytes > 0 && room > 0 &&
        (!own || own->size != wanted->size || own->arithmetic != wanted->arithmetic))
        return fail(MPI_ERR_TYPE, "the origin's data is %s, and the target's is %s",
                    own ? datatype_label(own) : "of mixed types", datatype_label(wanted));
    return OK;
}

static status accumulate(const void *base, int64_t count, const struct datatype *type, const struct op *op,
                         const struct buffer *result, const struct rma_access *access)
{
    struct update update = {0};
    int64_t bytes = 0;
    TRY(check_target(access, &bytes));
    TRY(check_operation(op, access->type, &update));
    TRY(check_operand(base, count, type, bytes, &update));
    if (access->rank == MPI_PROC_NULL)
        return OK;
    TRY(check_room("origin", update.operand.bytes, "target", bytes));
    if (result) {
        TRY(check_room("target", bytes, "result", result->bytes));
        update.result = *result;
    }
    return rma_update(access, &update);
}

status api_raccumulate(const void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
                       int target_rank, int64_t target_disp, int64_t target_count,
                       struct datatype *target_datatype, struct op *op, struct window *win,
                       struct request **request)
{
    return accumulate(
        origin_addr, origin_count, origin_datatype, op, NULL,
        &(struct rma_access){win, target_rank, target_disp, target_count, target_datatype, request});
}

status api_accumulate(const void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
                      int target_rank, int64_t target_disp, int64_t target_count,
                      struct datatype *target_datatype, struct op *op, struct window *win)
{
    return api_raccumulate(origin_addr, origin_count, origin_datatype, target_rank, target_disp, target_count,
                           target_datatype, op, win, NULL);
}

status api_rget_accumulate(const void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
                           void *result_addr, int64_t result_count, struct datatype *result_datatype,
                           int target_rank, int64_t target_disp, int64_t target_count,
                           struct datatype *target_datatype, struct op *op, struct window *win,
                           struct request **request)
{
    struct buffer result;
    TRY(check_buffer(result_addr, result_count, result_datatype, &result));
    return accumulate(
        origin_addr, origin_count, origin_datatype, op, &result,
        &(struct rma_access){win, target_rank, target_disp, target_count, target_datatype, request});
}

status api_get_accumulate(const void *origin_addr, int64_t origin_count, struct datatype *origin_datatype,
                          void *result_addr, int64_t result_count, struct datatype *result_datatype,
                          int target_rank, int64_t target_disp, int64_t target_count,
                          struct datatype *target_datatype, struct op *op, struct window *win)
{
    return api_rget_accumulate(origin_addr, origin_count, origin_datatype, result_addr, result_count,
                               result_datatype, target_rank, target_disp, target_count, target_datatype, op,
                               win, NULL);
}

// ---- Single elements

// Counters and locks are made of these calls, so they skip the checks that a predefined type makes needless.
static ALWAYS_INLINE bool fetch_mapped(const void *operand, void *result, int op, int64_t bytes,
                                       const struct rma_access *access)
{
    const struct datatype *type = access->type;
    if (unlikely((uintptr_t)operand <= (uintptr_t)MPI_IN_PLACE ||
                 (uintptr_t)result <= (uintptr_t)MPI_IN_PLACE || !object_is_predefined(&type->object) ||
                 (unsigned)access->rank >= (unsigned)access->window->size || devices_are_possible()))
        return false;
    struct window_member *target = access->window->members[access->rank];
    char *address;
    if (!find_mapped_bytes(target, access->displacement, bytes, &address) ||
        !update_by_instruction(target, address, bytes, op, type, operand, result))
        return false;
    polling_note_access((uintptr_t)address, buffer_of_bytes(result, bytes));
    return true;
}

static NOINLINE status fetch_with_checks(const void *operand, void *result, struct datatype *type, int rank,
                                         int64_t displacement, struct op *op, struct window *window)
{
    if (!datatype_is_predefined(type))
        return fail(MPI_ERR_TYPE, "this call takes only predefined datatypes");
    return api_get_accumulate(operand, 1, type, result, 1, type, rank, displacement, 1, type, op, window);
}

status api_fetch_and_op(const void *origin_addr, void *result_addr, struct datatype *datatype,
                        int target_rank, int64_t target_disp, struct op *op, struct window *win)
{
    const struct rma_access access = {win, target_rank, target_disp, 1, datatype, NULL};
    int id = (int)op->object.id;
    const void *operand = id == OP_NO_OP ? result_addr : origin_addr;
    if (datatype->size == sizeof(uint32_t) &&
        fetch_mapped(operand, result_addr, id, sizeof(uint32_t), &access))
        return OK;
    if (datatype->size == sizeof(uint64_t) &&
        fetch_mapped(operand, result_addr, id, sizeof(uint64_t), &access))
        return OK;
    return fetch_with_checks(origin_addr, result_addr, datatype, target_rank, target_disp, op, win);
}

static bool is_comparable(const struct datatype *type)
{
    enum arithmetic kind = type->element ? type->element->arithmetic : ARITHMETIC_NONE;
    return datatype_is_predefined(type) && (kind == ARITHMETIC_SIGNED || kind == ARITHMETIC_UNSIGNED ||
                                            kind == ARITHMETIC_LOGICAL || kind == ARITHMETIC_BYTE);
}

status api_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr,
                            struct datatype *datatype, int target_rank, int64_t target_disp,
                            struct window *win)
{
    if (!is_comparable(datatype))
        return fail(MPI_ERR_TYPE, "only integer, logical and byte types can be compared and swapped, not %s",
                    datatype_label(datatype));
    struct rma_access access = {win, target_rank, target_disp, 1, datatype, NULL};
    struct update update = {.op = OP_COMPARE_AND_SWAP, .element = datatype->element};
    struct buffer wanted, expected;
    int64_t bytes = 0;
    TRY(check_target(&access, &bytes));
    if (target_rank == MPI_PROC_NULL)
        return OK;
    TRY(check_buffer(origin_addr, 1, datatype, &wanted));
    TRY(check_buffer(compare_addr, 1, datatype, &expected));
    TRY(check_buffer(result_addr, 1, datatype, &update.result));
    char values[2 * ELEMENT_BYTES_MAX];
    buffer_read(&wanted, 0, values, bytes);
    buffer_read(&expected, 0, values + bytes, bytes);
    update.operand = buffer_of_bytes(values, 2 * bytes);
    return rma_update(&access, &update);
}
