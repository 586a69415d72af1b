// A send and a receive in one call.
#include "api/calls.h"
#include "api/p2p/p2p.h"
#include "base/memory.h"

#include <inttypes.h>

struct halves {
    struct transfer send, receive;
    struct buffer sent; // the program's buffer, whose layout is retained
    // A copy of short data that could not leave at once. In the _replace forms, it instead holds the incoming
    // message until the outgoing one has left the buffer.
    void *copy;
    struct request *whole;
};

struct exchange {
    struct request request;
    struct halves *halves;
};

static void on_half_done(struct halves *halves)
{
    const struct request *send = &halves->send.request, *receive = &halves->receive.request;
    if (!send->done || !receive->done)
        return;
    bool has_data = !receive->error || status_code(receive->error) == MPI_ERR_TRUNCATE;
    if (halves->copy && halves->receive.buffer.base == halves->copy && has_data)
        buffer_write(&halves->sent, 0, halves->copy, receive->status.bytes);
    halves->whole->status = receive->status;
    request_complete(halves->whole, receive->error ? receive->error : send->error);
}

static void on_sent(struct request *send)
{
    on_half_done(container_of(send, struct halves, send.request));
}

static void on_received(struct request *receive)
{
    on_half_done(container_of(receive, struct halves, receive.request));
}

static void describe(const struct request *request, FILE *out)
{
    const struct halves *halves = ((const struct exchange *)request)->halves;
    if (!halves->receive.request.done)
        p2p_describe_receive(&halves->receive.request, out);
    else
        p2p_describe_send(&halves->send.request, out);
}

static void release_halves(struct halves *halves)
{
    buffer_release(&halves->sent);
    buffer_release(&halves->receive.buffer);
    free(halves->copy);
}

static status destroy(struct request *request)
{
    struct halves *halves = ((struct exchange *)request)->halves;
    release_halves(halves);
    free(halves);
    return OK;
}

static const struct request_type exchange_type = {.describe = describe, .destroy = destroy};

static void start_exchange(struct exchange *exchange, const struct message_side *send,
                           const struct message_side *receive, void *copy, unsigned mode)
{
    struct halves *halves = exchange->halves;
    halves->whole = &exchange->request;
    halves->copy = copy;
    halves->sent = send->data;
    transfer_init(&halves->send, &send_type, &send->data, send->address);
    transfer_init(&halves->receive, &receive_type, &receive->data, receive->address);
    buffer_retain(&send->data);
    buffer_retain(&receive->data);
    halves->send.request.on_done = on_sent;
    halves->receive.request.on_done = on_received;
    if (!copy) {
        // The receive is posted first, since starting the send may make progress.
        start_receive(&halves->receive);
        start_send(&halves->send, mode, mode == SEND_ATTENDED ? NULL : &halves->copy);
        return;
    }
    // If the data leaves at once, what replaces it can go straight into place.
    start_send(&halves->send, mode, NULL);
    if (!halves->send.request.done) {
        buffer_release(&receive->data);
        halves->receive.buffer = buffer_of_bytes(copy, receive->data.bytes);
    }
    start_receive(&halves->receive);
}

// Blocks if `request` is NULL. Takes over `copy`, which only the _replace forms give.
static status exchange(const struct message_side *send, const struct message_side *receive, void *copy,
                       struct request **request, struct message_status *message_status)
{
    if (request) {
        struct exchange *made = request_new(&exchange_type, &send->address.comm->object);
        made->halves = allocate(sizeof *made->halves);
        start_exchange(made, send, receive, copy, SEND_STANDARD);
        overlap_if_long(&made->request, larger(send->data.bytes, receive->data.bytes));
        *request = &made->request;
        return OK;
    }
    struct halves halves;
    struct exchange here = {.halves = &halves};
    request_init(&here.request, &exchange_type, NULL);
    start_exchange(&here, send, receive, copy, SEND_ATTENDED);
    halves.send.request.awaited = halves.receive.request.awaited = true;
    request_wait(&here.request);
    release_halves(&halves);
    return request_report(&here.request, message_status);
}

static ALWAYS_INLINE bool send_half_leaves_now(const struct message_side *send,
                                               const struct message_side *receive)
{
    return send->address.rank != MPI_PROC_NULL && receive->address.rank != MPI_PROC_NULL &&
           p2p_send_now(&send->data, send->address, NULL);
}

static status sendrecv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest,
                       int sendtag, void *recvbuf, int64_t recvcount, struct datatype *recvtype, int source,
                       int recvtag, struct comm *comm, struct request **request,
                       struct message_status *message_status)
{
    struct message_side send, receive;
    TRY(check_send(sendbuf, sendcount, sendtype, dest, sendtag, comm, &send));
    TRY(check_receive(recvbuf, recvcount, recvtype, source, recvtag, comm, &receive));
    // A rank is its own neighbour in every periodic dimension that is not divided.
    if (!request && dest == comm->rank && source == dest && sendtag == recvtag &&
        p2p_exchange_with_self(&send.data, &receive.data, send.address, message_status))
        return OK;
    if (!request && send_half_leaves_now(&send, &receive))
        return p2p_receive(&receive.data, receive.address, message_status);
    return exchange(&send, &receive, NULL, request, message_status);
}

static status sendrecv_replace(void *buf, int64_t count, struct datatype *datatype, int dest, int sendtag,
                               int source, int recvtag, struct comm *comm, struct request **request,
                               struct message_status *message_status)
{
    struct message_side send, receive;
    TRY(check_send(buf, count, datatype, dest, sendtag, comm, &send));
    TRY(check_receive(buf, count, datatype, source, recvtag, comm, &receive));
    if (!request && send_half_leaves_now(&send, &receive))
        return p2p_receive(&receive.data, receive.address, message_status);
    void *copy = NULL;
    if (send.data.bytes > 0 && source != MPI_PROC_NULL) {
        copy = malloc((size_t)send.data.bytes);
        if (!copy)
            return fail(MPI_ERR_NO_MEM, "cannot make room for a message of %" PRId64 " bytes",
                        send.data.bytes);
    }
    return exchange(&send, &receive, copy, request, message_status);
}

status api_sendrecv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest, int sendtag,
                    void *recvbuf, int64_t recvcount, struct datatype *recvtype, int source, int recvtag,
                    struct comm *comm, struct message_status *message_status)
{
    return sendrecv(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype, source,
                    recvtag, comm, NULL, message_status);
}

status api_isendrecv(const void *sendbuf, int64_t sendcount, struct datatype *sendtype, int dest, int sendtag,
                     void *recvbuf, int64_t recvcount, struct datatype *recvtype, int source, int recvtag,
                     struct comm *comm, struct request **request)
{
    return sendrecv(sendbuf, sendcount, sendtype, dest, sendtag, recvbuf, recvcount, recvtype, source,
                    recvtag, comm, request, NULL);
}

status api_sendrecv_replace(void *buf, int64_t count, struct datatype *datatype, int dest, int sendtag,
                            int source, int recvtag, struct comm *comm, struct message_status *message_status)
{
    return sendrecv_replace(buf, count, datatype, dest, sendtag, source, recvtag, comm, NULL, message_status);
}

status api_isendrecv_replace(void *buf, int64_t count, struct datatype *datatype, int dest, int sendtag,
                             int source, int recvtag, struct comm *comm, struct request **request)
{
    return sendrecv_replace(buf, count, datatype, dest, sendtag, source, recvtag, comm, request, NULL);
}
