#include "coll/oob.h"

#include "p2p/p2p.h"

// Sent only up to the end of `message`.
struct oob_message {
    int64_t values[OOB_VALUES_MAX];
    int failed_rank, code;
    char message[960];
};

struct oob_step {
    struct oob_comm oob;
    struct transfer send, receive;
};

static bool is_done(void *subject)
{
    const struct oob_step *step = subject;
    return step->send.request.done && step->receive.request.done;
}

static void describe(void *subject, FILE *out)
{
    const struct oob_step *step = subject;
    const struct transfer *awaited = step->receive.request.done ? &step->send : &step->receive;
    fprintf(out, "for rank %d of %s", awaited->address.rank, step->oob.subject);
}

status oob_shift(struct oob_comm oob, int64_t distance, struct buffer out, struct buffer in)
{
    struct comm *comm = oob.comm;
    int to = (int)((comm->rank + distance) % comm->size);
    int from = (int)((comm->size - distance + comm->rank) % comm->size);
    struct oob_step step = {.oob = oob};
    transfer_init(&step.send, &send_type, &out, (struct address){comm, CONTEXT_SETUP, to, oob.tag});
    transfer_init(&step.receive, &receive_type, &in, (struct address){comm, CONTEXT_SETUP, from, oob.tag});
    step.send.request.done = out.bytes == 0;
    step.receive.request.done = in.bytes == 0;
    if (out.bytes > 0)
        p2p_start_send(&step.send, SEND_STANDARD);
    if (in.bytes > 0)
        p2p_start_receive(&step.receive);
    engine_wait(&(struct wait){is_done, describe, &step, .background = oob.background});
    return step.receive.request.error ? step.receive.request.error : step.send.request.error;
}

// The dissemination algorithm works for any number of ranks, since a repeated value changes no maximum.
static status disseminate(struct oob_comm oob, struct oob_message *ours)
{
    for (int64_t distance = 1; distance < oob.comm->size; distance *= 2) {
        struct oob_message theirs = {0};
        int64_t bytes = (int64_t)(offsetof(struct oob_message, message) + strlen(ours->message));
        TRY(oob_shift(oob, distance, buffer_of_bytes(ours, bytes),
                      buffer_of_bytes(&theirs, sizeof theirs - 1)));
        for (int i = 0; i < OOB_VALUES_MAX; i++)
            ours->values[i] = theirs.values[i] = larger(ours->values[i], theirs.values[i]);
        if (theirs.code && (!ours->code || theirs.failed_rank < ours->failed_rank))
            *ours = theirs;
    }
    return OK;
}

status coll_oob_max(struct oob_comm oob, status error, int64_t *values, int count)
{
    struct oob_message ours = {.failed_rank = oob.comm->rank, .code = status_code(error)};
    if (error)
        snprintf(ours.message, sizeof ours.message, "%s", status_message(error));
    for (int i = 0; i < count; i++)
        ours.values[i] = values[i];
    keep_first_error(&error, disseminate(oob, &ours));
    for (int i = 0; i < count; i++)
        values[i] = ours.values[i];
    if (error || !ours.code)
        return error;
    char name[PEER_NAME_BYTES];
    bool is_member = ours.failed_rank >= 0 && ours.failed_rank < oob.comm->size;
    return fail(ours.code, "%s: %s",
                is_member ? peer_name(comm_peer(oob.comm, ours.failed_rank), name) : "another rank",
                ours.message);
}
