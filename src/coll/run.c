#include "coll/run.h"

#include "base/memory.h"
#include "coll/bundle.h"
#include "coll/combine.h"
#include "coll/mismatch.h"
#include "coll/scratch.h"
#include "coll/waiting.h"

#include <inttypes.h>

_Static_assert(sizeof(struct run) <= REQUEST_BYTES, "a run can have a handle");

static struct list spare_flights = EMPTY_LIST(spare_flights);

static ALWAYS_INLINE struct buffer locate(const struct run *run, struct piece piece, struct slice *slice)
{
    const struct buffer *region = likely(piece.region < REGION_BLOCKS)
                                      ? &run->regions[piece.region]
                                      : &run->schedule->blocks[piece.region - REGION_BLOCKS];
    return buffer_slice(region, piece.offset, piece.bytes, slice);
}

static struct address address_of(const struct run *run, const struct step *step)
{
    if (unlikely(step->own_side))
        return (struct address){run->comm->local, CONTEXT_COLLECTIVE, step->rank, run->tag | TAG_OWN_SIDE};
    return (struct address){run->comm, CONTEXT_COLLECTIVE, step->rank, run->message_tag};
}

// ---- Steps

static bool may_go_on(const struct run *run)
{
    return list_is_empty(&run->flights) || flight_at(run->flights.next)->number >= run->awaited;
}

static status judge(struct run *run, const struct step *step, const struct transfer *transfer)
{
    if (unlikely(run->interrupted))
        return OK;
    if (step->action == STEP_SEND)
        return transfer->request.error;
    if (likely(!transfer->request.error && signatures_equal(transfer->signature, run->signature) &&
               (transfer->request.status.bytes == step->to.bytes || step->receipt >= RECEIPT_LEADING)))
        return OK;
    return run_judge_receipt(run, step, transfer);
}

static void flight_landed(struct request *request)
{
    struct flight *flight = container_of(request, struct flight, transfer.request);
    struct run *run = flight->run;
    status error = judge(run, flight->step, &flight->transfer);
    list_remove(&flight->link);
    list_append(spare_flights.next, &flight->link);
    if (unlikely(error))
        run_fail(run, error, true);
    if (!run->advancing && may_go_on(run))
        engine_queue(&run->task);
}

static struct transfer *flight_new(struct run *run, const struct step *step, struct piece piece,
                                   const struct request_type *type)
{
    if (unlikely(list_is_empty(&spare_flights)))
        list_append(&spare_flights, &((struct flight *)allocate(sizeof(struct flight)))->link);
    struct flight *flight = flight_at(spare_flights.next);
    list_remove(&flight->link);
    list_append(&run->flights, &flight->link);
    flight->run = run;
    flight->step = step;
    flight->number = run->started++;
    flight->withdrawn = false;
    struct buffer buffer = locate(run, piece, &flight->slice);
    transfer_init(&flight->transfer, type, &buffer, address_of(run, step));
    flight->transfer.request.on_done = flight_landed;
    return &flight->transfer;
}

// A schedule with bundles always has scratch.
static char *bundle_memory(const struct run *run)
{
    if (!run->regions[REGION_SCRATCH].base)
        __builtin_unreachable();
    return run->regions[REGION_SCRATCH].base;
}

static struct piece bundle_part(const struct run *run, const struct step *step)
{
    char *bundle = bundle_memory(run) + step->from.offset, *start = bundle_skip(bundle, step->first);
    return piece_part(step->from, start - bundle, bundle_skip(start, step->count) - start);
}

// The root of a scatter could help only one of its many receivers at a time.
static unsigned mode_of_sends(const struct run *run)
{
    enum collective_kind kind = signature_kind(run->signature);
    bool has_many = run->comm->peer_count > 2;
    bool among_many = has_many && kind >= COLL_ALLTOALL && kind <= COLL_ALLTOALLW;
    bool attends = signature_form(run->signature) < FORM_NONBLOCKING &&
                   !(has_many && (kind == COLL_SCATTER || kind == COLL_SCATTERV));
    return (attends ? SEND_ATTENDED : SEND_STANDARD) | (among_many ? SEND_AMONG_MANY : SEND_STANDARD);
}

static void start_send(struct run *run, const struct step *step)
{
    struct slice slice;
    struct piece piece = unlikely(step->receipt == RECEIPT_BUNDLE) ? bundle_part(run, step) : step->from;
    struct buffer data = locate(run, piece, &slice);
    if (likely(p2p_send_now(&data, address_of(run, step), &run->signature))) {
        run->started++;
        return;
    }
    struct transfer *send = flight_new(run, step, piece, &send_type);
    send->signature = run->signature;
    p2p_start_send(send, mode_of_sends(run));
}

// What would start the run afresh must not land on this rank's own block, or in its spare room.
static void start_receive(struct run *run, const struct step *step)
{
    struct transfer *receive = flight_new(run, step, step->to, &receive_type);
    receive->insists = signature_kind(run->signature) == COLL_ALLGATHERV && run_can_start_afresh(run);
    receive->signature = run->signature;
    p2p_start_receive(receive);
}

// A program may pass its own block where it already lies, without saying MPI_IN_PLACE.
static void copy(const struct run *run, const struct step *step)
{
    for (int i = 0; i < step->repeats; i++) {
        struct slice slices[2];
        struct buffer to = locate(run, piece_part(step->to, i * step->to_stride, step->to.bytes), &slices[0]);
        struct buffer from = locate(run, piece_part(step->from, i * step->from_stride, to.bytes), &slices[1]);
        if (likely(!to.layout && !from.layout))
            move_bytes(to.base, from.base, (size_t)to.bytes);
        else
            buffer_copy(&to, &from);
    }
}

static status reduce(const struct run *run, const struct step *step)
{
    struct slice slices[3];
    struct buffer out = locate(run, step->to, &slices[0]), left = locate(run, step->from, &slices[1]);
    struct buffer right = locate(run, step->right, &slices[2]);
    return combine(run->op, run->type, &out, &left, &right);
}

static status unpack(struct run *run, struct buffer room, int rank)
{
    char *scratch = bundle_memory(run), *at = scratch + run->cursor;
    struct buffer block = bundle_read(&at);
    run->cursor = at - scratch;
    if (!block.base && !is_bundled(room.bytes) && block.bytes <= room.bytes)
        return OK;
    if (unlikely(block.bytes != room.bytes))
        TRY(run_judge_length(run, rank, room.bytes, block.bytes, true));
    buffer_write(&room, 0, block.base, block.bytes);
    if (!is_bundled(room.bytes)) {
        run->next_step++;
        run->started++;
    }
    return OK;
}

static NOINLINE status work_on_bundle(struct run *run, const struct step *step)
{
    char *scratch = bundle_memory(run);
    if (step->action == STEP_SEEK) {
        run->cursor = step->to.offset;
        return OK;
    }
    if (step->action == STEP_APPEND) {
        struct piece blocks = bundle_part(run, step);
        memcpy(scratch + run->cursor, scratch + blocks.offset, (size_t)blocks.bytes);
        run->cursor += blocks.bytes;
        return OK;
    }
    for (int i = 0; i < step->count; i++) {
        struct slice slice;
        struct buffer block = locate(run, piece_part(step->to, i * step->to.bytes, step->to.bytes), &slice);
        if (step->action == STEP_PACK)
            run->cursor = bundle_write(scratch + run->cursor, &block) - scratch;
        else
            TRY(unpack(run, block, step->rank + i));
    }
    return OK;
}

// False if it stopped at a wait. The lock is given up while a program's operation runs.
static bool take_steps(struct run *run)
{
    while (likely(!run->interrupted)) {
        if (run->next_step == run->schedule->step_count)
            return may_go_on(run);
        const struct step *step = &run->schedule->steps[run->next_step++];
        status error = OK;
        switch (step->action) {
        case STEP_SEND: start_send(run, step); break;
        case STEP_RECEIVE: start_receive(run, step); break;
        case STEP_COPY: copy(run, step); break;
        case STEP_REDUCE: error = reduce(run, step); break;
        case STEP_WAIT:
            run->awaited = step->mark;
            if (!may_go_on(run))
                return false;
            break;
        default: error = work_on_bundle(run, step);
        }
        if (unlikely(error))
            run_fail(run, error, true);
    }
    run->awaited = run->started;
    run_withdraw(run);
    if (run->failure || !list_is_empty(&run->flights))
        return list_is_empty(&run->flights);
    run_restart(run);
    return take_steps(run);
}

// ---- From start to end

static void advance(struct run *run)
{
    run->advancing = true;
    bool ended = take_steps(run);
    run->advancing = false;
    if (!ended) {
        run_note_wait(run);
        return;
    }
    if (unlikely(run->message_tag & TAG_AFRESH) && !run->failure)
        run_discard_first_attempt(run);
    if (unlikely(run->task.queued))
        engine_unqueue(&run->task);
    if (!(run->tag & TAG_PERSISTENT))
        run_unlist(run);
    if (run->regions[REGION_SCRATCH].base)
        scratch_give_back(run->regions[REGION_SCRATCH].base);
    request_complete(&run->request, run->failure);
}

// The task may be queued again, or run by another thread, while the run is advancing.
static void resume(struct task *task)
{
    struct run *run = container_of(task, struct run, task);
    if (!run->advancing)
        advance(run);
}

static status start(struct request *request)
{
    struct run *run = (struct run *)request;
    struct buffer *scratch = &run->regions[REGION_SCRATCH];
    run->next_step = run->started = run->awaited = 0;
    *scratch = (struct buffer){0};
    status error =
        run->schedule->scratch_bytes ? scratch_take(run->schedule->scratch_bytes, &scratch->base) : OK;
    if (unlikely(error))
        run_fail(run, error, true);
    advance(run);
    return OK;
}

static ALWAYS_INLINE void run_init(struct run *run, const struct collective *call, struct schedule *schedule)
{
    run->comm = call->comm;
    run->schedule = schedule;
    run->regions[REGION_SEND] = side_locate(&call->send);
    run->regions[REGION_RECEIVE] = side_locate(&call->receive);
    run->op = call->op;
    run->type = call->op ? reduction_type(call) : NULL;
    run->signature = call->signature;
    run->sequence = call->sequence;
    run->tag = tag_of(call->sequence) | (call->form == FORM_PERSISTENT ? TAG_PERSISTENT : 0);
    list_init(&run->flights);
    run->task = (struct task){.run = resume};
    run->message_tag = run->tag;
    run->cursor = 0;
    run->failure = OK;
    run->interrupted = *marks_of(call->comm, call->sequence) & MARK_UNEQUAL && run_can_start_afresh(run);
    if (leaves_out_empty_blocks(call->kind, call->comm->size, call->comm->peer_count) &&
        call->form != FORM_PERSISTENT)
        history_note_sparing(call);
    run->advancing = false;
    run->listing = RUN_UNLISTED;
    // Even during a blocking call, another thread may free these.
    buffer_retain(&run->regions[REGION_SEND]);
    buffer_retain(&run->regions[REGION_RECEIVE]);
    if (run->op) {
        object_retain(&run->op->object);
        object_retain(&run->type->object);
    }
}

static status destroy(struct request *request)
{
    struct run *run = (struct run *)request;
    run_unlist(run);
    schedule_release(run->schedule);
    buffer_release(&run->regions[REGION_SEND]);
    buffer_release(&run->regions[REGION_RECEIVE]);
    if (run->op) {
        object_release(&run->op->object);
        object_release(&run->type->object);
    }
    return OK;
}

// Reports group the ranks that say the same, so the partner is named only where it may be the clue.
static void describe(const struct request *request, FILE *out)
{
    const struct run *run = (const struct run *)request;
    signature_describe(run->signature, run->comm, run->sequence, out);
    if (signature_bytes(run->signature) != SIZE_VARIES || list_is_empty(&run->flights))
        return;
    const struct flight *oldest = flight_at(run->flights.next);
    fprintf(out, ", %" PRId64 " bytes %s rank %d", oldest->transfer.buffer.bytes,
            oldest->step->action == STEP_SEND ? "to" : "from", oldest->step->rank);
}

static int count_rendezvous(const struct request *request)
{
    int offers = 0;
    list_each(link, &((const struct run *)request)->flights)
        offers += flight_at(link)->step->action == STEP_SEND &&
                  p2p_count_rendezvous(&flight_at(link)->transfer.request);
    return offers;
}

static const struct request_type once_type = {
    .describe = describe, .count_rendezvous = count_rendezvous, .destroy = destroy, .collective = true};
static const struct request_type persistent_type = {.describe = describe,
                                                    .count_rendezvous = count_rendezvous,
                                                    .start = start,
                                                    .destroy = destroy,
                                                    .collective = true};

static ALWAYS_INLINE status run_and_wait(const struct collective *call, struct schedule *schedule)
{
    struct run run;
    request_init(&run.request, &once_type, &call->comm->object);
    run_init(&run, call, schedule);
    start(&run.request);
    status result = request_wait(&run.request);
    destroy(&run.request);
    return result;
}

status run_to_end(const struct collective *call)
{
    // The shared-memory path may have waited before it passed the call on.
    if (unlikely(history_failure(call)))
        return history_give_up(call->comm, call->sequence, history_failure(call));
    if (unlikely(history_is_awaited(call)))
        news_answer_everyone(call);
    return run_and_wait(call, schedule_for_call(call));
}

status run_among_hosts(const struct collective *call, int lanes, void *data, int64_t bytes)
{
    TRY(history_failure(call));
    struct collective part = *call;
    struct datatype *type = call->op ? reduction_type(call) : call->send.type;
    part.send = part.receive = (struct side){data, bytes / type->size, type, NULL};
    part.bytes = bytes;
    return run_and_wait(&part, schedule_among_hosts(&part, lanes));
}

status run_new(const struct collective *call, struct request **request)
{
    bool persistent = call->form == FORM_PERSISTENT;
    struct run *run = persistent ? request_new_persistent(&persistent_type, &call->comm->object)
                                 : request_new(&once_type, &call->comm->object);
    run_init(run, call, schedule_for_call(call));
    *request = &run->request;
    if (!persistent)
        return start(&run->request);
    run_enlist(run);
    return OK;
}
