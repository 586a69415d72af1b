#include "coll/sched/execution.h"

#include "base/memory.h"
#include "coll/check/check.h"
#include "coll/combine.h"
#include "coll/operand_order.h"
#include "coll/sched/bundle.h"
#include "coll/select.h"
#include "engine/threads.h"

#include <inttypes.h>

_Static_assert(sizeof(struct execution) <= REQUEST_BYTES, "an execution can have a handle");

static struct coll_state *state_of_execution(const struct execution *execution)
{
    return (struct coll_state *)execution->comm->collectives;
}

static COLD void fail_call(const struct execution *execution, status failure)
{
    check_fail(state_of_execution(execution), execution->sequence, failure, true);
}

static ALWAYS_INLINE struct buffer locate(const struct execution *execution, struct span span,
                                          struct slice *slice)
{
    const struct buffer *region = likely(span.region < REGION_BLOCKS)
                                      ? &execution->regions[span.region]
                                      : &execution->schedule->blocks[span.region - REGION_BLOCKS];
    return buffer_slice(region, span.offset, span.bytes, slice);
}

static struct address address_of(const struct execution *execution, const struct step *step)
{
    if (unlikely(step->own_side))
        return (struct address){execution->comm->local, CONTEXT_COLLECTIVE, step->rank,
                                execution->tag | TAG_OWN_SIDE};
    return (struct address){execution->comm, CONTEXT_COLLECTIVE, step->rank, execution->tag};
}

// ---- Steps

static bool may_go_on(const struct execution *execution)
{
    return list_is_empty(&execution->pending) ||
           pending_at(execution->pending.next)->number >= execution->awaited;
}

static status judge(struct execution *execution, const struct step *step, const struct transfer *transfer)
{
    if (unlikely(execution->failure))
        return OK;
    if (step->action == STEP_SEND)
        return transfer->request.error;
    if (likely(!transfer->request.error && signatures_equal(transfer->signature, execution->signature) &&
               (transfer->request.status.bytes == step->to.bytes || step->size_rule >= SIZE_RULE_LEADING)))
        return OK;
    return execution_check_received(execution, step, transfer);
}

static void transfer_done(struct request *request)
{
    struct pending_transfer *pending = container_of(request, struct pending_transfer, transfer.request);
    struct execution *execution = pending->execution;
    status error = judge(execution, pending->step, &pending->transfer);
    list_remove(&pending->link);
    list_append(state_of_execution(execution)->spare_transfers.next, &pending->link);
    if (unlikely(error))
        fail_call(execution, error);
    if (!execution->advancing && may_go_on(execution))
        engine_queue(&execution->task);
}

static struct transfer *transfer_new(struct execution *execution, const struct step *step, struct span span,
                                     const struct request_type *type)
{
    struct list *spare = &state_of_execution(execution)->spare_transfers;
    if (unlikely(list_is_empty(spare)))
        list_append(spare, &((struct pending_transfer *)allocate(sizeof(struct pending_transfer)))->link);
    struct pending_transfer *pending = pending_at(spare->next);
    list_remove(&pending->link);
    list_append(&execution->pending, &pending->link);
    pending->execution = execution;
    pending->step = step;
    pending->number = execution->started++;
    pending->cancelled = false;
    struct buffer buffer = locate(execution, span, &pending->slice);
    transfer_init(&pending->transfer, type, &buffer, address_of(execution, step));
    pending->transfer.request.on_done = transfer_done;
    return &pending->transfer;
}

// A schedule with bundles always has scratch.
static char *bundle_memory(const struct execution *execution)
{
    if (!execution->regions[REGION_SCRATCH].base)
        __builtin_unreachable();
    return execution->regions[REGION_SCRATCH].base;
}

static struct span bundle_part(const struct execution *execution, const struct step *step)
{
    char *bundle = bundle_memory(execution) + step->from.offset, *start = bundle_skip(bundle, step->first);
    return span_part(step->from, start - bundle, bundle_skip(start, step->count) - start);
}

// SEND_ATTENDED has the sender do its share of a long copy. A scatter's root could do so for only one
// receiver at a time, so it leaves the copying to them.
static unsigned mode_of_sends(const struct execution *execution)
{
    enum collective_kind kind = signature_kind(execution->signature);
    bool has_many = execution->comm->peer_count > 2;
    bool among_many = has_many && kind >= COLL_ALLTOALL && kind <= COLL_ALLTOALLW;
    bool attends = signature_form(execution->signature) < FORM_NONBLOCKING &&
                   !(has_many && (kind == COLL_SCATTER || kind == COLL_SCATTERV));
    return (attends ? SEND_ATTENDED : SEND_STANDARD) | (among_many ? SEND_AMONG_MANY : SEND_STANDARD);
}

static void start_send(struct execution *execution, const struct step *step)
{
    struct slice slice;
    struct span span =
        unlikely(step->size_rule == SIZE_RULE_BUNDLE) ? bundle_part(execution, step) : step->from;
    struct buffer data = locate(execution, span, &slice);
    if (likely(p2p_send_now(&data, address_of(execution, step), &execution->signature))) {
        execution->started++;
        return;
    }
    struct transfer *send = transfer_new(execution, step, span, &send_type);
    send->signature = execution->signature;
    p2p_start_send(send, mode_of_sends(execution));
}

// The signature is preset, so that a cancelled receive shows no mismatch.
static void start_receive(struct execution *execution, const struct step *step)
{
    struct transfer *receive = transfer_new(execution, step, step->to, &receive_type);
    receive->signature = execution->signature;
    p2p_start_receive(receive);
}

// A program may pass its own block where it already lies, without saying MPI_IN_PLACE.
static void copy(const struct execution *execution, const struct step *step)
{
    for (int i = 0; i < step->repeats; i++) {
        struct slice slices[2];
        struct buffer to =
            locate(execution, span_part(step->to, i * step->to_stride, step->to.bytes), &slices[0]);
        struct buffer from =
            locate(execution, span_part(step->from, i * step->from_stride, to.bytes), &slices[1]);
        if (likely(!to.layout && !from.layout))
            move_bytes(to.base, from.base, (size_t)to.bytes);
        else
            buffer_copy(&to, &from);
    }
}

static status reduce(const struct execution *execution, const struct step *step)
{
    struct slice slices[3];
    struct buffer out = locate(execution, step->to, &slices[0]),
                  left = locate(execution, step->from, &slices[1]);
    struct buffer right = locate(execution, step->right, &slices[2]);
    return combine(execution->op, execution->type, &out, &left, &right);
}

static NOINLINE void sort(const struct execution *execution, const struct step *step)
{
    if (step->to.bytes > 0)
        sort_operands(execution->op, execution->type,
                      execution->regions[REGION_SCRATCH].base + step->to.offset, step->repeats,
                      step->to.bytes);
}

static status unpack(struct execution *execution, struct buffer room, int rank)
{
    char *scratch = bundle_memory(execution), *at = scratch + execution->cursor;
    struct buffer block = bundle_read(&at);
    execution->cursor = at - scratch;
    if (!block.base && !is_bundled(room.bytes) && block.bytes <= room.bytes)
        return OK;
    if (unlikely(block.bytes != room.bytes))
        TRY(execution_judge_length(execution, rank, room.bytes, block.bytes));
    buffer_write(&room, 0, block.base, block.bytes);
    if (!is_bundled(room.bytes)) {
        execution->next_step++;
        execution->started++;
    }
    return OK;
}

static NOINLINE status work_on_bundle(struct execution *execution, const struct step *step)
{
    char *scratch = bundle_memory(execution);
    if (step->action == STEP_SEEK) {
        execution->cursor = step->to.offset;
        return OK;
    }
    if (step->action == STEP_APPEND) {
        struct span blocks = bundle_part(execution, step);
        memcpy(scratch + execution->cursor, scratch + blocks.offset, (size_t)blocks.bytes);
        execution->cursor += blocks.bytes;
        return OK;
    }
    for (int i = 0; i < step->count; i++) {
        struct slice slice;
        struct buffer block =
            locate(execution, span_part(step->to, i * step->to.bytes, step->to.bytes), &slice);
        if (step->action == STEP_PACK)
            execution->cursor = bundle_write(scratch + execution->cursor, &block) - scratch;
        else
            TRY(unpack(execution, block, step->rank + i));
    }
    return OK;
}

// Cancelling one transfer may finish others, so the walk starts again after each.
static COLD void cancel_pending(struct execution *execution)
{
    for (struct list *link = execution->pending.next; link != &execution->pending;) {
        struct pending_transfer *pending = pending_at(link);
        link = link->next;
        if (pending->cancelled)
            continue;
        pending->cancelled = true;
        (pending->step->action == STEP_SEND ? p2p_cancel_send : p2p_cancel_receive)(&pending->transfer);
        link = execution->pending.next;
    }
}

static bool is_long_work(const struct step *step)
{
    return (step->action == STEP_COPY || step->action == STEP_REDUCE) && step->to.bytes >= OVERLAP_BYTES_MIN;
}

// True once the execution has ended. The lock is given up while a program's operation runs.
static bool take_steps(struct execution *execution)
{
    while (likely(!execution->failure)) {
        if (execution->next_step == execution->schedule->step_count)
            return may_go_on(execution);
        const struct step *step = &execution->schedule->steps[execution->next_step];
        if (unlikely(execution->is_starting) && is_long_work(step)) {
            engine_queue(&execution->task);
            return false;
        }
        execution->next_step++;
        status error = OK;
        switch (step->action) {
        case STEP_SEND: start_send(execution, step); break;
        case STEP_RECEIVE: start_receive(execution, step); break;
        case STEP_COPY: copy(execution, step); break;
        case STEP_REDUCE: error = reduce(execution, step); break;
        case STEP_SORT: sort(execution, step); break;
        case STEP_WAIT:
            execution->awaited = step->awaited;
            if (!may_go_on(execution))
                return false;
            break;
        default: error = work_on_bundle(execution, step);
        }
        if (unlikely(error) && !execution->failure)
            fail_call(execution, error);
    }
    execution->awaited = execution->started;
    cancel_pending(execution);
    return list_is_empty(&execution->pending);
}

// ---- From start to end

static void advance(struct execution *execution)
{
    execution->advancing = true;
    bool ended = take_steps(execution);
    execution->advancing = execution->is_starting = false;
    execution->idle_checks = 0;
    check_watch(state_of_execution(execution));
    if (!ended)
        return;
    if (unlikely(execution->task.queued))
        engine_unqueue(&execution->task);
    if (!(execution->tag & TAG_PERSISTENT))
        list_remove(&execution->link);
    scratch_give_back(&state_of_execution(execution)->scratch, execution->regions[REGION_SCRATCH].base);
    request_complete(&execution->request, execution->failure);
}

// The task may be queued again, or run by another thread, while the execution is advancing.
static void resume(struct task *task)
{
    struct execution *execution = container_of(task, struct execution, task);
    if (!execution->advancing)
        advance(execution);
}

static status start(struct request *request)
{
    struct execution *execution = (struct execution *)request;
    struct buffer *scratch = &execution->regions[REGION_SCRATCH];
    execution->next_step = execution->started = execution->awaited = 0;
    *scratch = (struct buffer){0};
    status error = execution->schedule->scratch_bytes
                       ? scratch_take(&state_of_execution(execution)->scratch,
                                      execution->schedule->scratch_bytes, &scratch->base)
                       : OK;
    if (unlikely(error))
        fail_call(execution, error);
    execution->is_starting = execution->overlaps;
    advance(execution);
    if (execution->overlaps)
        progress_thread_take_on(request);
    return OK;
}

static bool has_long_step(const struct schedule *schedule)
{
    for (const struct step *step = schedule->steps; step < schedule->steps + schedule->step_count; step++)
        if (step->action != STEP_WAIT && larger(step->to.bytes, step->from.bytes) >= OVERLAP_BYTES_MIN)
            return true;
    return false;
}

static ALWAYS_INLINE void execution_init(struct execution *execution, const struct collective *call,
                                         struct schedule *schedule, struct datatype *type)
{
    execution->comm = call->comm;
    execution->schedule = schedule;
    execution->regions[REGION_SEND] = side_locate(&call->send);
    execution->regions[REGION_RECEIVE] = side_locate(&call->receive);
    execution->op = call->op;
    execution->type = type;
    execution->signature = call->signature;
    execution->sequence = call->sequence;
    execution->tag =
        (int)(call->sequence % TAG_SEQUENCES) | (call->form == FORM_PERSISTENT ? TAG_PERSISTENT : 0);
    list_init(&execution->pending);
    execution->task = (struct task){.run = resume,
                                    .worker = comm_worker(call->comm),
                                    .on_any_thread = !call->op || object_is_predefined(&call->op->object)};
    execution->overlaps = call->form >= FORM_NONBLOCKING && has_long_step(schedule) &&
                          execution->task.on_any_thread && progress_thread_overlaps();
    execution->next_step = 0;
    execution->cursor = 0;
    execution->failure = call->comm->failure;
    execution->advancing = false;
    list_append(&state_of(call)->executions, &execution->link);
    state_of(call)->series[call->sequence % SERIES].audit_until = call->sequence / SERIES + HISTORY_LENGTH;
    // Even during a blocking call, another thread may free these.
    buffer_retain(&execution->regions[REGION_SEND]);
    buffer_retain(&execution->regions[REGION_RECEIVE]);
    if (execution->op) {
        object_retain(&execution->op->object);
        object_retain(&execution->type->object);
    }
}

static status destroy(struct request *request)
{
    struct execution *execution = (struct execution *)request;
    if (execution->tag & TAG_PERSISTENT)
        list_remove(&execution->link);
    schedule_release(execution->schedule);
    buffer_release(&execution->regions[REGION_SEND]);
    buffer_release(&execution->regions[REGION_RECEIVE]);
    if (execution->op) {
        object_release(&execution->op->object);
        object_release(&execution->type->object);
    }
    return OK;
}

// A report puts ranks with equal descriptions on one row, so the partner is named only where it may explain
// the hang.
static void describe(const struct request *request, FILE *out)
{
    const struct execution *execution = (const struct execution *)request;
    signature_describe(execution->signature, execution->comm, execution->sequence, out);
    if (signature_bytes(execution->signature) != SIZE_VARIES || list_is_empty(&execution->pending))
        return;
    const struct pending_transfer *oldest = pending_at(execution->pending.next);
    fprintf(out, ", %" PRId64 " bytes %s rank %d", oldest->transfer.buffer.bytes,
            oldest->step->action == STEP_SEND ? "to" : "from", oldest->step->rank);
}

static int count_rendezvous(const struct request *request)
{
    int count = 0;
    list_each(link, &((const struct execution *)request)->pending)
        count += pending_at(link)->step->action == STEP_SEND &&
                 p2p_count_rendezvous(&pending_at(link)->transfer.request);
    return count;
}

static const struct request_type once_type = {
    .describe = describe, .count_rendezvous = count_rendezvous, .destroy = destroy, .collective = true};
static const struct request_type persistent_type = {.describe = describe,
                                                    .count_rendezvous = count_rendezvous,
                                                    .start = start,
                                                    .destroy = destroy,
                                                    .collective = true};

static ALWAYS_INLINE status run_and_wait(const struct collective *call, struct schedule *schedule,
                                         struct datatype *type)
{
    struct execution execution;
    request_init(&execution.request, &once_type, &call->comm->object);
    execution_init(&execution, call, schedule, type);
    if (unlikely(state_of(call)->notices))
        check_review_notices(state_of(call));
    start(&execution.request);
    status result = request_wait(&execution.request);
    destroy(&execution.request);
    return result;
}

static status run_blocking(const struct collective *call, algorithm *plan, struct senders senders)
{
    TRY(state_of(call)->abort);
    return run_and_wait(call, schedule_for_call(call, plan, senders), call->op ? reduction_type(call) : NULL);
}

status sched_pass_blocks(const struct collective *call, struct senders senders)
{
    return run_blocking(call, exchange_pairwise, senders);
}

status sched_allreduce(const struct collective *call, int lanes, void *data, int64_t bytes,
                       struct datatype *type, struct op *op)
{
    TRY(state_of(call)->abort);
    struct collective part = *call;
    part.send = part.receive = side_of_bytes(data, bytes);
    part.op = op;
    struct call_shape shape = {.algorithm = allreduce_by_hosts,
                               .kind = COLL_ALLREDUCE,
                               .root = NO_ROOT,
                               .in_place = true,
                               .lanes = lanes,
                               .bytes = bytes,
                               .unit = bytes ? type->size : 1};
    return run_and_wait(&part, schedule_for_shape(call->comm, &shape), type);
}

// ---- The backend

static status start_call(const struct collective *call, const struct rule *rule, struct request **request)
{
    if (call->form < FORM_NONBLOCKING)
        return run_blocking(call, rule->plan, (struct senders){0});
    bool persistent = call->form == FORM_PERSISTENT;
    struct execution *execution = persistent ? request_new_persistent(&persistent_type, &call->comm->object)
                                             : request_new(&once_type, &call->comm->object);
    execution_init(execution, call, schedule_for_call(call, rule->plan, (struct senders){0}),
                   call->op ? reduction_type(call) : NULL);
    *request = &execution->request;
    if (unlikely(state_of(call)->notices))
        check_review_notices(state_of(call));
    return persistent ? OK : start(&execution->request);
}

// An inactive persistent request counts as returning the failure only if it has yet to run: one that has run
// might never be started again.
static bool abort_call(struct coll_state *state, uint64_t sequence, status failure)
{
    struct execution *execution = execution_find(state, sequence);
    if (!execution)
        return false;
    keep_first_error(&execution->failure, failure);
    if (!execution->request.done)
        engine_queue(&execution->task);
    return !execution->request.done || execution->next_step == 0;
}

const struct backend sched_backend = {"sched", NULL, start_call, abort_call};

void sched_close(struct coll_state *state)
{
    list_each_safely(link, &state->schedules)
        schedule_release(container_of(link, struct schedule, link));
    list_each_safely(link, &state->spare_transfers)
        free(pending_at(link));
}
