// Sends, in all modes and forms. A ready send is a standard one.
#include "api/calls.h"
#include "api/p2p/p2p.h"
#include "base/memory.h"
#include "p2p/buffered.h"

status explain_bad_destination(int rank, int tag, const struct comm *comm)
{
    if (rank != MPI_PROC_NULL)
        TRY(check_rank(rank, comm));
    return check_tag(tag);
}

// ---- Blocking

static ALWAYS_INLINE status send_blocking(const void *buf, int64_t count, struct datatype *datatype, int dest,
                                          int tag, struct comm *comm, unsigned mode)
{
    struct message_side send;
    TRY(check_send(buf, count, datatype, dest, tag, comm, &send));
    return unlikely(dest == MPI_PROC_NULL) ? comm->refusal : p2p_send(&send.data, send.address, mode);
}

static NOINLINE status send_unusual(const void *buf, int64_t count, struct datatype *datatype, int dest,
                                    int tag, struct comm *comm)
{
    return send_blocking(buf, count, datatype, dest, tag, comm, SEND_STANDARD);
}

status api_send(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                struct comm *comm)
{
    if (!is_plain_message(buf, count, datatype, dest, tag, comm))
        return send_unusual(buf, count, datatype, dest, tag, comm);
    struct buffer data = buffer_of(buf, count, datatype);
    return p2p_send(&data, user_address(comm, dest, tag), SEND_STANDARD);
}

status api_rsend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                 struct comm *comm)
{
    return api_send(buf, count, datatype, dest, tag, comm);
}

status api_ssend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                 struct comm *comm)
{
    return send_blocking(buf, count, datatype, dest, tag, comm, SEND_SYNCHRONOUS);
}

status api_bsend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                 struct comm *comm)
{
    struct message_side send;
    TRY(check_send(buf, count, datatype, dest, tag, comm, &send));
    TRY(comm->refusal);
    return dest == MPI_PROC_NULL ? OK : buffered_send(&send.data, send.address);
}

// ---- Nonblocking

// Open MPI and MPICH copy this much during the call, so programs get away with reusing the buffer at once.
enum { COPIED_BYTES_MAX = 4096 };

void start_send(struct transfer *send, unsigned mode, void **copy)
{
    struct buffer *data = &send->buffer;
    if (send->address.rank == MPI_PROC_NULL ||
        (!(mode & SEND_SYNCHRONOUS) && p2p_send_now(data, send->address, NULL))) {
        request_complete(&send->request, OK);
        return;
    }
    if (copy && data->bytes > 0 && data->bytes <= COPIED_BYTES_MAX && !buffer_is_on_device(data)) {
        if (!*copy)
            *copy = allocate((size_t)data->bytes);
        buffer_read(data, 0, *copy, data->bytes);
        *data = buffer_of_bytes(*copy, data->bytes);
    }
    p2p_start_send(send, mode);
    // A send that flow control holds usually finds its credit among the packets that have yet to be read.
    while (p2p_is_held(send) && engine_progress()) {
    }
}

struct send_request {
    struct transfer transfer;
    struct buffer data; // the program's buffer, whose layout is retained
    void *copy;
};
_Static_assert(sizeof(struct send_request) <= REQUEST_BYTES, "it is a request");

static struct send_request *send_request_new(worker_set set, const struct request_type *type,
                                             const struct message_side *side)
{
    struct send_request *send = (struct send_request *)transfer_new_on(set, type, side);
    send->data = side->data;
    send->copy = NULL;
    return send;
}

static status destroy_send(struct request *request)
{
    struct send_request *send = (struct send_request *)request;
    buffer_release(&send->data);
    free(send->copy);
    return OK;
}

static const struct request_type nonblocking_send = {.describe = p2p_describe_send,
                                                     .count_rendezvous = p2p_count_rendezvous,
                                                     .cancel = p2p_cancel_send_request,
                                                     .destroy = destroy_send};

static NOINLINE struct request *start_new_send(const struct message_side *side, unsigned mode)
{
    struct send_request *send = send_request_new(side->address.comm->object.workers, &nonblocking_send, side);
    start_send(&send->transfer, mode, &send->copy);
    overlap_if_long(&send->transfer.request, side->data.bytes);
    return &send->transfer.request;
}

status api_isend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                 struct comm *comm, struct request **request)
{
    struct message_side send;
    TRY(check_send(buf, count, datatype, dest, tag, comm, &send));
    bool finished =
        unlikely(dest == MPI_PROC_NULL) || p2p_send_now(&send.data, user_address(comm, dest, tag), NULL);
    *request = finished ? &finished_request : start_new_send(&send, SEND_STANDARD);
    return OK;
}

status api_irsend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                  struct comm *comm, struct request **request)
{
    return api_isend(buf, count, datatype, dest, tag, comm, request);
}

status api_issend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                  struct comm *comm, struct request **request)
{
    struct message_side send;
    TRY(check_send(buf, count, datatype, dest, tag, comm, &send));
    *request = start_new_send(&send, SEND_SYNCHRONOUS);
    return OK;
}

status api_ibsend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                  struct comm *comm, struct request **request)
{
    TRY(api_bsend(buf, count, datatype, dest, tag, comm));
    *request = &finished_request;
    return OK;
}

// ---- Persistent

static status restart_send(struct request *request)
{
    struct send_request *send = (struct send_request *)request;
    send->transfer.buffer = send->data;
    start_send(&send->transfer, send->transfer.mode, &send->copy);
    overlap_if_long(request, send->data.bytes);
    return OK;
}

static status restart_buffered(struct request *request)
{
    struct transfer *send = (struct transfer *)request;
    if (send->address.rank != MPI_PROC_NULL)
        TRY(buffered_send(&send->buffer, send->address));
    request_complete(request, OK);
    return OK;
}

static const struct request_type persistent_send = {.describe = p2p_describe_send,
                                                    .count_rendezvous = p2p_count_rendezvous,
                                                    .start = restart_send,
                                                    .cancel = p2p_cancel_send_request,
                                                    .destroy = destroy_send};
static const struct request_type persistent_buffered = {
    .describe = p2p_describe_send, .start = restart_buffered, .destroy = destroy_send};

static status prepare_send(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                           struct comm *comm, const struct request_type *type, unsigned mode,
                           struct request **request)
{
    struct message_side side;
    TRY(check_send(buf, count, datatype, dest, tag, comm, &side));
    // The pools of buffered sends belong to no one worker.
    worker_set set = type == &persistent_buffered ? EVERY_WORKER : comm->object.workers;
    struct transfer *send = &send_request_new(set, type, &side)->transfer;
    send->mode = (uint8_t)mode;
    *request = request_make_inactive(&send->request);
    return OK;
}

status api_send_init(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                     struct comm *comm, struct request **request)
{
    return prepare_send(buf, count, datatype, dest, tag, comm, &persistent_send, SEND_STANDARD, request);
}

status api_rsend_init(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                      struct comm *comm, struct request **request)
{
    return api_send_init(buf, count, datatype, dest, tag, comm, request);
}

status api_ssend_init(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                      struct comm *comm, struct request **request)
{
    return prepare_send(buf, count, datatype, dest, tag, comm, &persistent_send, SEND_SYNCHRONOUS, request);
}

status api_bsend_init(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                      struct comm *comm, struct request **request)
{
    return prepare_send(buf, count, datatype, dest, tag, comm, &persistent_buffered, SEND_STANDARD, request);
}
