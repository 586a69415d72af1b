#include "coll/agree.h"

#include "p2p/p2p.h"

// A vote travels only up to the end of its error message.
struct agreement_vote {
    int64_t values[AGREED_VALUES_MAX];
    int failed_rank, code;
    char message[960];
};

struct agreement_step {
    struct agreement agreement;
    struct transfer send, receive;
};

static bool is_done(void *subject)
{
    const struct agreement_step *step = subject;
    return step->send.request.done && step->receive.request.done;
}

static void describe(void *subject, FILE *out)
{
    const struct agreement_step *step = subject;
    const struct transfer *awaited = step->receive.request.done ? &step->send : &step->receive;
    fprintf(out, "for rank %d of %s", awaited->address.rank, step->agreement.subject);
}

status agreement_shift(struct agreement agreement, int64_t distance, struct buffer out, struct buffer in)
{
    struct comm *comm = agreement.comm;
    int to = (int)((comm->rank + distance) % comm->size);
    int from = (int)((comm->size - distance + comm->rank) % comm->size);
    struct agreement_step step = {.agreement = agreement};
    transfer_init(&step.send, &send_type, &out, (struct address){comm, CONTEXT_SETUP, to, agreement.tag});
    transfer_init(&step.receive, &receive_type, &in,
                  (struct address){comm, CONTEXT_SETUP, from, agreement.tag});
    step.send.request.done = out.bytes == 0;
    step.receive.request.done = in.bytes == 0;
    if (out.bytes > 0)
        p2p_start_send(&step.send, SEND_STANDARD);
    if (in.bytes > 0)
        p2p_start_receive(&step.receive);
    engine_wait(&(struct wait){is_done, describe, &step, .background = agreement.background});
    return step.receive.request.error ? step.receive.request.error : step.send.request.error;
}

// The dissemination algorithm works for any number of ranks, since counting a vote twice changes nothing.
static status disseminate(struct agreement agreement, struct agreement_vote *ours)
{
    for (int64_t distance = 1; distance < agreement.comm->size; distance *= 2) {
        struct agreement_vote theirs = {0};
        int64_t bytes = (int64_t)(offsetof(struct agreement_vote, message) + strlen(ours->message));
        TRY(agreement_shift(agreement, distance, buffer_of_bytes(ours, bytes),
                            buffer_of_bytes(&theirs, sizeof theirs - 1)));
        for (int i = 0; i < AGREED_VALUES_MAX; i++)
            ours->values[i] = theirs.values[i] = larger(ours->values[i], theirs.values[i]);
        if (theirs.code && (!ours->code || theirs.failed_rank < ours->failed_rank))
            *ours = theirs;
    }
    return OK;
}

status coll_agree(struct agreement agreement, status error, int64_t *values, int count)
{
    struct agreement_vote vote = {.failed_rank = agreement.comm->rank, .code = status_code(error)};
    if (error)
        snprintf(vote.message, sizeof vote.message, "%s", status_message(error));
    for (int i = 0; i < count; i++)
        vote.values[i] = values[i];
    keep_first_error(&error, disseminate(agreement, &vote));
    for (int i = 0; i < count; i++)
        values[i] = vote.values[i];
    if (error || !vote.code)
        return error;
    char name[PEER_NAME_BYTES];
    bool is_member = vote.failed_rank >= 0 && vote.failed_rank < agreement.comm->size;
    return fail(vote.code, "%s: %s",
                is_member ? peer_name(comm_peer(agreement.comm, vote.failed_rank), name) : "another rank",
                vote.message);
}
