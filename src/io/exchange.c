#include "io/exchange.h"

#include "base/memory.h"
#include "coll/oob.h"

void exchange_send(const struct file *file, struct transfer *transfer, struct buffer data, int rank,
                   enum file_step step)
{
    transfer_init(transfer, &send_type, &data, (struct address){file->comm, CONTEXT_USER, rank, step});
    p2p_start_send(transfer, SEND_STANDARD);
}

void exchange_receive(const struct file *file, struct transfer *transfer, struct buffer data, int rank,
                      enum file_step step)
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
                                   .background = async_is_own_thread()});
    return transfer->request.error;
}

status exchange_take(const struct file *file, void *data, int64_t bytes, int rank, enum file_step step)
{
    struct transfer receive;
    exchange_receive(file, &receive, buffer_of_bytes(data, bytes), rank, step);
    return exchange_wait(file, &receive);
}

status file_agree(const struct file *file, enum file_step step, status error, int64_t *values, int count)
{
    SCOPED char *subject = format_string("the file %s", file->disk.path);
    return coll_oob_max((struct oob_comm){file->comm, step, subject, async_is_own_thread()}, error, values,
                        count);
}

status file_agree_on(const struct file *file, enum file_step step, status error, int64_t value,
                     const char *what)
{
    int64_t extremes[] = {value, ~value};
    TRY(file_agree(file, step, error, extremes, LENGTH(extremes)));
    return extremes[0] == ~extremes[1]
               ? OK
               : fail(MPI_ERR_NOT_SAME, "the ranks differ in %s for %s", what, file->disk.path);
}

status file_exchange_sparse(const struct file *file, enum file_step step, struct records *records)
{
    SCOPED char *subject = format_string("the file %s", file->disk.path);
    return coll_exchange_sparse((struct oob_comm){file->comm, step, subject, async_is_own_thread()}, records);
}
