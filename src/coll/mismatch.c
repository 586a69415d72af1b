#include "coll/mismatch.h"

#include "coll/waiting.h"

#include <inttypes.h>

// ---- Failing, and starting afresh

static void interrupt(struct run *run)
{
    run->interrupted = true;
    if (!run->request.done)
        engine_queue(&run->task);
}

void run_fail(struct run *run, status failure, bool tell_others)
{
    if (run->failure)
        return;
    run->failure = failure;
    history_note_failure(run->comm, run->tag, failure, tell_others);
    interrupt(run);
}

// Withdrawing one message may finish any others.
void run_withdraw(struct run *run)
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

void run_start_afresh(struct run *run, int rank, struct signature theirs)
{
    const struct call_shape *shape = &run->schedule->shape;
    if (!run_can_start_afresh(run))
        return;
    // In place, blocks may have been swapped already; and one of the two ranks has too little room.
    if (shape->kind == COLL_ALLTOALL && shape->in_place)
        run_fail(run,
                 disagreement_error(
                     &(struct disagreement){run->comm, run->sequence, rank, run->signature, theirs}),
                 true);
    interrupt(run);
}

void run_restart(struct run *run)
{
    struct schedule *afresh = schedule_afresh(run->comm, run->schedule);
    schedule_release(run->schedule);
    run->schedule = afresh;
    run->signature = signature_with_bytes(run->signature, afresh->shape.sent);
    run->message_tag |= TAG_AFRESH;
    run->next_step = run->started = run->awaited = 0;
    run->interrupted = false;
}

// Each rank's messages of the first attempt arrived before its message of the second.
void run_discard_first_attempt(const struct run *run)
{
    struct transfer discard = {0};
    do {
        transfer_init(&discard, &receive_type, &(struct buffer){0},
                      (struct address){run->comm, CONTEXT_COLLECTIVE, MPI_ANY_SOURCE, run->tag});
        p2p_start_receive(&discard);
        p2p_cancel_receive(&discard);
    } while (!discard.request.status.cancelled);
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

status run_judge_length(const struct run *run, int rank, int64_t room, int64_t sent, bool may_be_short)
{
    struct disagreement sides = {run->comm, run->sequence, rank, signature_with_bytes(run->signature, room),
                                 signature_with_bytes(run->signature, sent)};
    return may_be_short ? disagreement_on_receipt(&sides) : disagreement_on_length(&sides);
}

status run_judge_receipt(struct run *run, const struct step *step, const struct transfer *receive)
{
    int rank = step->own_side ? own_side_rank(step->rank) : step->rank;
    struct disagreement sides = {run->comm, run->sequence, rank, run->signature, receive->signature};
    int64_t theirs = signature_bytes(sides.theirs);
    bool differs = !signatures_equal(sides.mine, sides.theirs);
    status error = receive->request.error;
    if (error && status_code(error) != MPI_ERR_TRUNCATE)
        return error;
    if (!signatures_equal_but_for_size(sides.mine, sides.theirs))
        return disagreement_error(&sides);
    if (step->receipt == RECEIPT_BUNDLE)
        return OK;
    if (differs && run_can_start_afresh(run)) {
        run_start_afresh(run, rank, sides.theirs);
        return OK;
    }
    if (differs && step->receipt == RECEIPT_LEADING) {
        TRY(disagreement_on_receipt(&sides));
        shrink(run, theirs);
        return OK;
    }
    if (differs && step->receipt == RECEIPT_EXACT)
        return disagreement_error(&sides);
    if (error && (theirs == SIZE_VARIES || step->receipt != RECEIPT_DIRECT)) {
        char call[SIGNATURE_TEXT_BYTES];
        return fail(MPI_ERR_TRUNCATE, "in collective %" PRIu32 ", %s, ranks disagree about the size: %s",
                    collective_number(run->comm, run->sequence), signature_text(run->signature, call),
                    status_message(error));
    }
    int64_t sent = error ? theirs : receive->request.status.bytes;
    if (!error && sent == step->to.bytes)
        return OK;
    return run_judge_length(run, rank, step->to.bytes, sent, step->receipt == RECEIPT_DIRECT);
}

// A cancelled receive has no bytes, and keeps the signature that it is given here.
void run_expect_nothing(struct run *run, int rank, int tag, struct signature theirs)
{
    list_each_safely(link, &run->flights) {
        struct transfer *transfer = &flight_at(link)->transfer;
        if (flight_at(link)->step->action == STEP_RECEIVE && transfer->address.rank == rank &&
            transfer->address.tag == tag) {
            transfer->signature = theirs;
            p2p_cancel_receive(transfer);
            runs_question_sooner();
        }
    }
}

bool run_leaves_out(const struct run *run, int rank)
{
    const struct comm *comm = run->comm;
    return leaves_out_empty_blocks(run->schedule->shape.kind, comm->size, comm->peer_count) &&
           (unsigned)rank < (unsigned)comm->peer_count && run->schedule->blocks[rank].bytes == 0;
}
