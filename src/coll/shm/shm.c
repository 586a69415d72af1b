#include "coll/shm/shm.h"

#include "coll/select.h"
#include "coll/shm/reduction.h"
#include "op/kernels.h"

// Setting a segment up waits for all ranks, so only a call that does so anyway may do it: programs rely on a
// short broadcast returning at once.
static bool supports(const struct collective *call, const struct rule *rule)
{
    const struct coll_state *state = state_of(call);
    if (!state->segment && !state->segment_was_refused && rule->flags & SYNCHRONISES &&
        (state->series[0].calls >= CALLS_BEFORE_SEGMENT || (reduction_rounds(call) && call->comm->size > 2)))
        segment_set_up(call);
    return state->segment;
}

// Packs a noncontiguous vector first: other ranks' may be contiguous, and all must run one algorithm.
static NOINLINE status reduce_packed(struct coll_segment *segment, const struct collective *call,
                                     shm_reduction *reduce, struct reduction reduction)
{
    struct datatype *type = call->send.type;
    struct buffer vector = buffer_locate(call->send.base, call->bytes / type->size, type);
    struct buffer result = side_locate(&call->receive), packed = buffer_of_bytes(NULL, call->bytes);
    _Alignas(CACHE_LINE) char on_stack[SLOT_DATA_BYTES];
    packed.base = on_stack;
    if (packed.bytes > SLOT_DATA_BYTES)
        TRY(scratch_take(&segment->state->scratch, packed.bytes, &packed.base));
    buffer_copy(&packed, &vector);
    reduction.in = reduction.out = packed.base;
    status error = reduce(segment, call, &reduction);
    if (!error && (call->kind != COLL_EXSCAN || segment->rank > 0))
        buffer_copy(&result, &packed);
    if (packed.base != on_stack)
        scratch_give_back(&segment->state->scratch, packed.base);
    return error;
}

// True for, say, a single MPI_DOUBLE_INT, whose padding is all at its end.
static bool is_one_gapless_element(const struct collective *call)
{
    const struct datatype *type = call->send.type;
    return type == type->element && call->bytes == type->size && type->true_extent == type->size &&
           !devices_are_possible();
}

static ALWAYS_INLINE status run_reduction(struct coll_segment *segment, const struct collective *call,
                                          shm_reduction *reduce, reduce_kernel *kernel)
{
    struct reduction reduction = {.kernel = kernel, .op = call->op, .type = reduction_type(call)};
    if (unlikely(!call->send.type->contiguous) && call->bytes > 0 &&
        !(kernel && is_one_gapless_element(call)))
        return reduce_packed(segment, call, reduce, reduction);
    reduction.in = side_buffer(&call->send).base;
    reduction.out = side_buffer(&call->receive).base;
    return reduce(segment, call, &reduction);
}

// While the program's function runs, it or another thread may free the operation or the datatype.
static NOINLINE status run_users_reduction(struct coll_segment *segment, const struct collective *call,
                                           shm_reduction *reduce)
{
    object_retain(&call->op->object);
    object_retain(&call->send.type->object);
    status result = run_reduction(segment, call, reduce, NULL);
    object_release(&call->send.type->object);
    object_release(&call->op->object);
    return result;
}

static status run(struct coll_segment *segment, const struct collective *call, const struct rule *rule)
{
    if (!call->op)
        return rule->move(segment, call);
    if (!object_is_predefined(&call->op->object))
        return run_users_reduction(segment, call, rule->reduce);
    return run_reduction(segment, call, rule->reduce, op_packed_kernel(call->op, call->send.type->element));
}

static void withdraw_slot(const struct coll_segment *segment, uint32_t call)
{
    struct slot *slot = &segment->areas[segment->rank].slots[call % SLOTS];
    if (is_stamped(slot, call))
        atomic_store_explicit(&slot->stamp, call, memory_order_relaxed);
}

static status start(const struct collective *call, const struct rule *rule, UNUSED struct request **request)
{
    struct coll_segment *segment = state_of(call)->segment;
    TRY(segment_enter(segment, call));
    status result = run(segment, call, rule);
    if (unlikely(result))
        withdraw_slot(segment, segment->call);
    else
        segment_leave(segment);
    return result;
}

void shm_publish_signature(const struct collective *call)
{
    struct coll_segment *segment = state_of(call)->segment;
    if (segment_enter(segment, call) == OK) {
        segment_publish(segment, call->signature, 0);
        segment_leave(segment);
    }
}

// Withdraws the call's slot, so that the audit does not report its mismatch again.
static bool abort_call(struct coll_state *state, uint64_t sequence, UNUSED status failure)
{
    if (state->segment && sequence % SERIES == 0 &&
        (int64_t)(sequence / SERIES - state->segment->first_call) >= 0)
        withdraw_slot(state->segment, (uint32_t)(sequence / SERIES - state->segment->first_call));
    return false;
}

const struct backend shm_backend = {"shm", supports, start, abort_call};
