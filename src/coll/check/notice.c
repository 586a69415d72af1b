// The packets that ranks send one another about a collective, beside its data.
#include "base/memory.h"
#include "coll/check/check.h"
#include "coll/sched/execution.h"
#include "comm/failure.h"
#include "comm/lookup.h"

// The header of a PACKET_COLLECTIVE.
struct notice_header {
    uint64_t context, sequence;
    struct signature signature;
    int32_t rank; // of the sender, as in struct mismatch
    int16_t code;
    uint8_t kind, is_returned;
};

enum notice_kind {
    NOTICE_QUERY,
    NOTICE_NO_BLOCK, // answers a query: see leaves_out_empty_blocks
    NOTICE_ABORT,    // has an error code, and its message as the payload
};

struct notice {
    struct notice *next;
    struct notice_header header;
    char message[];
};

// ---- Sending

static void send_notice(struct comm *comm, int rank, struct notice_header header, const char *message)
{
    header.context = comm->context;
    header.rank = rank < 0 ? own_side_rank(comm->rank) : comm->rank;
    peer_send_copy(rank < 0 ? comm_peer(comm->local, own_side_rank(rank)) : comm_peer(comm, rank),
                   PACKET_COLLECTIVE, &header, sizeof header, message, strlen(message));
}

void check_query(struct comm *comm, int rank, uint64_t sequence, struct signature signature)
{
    send_notice(comm, rank,
                (struct notice_header){.sequence = sequence, .signature = signature, .kind = NOTICE_QUERY},
                "");
}

static void send_abort(struct comm *comm, int rank, uint64_t sequence, status failure, bool is_returned)
{
    struct notice_header header = {.sequence = sequence,
                                   .code = (int16_t)status_code(failure),
                                   .kind = NOTICE_ABORT,
                                   .is_returned = is_returned};
    send_notice(comm, rank, header, status_message(failure));
}

// Many ranks may find one failure, so in a large communicator none tells all the others. Each passes the
// notice on once, to the ranks 1, 2, 4, ... ahead. The notice thus reaches each rank by many paths, and ranks
// that are computing do not hold it up.
enum { TOLD_DIRECTLY_MAX = 16 };

static bool floods(const struct comm *comm)
{
    return comm->size > TOLD_DIRECTLY_MAX || comm->peer_count > TOLD_DIRECTLY_MAX;
}

static void spread_abort(struct coll_state *state, uint64_t sequence, status failure, bool is_returned)
{
    struct comm *comm = state->comm;
    if (floods(comm) && map_put(&state->flooded, sequence << 1 | is_returned, state))
        return;
    for (int64_t ahead = 0; ahead < larger(comm->size, comm->peer_count);
         ahead += floods(comm) && ahead ? ahead : 1) {
        int own_side = (int)((comm->rank + ahead) % comm->size);
        if (ahead > 0 && ahead < comm->size)
            send_abort(comm, comm_is_inter(comm) ? own_side_rank(own_side) : own_side, sequence, failure,
                       is_returned);
        if (comm_is_inter(comm) && ahead < comm->peer_count)
            send_abort(comm, (int)((comm->rank + ahead) % comm->peer_count), sequence, failure, is_returned);
    }
}

// Under a fatal handler no notice is sent: the job is about to end, and one report is enough.
status check_fail(struct coll_state *state, uint64_t sequence, status failure, bool is_returned)
{
    struct comm *comm = state->comm;
    // After a death, ranks may rightly make different calls. All hear of the death, so no notice is needed.
    if (comm_note_deaths(comm)) {
        coll_abort(state, sequence, comm->failure);
        return comm->failure;
    }
    is_returned |= coll_abort(state, sequence, failure);
    if (is_returned)
        check_note_for_finalize(failure, true);
    else
        check_report_late(comm, failure);
    if (!errhandler_is_fatal(&comm->object))
        spread_abort(state, sequence, failure, is_returned);
    return failure;
}

// ---- Receiving

// False if it is too early to answer.
static bool answer(struct coll_state *state, const struct notice_header *query)
{
    struct comm *comm = state->comm;
    const struct execution *execution = execution_find(state, query->sequence);
    const struct past_call *record = record_of(state, query->sequence);
    // A query about a failed call gets the abort notice again. The first was lost if the asker had not made
    // the communicator yet.
    status failure = execution ? execution->failure : record ? record->failure : OK;
    if (comm->failure)
        return true;
    if (failure) {
        send_abort(comm, query->rank, query->sequence, failure, false);
        return true;
    }
    if (execution || record) {
        struct mismatch sides = {comm, query->sequence, query->rank,
                                 execution ? execution->signature : record->signature, query->signature};
        if (!signatures_agree(sides.mine, sides.theirs)) {
            check_fail(state, query->sequence, mismatch_error(&sides), false);
            return true;
        }
    }
    if (!leaves_out_empty_blocks(signature_kind(query->signature), comm->size, comm->peer_count))
        return true;
    if (!execution && state->blocking && state->blocking->sequence == query->sequence)
        return false;
    // The asker may be waiting to send a block that this rank does not expect, which only the audit finds.
    check_watch(state);
    // Packets keep their order, so a block that has not arrived before this answer will never come.
    if (!execution || !execution_has_step(execution, STEP_SEND, query->rank))
        send_notice(comm, query->rank,
                    (struct notice_header){.sequence = query->sequence, .kind = NOTICE_NO_BLOCK}, "");
    return true;
}

// False if the notice has come too early, and must be kept.
static bool act_on(struct coll_state *state, const struct notice *notice)
{
    const struct notice_header *header = &notice->header;
    if (header->sequence / SERIES >= state->series[header->sequence % SERIES].calls)
        return false;
    if (header->kind == NOTICE_QUERY)
        return answer(state, header);
    if (header->kind == NOTICE_NO_BLOCK) {
        execution_expect_no_block(state, header->sequence, header->rank);
        return true;
    }
    status failure = fail(header->code, "%s", notice->message);
    // The sender's call was over, but this rank's returns the failure. The others must hear that, or their
    // MPI_Finalize would report it again.
    if (coll_abort(state, header->sequence, failure) && !header->is_returned)
        check_fail(state, header->sequence, failure, true);
    else
        check_note_for_finalize(failure, header->is_returned);
    return true;
}

void check_review_notices(struct coll_state *state)
{
    struct notice *notices = state->notices;
    state->notices = NULL;
    for (struct notice *notice = notices, *next; notice; notice = next) {
        next = notice->next;
        if (act_on(state, notice)) {
            free(notice);
        } else {
            notice->next = state->notices;
            state->notices = notice;
        }
    }
}

void check_drop_notices(struct coll_state *state)
{
    for (struct notice *next; state->notices; state->notices = next) {
        next = state->notices->next;
        free(state->notices);
    }
    map_clear(&state->flooded);
}

static void on_notice(void *subject, status result)
{
    struct notice *notice = subject;
    struct comm *comm = result ? NULL : comm_with_context(notice->header.context);
    if (notice->header.is_returned)
        check_note_for_finalize(OK, true);
    if (comm && floods(comm) && notice->header.kind == NOTICE_ABORT)
        spread_abort(coll_state_of(comm), notice->header.sequence,
                     fail(notice->header.code, "%s", notice->message), notice->header.is_returned);
    if (comm && !act_on(coll_state_of(comm), notice)) {
        notice->next = coll_state_of(comm)->notices;
        coll_state_of(comm)->notices = notice;
    } else {
        free(notice);
    }
}

void check_on_packet(struct peer *from, const struct packet *packet)
{
    enum { MESSAGE_BYTES_MAX = 1023 };
    if (packet->header_bytes != sizeof(struct notice_header))
        return;
    int64_t bytes = smaller(packet->bytes, MESSAGE_BYTES_MAX);
    struct notice *notice = allocate_zeroed(1, sizeof *notice + (size_t)bytes + 1);
    struct buffer message = buffer_of_bytes(notice->message, bytes);
    memcpy(&notice->header, packet->header, sizeof notice->header);
    peer_receive_into(from, packet, &message, on_notice, notice);
}
