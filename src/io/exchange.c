#include "io/exchange.h"

void exchange_send(const struct file *file, struct transfer *transfer, struct buffer data, int rank,
                   enum step step)
{
    transfer_init(transfer, &send_type, &data, (struct address){file->comm, CONTEXT_USER, rank, step});
    p2p_start_send(transfer, SEND_STANDARD);
}

void exchange_receive(const struct file *file, struct transfer *transfer, struct buffer data, int rank,
                      enum step step)
{
    transfer_init(transfer, &receive_type, &data, (struct address){file->comm, CONTEXT_USER, rank, step});
    p2p_start_receive(transfer);
}

struct awaited {
    const struct file *file;
    const struct transfer *transfer;
};

static bool is_done(void *subject)
{
    return ((struct awaited *)subject)->transfer->request.done;
}

static void describe(void *subject, FILE *out)
{
    const struct awaited *awaited = subject;
    fprintf(out, "for rank %d of the file %s", awaited->transfer->address.rank, awaited->file->disk.path);
}

status exchange_wait(const struct file *file, struct transfer *transfer)
{
    if (!transfer->request.done)
        engine_wait(&(struct wait){is_done, describe, &(struct awaited){file, transfer},
                                   .background = worker_is_current()});
    return transfer->request.error;
}

status exchange_take(const struct file *file, void *data, int64_t bytes, int rank, enum step step)
{
    struct transfer receive;
    exchange_receive(file, &receive, buffer_of_bytes(data, bytes), rank, step);
    return exchange_wait(file, &receive);
}

// It is sent up to the end of its message.
struct opinion {
    int64_t values[AGREED_VALUES_MAX];
    int failed_rank, code;
    char message[960];
};

static void merge(struct opinion *ours, const struct opinion *theirs)
{
    for (int i = 0; i < AGREED_VALUES_MAX; i++)
        ours->values[i] = larger(ours->values[i], theirs->values[i]);
    if (theirs->code && (!ours->code || theirs->failed_rank < ours->failed_rank)) {
        ours->failed_rank = theirs->failed_rank;
        ours->code = theirs->code;
        snprintf(ours->message, sizeof ours->message, "%.*s", (int)sizeof ours->message - 1, theirs->message);
    }
}

// Hearing an opinion twice changes nothing, so they can spread by doubling among any number of ranks.
static status spread(const struct file *file, enum step step, struct opinion *ours)
{
    int64_t rank = file->comm->rank, size = file->comm->size;
    for (int64_t distance = 1; distance < size; distance *= 2) {
        struct opinion theirs = {0};
        struct transfer send;
        size_t bytes = offsetof(struct opinion, message) + strlen(ours->message);
        exchange_send(file, &send, buffer_of_bytes(ours, (int64_t)bytes), (int)((rank + distance) % size),
                      step);
        status error =
            exchange_take(file, &theirs, sizeof theirs, (int)((rank + size - distance) % size), step);
        keep_first_error(&error, exchange_wait(file, &send));
        TRY(error);
        merge(ours, &theirs);
    }
    return OK;
}

status file_agree(const struct file *file, enum step step, status error, int64_t *values, int count)
{
    struct opinion opinion = {.failed_rank = file->comm->rank, .code = status_code(error)};
    if (error)
        snprintf(opinion.message, sizeof opinion.message, "%s", status_message(error));
    for (int i = 0; i < count; i++)
        opinion.values[i] = values[i];
    keep_first_error(&error, spread(file, step, &opinion));
    for (int i = 0; i < count; i++)
        values[i] = opinion.values[i];
    if (error || !opinion.code)
        return error;
    char name[PEER_NAME_BYTES];
    bool is_member = opinion.failed_rank >= 0 && opinion.failed_rank < file->comm->size;
    return fail(opinion.code, "%s: %s",
                is_member ? peer_name(comm_peer(file->comm, opinion.failed_rank), name) : "another rank",
                opinion.message);
}

status file_agree_on(const struct file *file, enum step step, status error, int64_t value, const char *what)
{
    int64_t extremes[] = {value, ~value};
    TRY(file_agree(file, step, error, extremes, LENGTH(extremes)));
    return extremes[0] == ~extremes[1]
               ? OK
               : fail(MPI_ERR_NOT_SAME, "the ranks differ in %s for %s", what, file->disk.path);
}
