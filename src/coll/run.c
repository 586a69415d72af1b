#include "coll/run.h"

#include "base/clock.h"
#include "base/memory.h"
#include "coll/combine.h"
#include "coll/scratch.h"
#include "coll/slice.h"

#include <inttypes.h>

_Static_assert(sizeof(struct run) <= REQUEST_BYTES, "a run can have a handle");

// A send or receive that has not finished.
struct flight {
    struct transfer transfer;
    struct list link;
    struct run *run;
    const struct step *step;
    int number;
    bool withdrawn;
    struct slice slice;
};

static struct list spare_flights = EMPTY_LIST(spare_flights);
static struct list unindexed_runs = EMPTY_LIST(unindexed_runs);
static struct map runs;

static struct flight *flight_at(const struct list *link)
{
    return container_of(link, struct flight, link);
}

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
    return (struct address){run->comm, CONTEXT_COLLECTIVE, step->rank, run->tag};
}

// ---- Failing

void run_fail(struct run *run, status failure, bool tell_others)
{
    if (run->failure)
        return;
    run->failure = failure;
    history_note_failure(run->comm, run->tag, failure, tell_others);
    if (!run->request.done)
        engine_queue(&run->task);
}

// Withdrawing one message may finish any others.
static COLD void withdraw(struct run *run)
{
    for (struct list *link = run->flights.next; link != &run->flights;) {
        struct flight *flight = flight_at(link);
        link = link->next;
        if (flight->withdrawn)
            continue;
        flight->withdrawn = true;
        (flight->step->action == STEP_SEND ? p2p_cancel_send : p2p_cancel_receive)(&flight->transfer);
        link = run->flights.next;
    }
}

// ---- Checking what arrives

// The rest of the schedule becomes that of a rank which expected `bytes`. It needs no more scratch.
static void shrink(struct run *run, int64_t bytes)
{
    struct schedule *smaller_one = schedule_for_size(run->comm, run->schedule, bytes);
    schedule_release(run->schedule);
    run->schedule = smaller_one;
    run->next_step = (int)smaller(run->next_step, LEADING_STEPS);
    run->signature = signature_with_bytes(run->signature, bytes);
}

static COLD status judge_unexpected(struct run *run, const struct step *step, const struct transfer *receive)
{
    int rank = step->own_side ? own_side_rank(step->rank) : step->rank;
    struct disagreement sides = {run->comm, run->sequence, rank, run->signature, receive->signature};
    int64_t mine = signature_bytes(sides.mine), theirs = signature_bytes(sides.theirs);
    status error = receive->request.error;
    if (error && status_code(error) != MPI_ERR_TRUNCATE)
        return error;
    if (!signatures_equal_but_for_size(sides.mine, sides.theirs))
        return disagreement_error(&sides);
    if (mine != theirs && step->receipt == RECEIPT_LEADING) {
        TRY(disagreement_on_receipt(&sides));
        shrink(run, theirs);
        return OK;
    }
    if (mine != theirs && (error || step->receipt == RECEIPT_EXACT || signatures_conflict(&sides)))
        return disagreement_error(&sides);
    if (error) {
        char call[SIGNATURE_TEXT_BYTES];
        return fail(MPI_ERR_TRUNCATE, "in collective %" PRIu32 ", %s, ranks disagree about the size: %s",
                    sequence_number(run->sequence), signature_text(run->signature, call),
                    status_message(error));
    }
    if (receive->request.status.bytes == step->to.bytes)
        return OK;
    sides.mine = signature_with_bytes(sides.mine, step->to.bytes);
    sides.theirs = signature_with_bytes(sides.theirs, receive->request.status.bytes);
    return step->receipt == RECEIPT_DIRECT ? disagreement_on_receipt(&sides) : disagreement_on_length(&sides);
}

static status judge(struct run *run, const struct step *step, const struct transfer *transfer)
{
    if (step->action == STEP_SEND || unlikely(run->failure))
        return transfer->request.error;
    if (likely(!transfer->request.error && signatures_equal(transfer->signature, run->signature) &&
               (transfer->request.status.bytes == step->to.bytes || step->receipt == RECEIPT_LEADING)))
        return OK;
    return judge_unexpected(run, step, transfer);
}

// ---- Steps

static bool may_go_on(const struct run *run)
{
    return list_is_empty(&run->flights) || flight_at(run->flights.next)->number >= run->awaited;
}

static void flight_landed(struct request *request)
{
    struct flight *flight = (struct flight *)request;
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

static void start_send(struct run *run, const struct step *step)
{
    struct slice slice;
    struct buffer data = locate(run, step->from, &slice);
    if (likely(p2p_send_now(&data, address_of(run, step), &run->signature))) {
        run->started++;
        return;
    }
    struct transfer *send = flight_new(run, step, step->from, &send_type);
    send->signature = run->signature;
    p2p_start_send(send, signature_form(run->signature) < FORM_NONBLOCKING ? SEND_ATTENDED : SEND_STANDARD);
}

// A program may pass its own block where it already lies, without saying MPI_IN_PLACE.
static void copy(const struct run *run, const struct step *step)
{
    for (int i = 0; i < step->repeats; i++) {
        struct slice slices[2];
        struct buffer to = locate(run, piece_part(step->to, i * step->to_stride, step->to.bytes), &slices[0]);
        struct buffer from = locate(run, piece_part(step->from, i * step->from_stride, to.bytes), &slices[1]);
        if (likely(!to.layout && !from.layout))
            memmove(to.base, from.base, (size_t)to.bytes);
        else
            buffer_copy(&to, &from);
    }
}

static void reduce(struct run *run, const struct step *step)
{
    struct slice slices[3];
    struct buffer out = locate(run, step->to, &slices[0]), left = locate(run, step->from, &slices[1]);
    struct buffer right = locate(run, step->right, &slices[2]);
    status error = combine(run->op, run->type, &out, &left, &right);
    if (unlikely(error))
        run_fail(run, error, true);
}

// False if it stopped at a wait. The lock is given up while a program's operation runs.
static bool take_steps(struct run *run)
{
    while (likely(!run->failure)) {
        if (run->next_step == run->schedule->step_count)
            return may_go_on(run);
        const struct step *step = &run->schedule->steps[run->next_step++];
        switch (step->action) {
        case STEP_SEND: start_send(run, step); break;
        case STEP_RECEIVE: p2p_start_receive(flight_new(run, step, step->to, &receive_type)); break;
        case STEP_COPY: copy(run, step); break;
        case STEP_REDUCE: reduce(run, step); break;
        default:
            run->awaited = step->mark;
            if (!may_go_on(run))
                return false;
        }
    }
    run->awaited = run->started;
    withdraw(run);
    return list_is_empty(&run->flights);
}

// ---- Runs that wait

static uint64_t key_of(uint64_t context, int tag)
{
    return hash_mix(context, (uint64_t)tag);
}

// Most runs end before anyone looks for one, and never pay for hashing.
static void index_runs(void)
{
    list_each(link, &unindexed_runs) {
        struct run *run = container_of(link, struct run, link);
        map_put(&runs, key_of(run->comm->context, run->tag), run);
        run->listing = RUN_INDEXED;
    }
    list_init(&unindexed_runs);
}

struct run *run_find(uint64_t context, int tag)
{
    index_runs();
    return map_get(&runs, key_of(context, tag));
}

static void enlist(struct run *run)
{
    if (run->listing == RUN_UNLISTED) {
        list_append(&unindexed_runs, &run->link);
        run->listing = RUN_LISTED;
    }
}

static ALWAYS_INLINE void unlist(struct run *run)
{
    if (run->listing == RUN_LISTED)
        list_remove(&run->link);
    else if (run->listing == RUN_INDEXED)
        map_remove(&runs, key_of(run->comm->context, run->tag));
    run->listing = RUN_UNLISTED;
}

static void runs_question(struct task *task);
static struct task questioner = {.run = runs_question};

static void question_soon(void)
{
    if (unlikely(!questioner.queued))
        engine_queue_at(&questioner, clock_now() + 100 * MILLISECOND);
}

// Ranks that disagree may all wait and send nothing, as two roots of a reduction do. So a run that has stood
// still for two checks shows its signature, once, to the rank that it has awaited longest.
static void runs_question(UNUSED struct task *task)
{
    enum { PATIENCE = 2 };
    index_runs();
    for (size_t i = 0; i < runs.capacity; i++) {
        struct run *run = runs.slots[i].value;
        if (!run || run->failure || list_is_empty(&run->flights) || run->idle_checks == PATIENCE)
            continue;
        if (++run->idle_checks < PATIENCE)
            question_soon();
        else
            history_question(run->comm, flight_at(run->flights.next)->transfer.address, run->signature);
    }
}

// ---- From start to end

static void advance(struct run *run)
{
    run->advancing = true;
    bool ended = take_steps(run);
    run->advancing = false;
    if (!ended) {
        run->idle_checks = 0;
        enlist(run);
        question_soon();
        return;
    }
    if (unlikely(run->task.queued))
        engine_unqueue(&run->task);
    if (!(run->tag & TAG_PERSISTENT))
        unlist(run);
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

static ALWAYS_INLINE void run_init(struct run *run, const struct collective *call)
{
    run->comm = call->comm;
    run->schedule = schedule_for_call(call);
    run->regions[REGION_SEND] = side_locate(&call->send);
    run->regions[REGION_RECEIVE] = side_locate(&call->receive);
    run->op = call->op;
    run->type = call->op ? reduction_type(call) : NULL;
    run->signature = call->signature;
    run->sequence = call->sequence;
    run->tag = (int)(call->sequence % TAG_SEQUENCES) | (call->form == FORM_PERSISTENT ? TAG_PERSISTENT : 0);
    list_init(&run->flights);
    run->task = (struct task){.run = resume};
    run->failure = OK;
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
    unlist(run);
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

static const struct request_type once_type = {.describe = describe, .destroy = destroy, .collective = true};
static const struct request_type persistent_type = {
    .describe = describe, .start = start, .destroy = destroy, .collective = true};

status run_to_end(const struct collective *call)
{
    // The shared-memory path may have waited before it passed the call on.
    if (unlikely(history_failure(call)))
        return history_give_up(call->comm, call->sequence, history_failure(call));
    struct run run;
    request_init(&run.request, &once_type, &call->comm->object);
    run_init(&run, call);
    start(&run.request);
    status result = request_wait(&run.request);
    destroy(&run.request);
    return result;
}

status run_new(const struct collective *call, struct request **request)
{
    bool persistent = call->form == FORM_PERSISTENT;
    struct run *run = persistent ? request_new_persistent(&persistent_type, &call->comm->object)
                                 : request_new(&once_type, &call->comm->object);
    run_init(run, call);
    *request = &run->request;
    if (!persistent)
        return start(&run->request);
    enlist(run);
    return OK;
}
