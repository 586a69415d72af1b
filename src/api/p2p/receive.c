// Receives and probes.
#include "api/calls.h"
#include "api/p2p/p2p.h"
#include "p2p/message.h"

status check_unusual_source(int rank, int tag, const struct comm *comm)
{
    if (rank != MPI_PROC_NULL && rank != MPI_ANY_SOURCE)
        TRY(check_rank(rank, comm));
    return tag < 0 && tag != MPI_ANY_TAG ? fail(MPI_ERR_TAG, "the tag is negative, and is not MPI_ANY_TAG")
                                         : OK;
}

static NOINLINE status receive_unusual(void *buf, int64_t count, struct datatype *datatype, int source,
                                       int tag, struct comm *comm, struct message_status *message_status)
{
    struct message_side receive;
    TRY(check_receive(buf, count, datatype, source, tag, comm, &receive));
    if (likely(source != MPI_PROC_NULL))
        return p2p_receive(&receive.data, receive.address, message_status);
    set_proc_null_status(message_status);
    return comm->refusal;
}

status api_recv(void *buf, int64_t count, struct datatype *datatype, int source, int tag, struct comm *comm,
                struct message_status *message_status)
{
    if (!is_plain_message(buf, count, datatype, source, tag, comm))
        return receive_unusual(buf, count, datatype, source, tag, comm, message_status);
    struct buffer data = buffer_of(buf, count, datatype);
    return p2p_receive(&data, user_address(comm, source, tag), message_status);
}

status api_irecv(void *buf, int64_t count, struct datatype *datatype, int source, int tag, struct comm *comm,
                 struct request **request)
{
    struct message_side side;
    TRY(check_receive(buf, count, datatype, source, tag, comm, &side));
    struct transfer *receive = transfer_new(&receive_type, &side);
    *request = &receive->request;
    start_receive(receive);
    overlap_if_long(&receive->request, side.data.bytes);
    return OK;
}

static status restart_receive(struct request *request)
{
    start_receive((struct transfer *)request);
    overlap_if_long(request, ((struct transfer *)request)->buffer.bytes);
    return OK;
}

status api_recv_init(void *buf, int64_t count, struct datatype *datatype, int source, int tag,
                     struct comm *comm, struct request **request)
{
    static const struct request_type persistent_receive = {.describe = p2p_describe_receive,
                                                           .count_rendezvous =
                                                               p2p_count_rendezvous_of_receive,
                                                           .start = restart_receive,
                                                           .cancel = p2p_cancel_receive_request,
                                                           .destroy = p2p_destroy_transfer};
    struct message_side side;
    TRY(check_receive(buf, count, datatype, source, tag, comm, &side));
    *request = request_make_inactive(&transfer_new(&persistent_receive, &side)->request);
    return OK;
}

// ---- Probes

static ALWAYS_INLINE status probe(int source, int tag, struct comm *comm, bool *flag,
                                  struct message **message, struct message_status *message_status)
{
    struct address from = user_address(comm, source, tag);
    if (source != MPI_ANY_SOURCE || tag < 0)
        TRY(check_source(source, tag, comm, &from));
    if (message)
        *message = source == MPI_PROC_NULL ? &message_no_proc : NULL;
    if (source != MPI_PROC_NULL)
        return p2p_probe(from, flag, message, message_status);
    if (flag)
        *flag = true;
    set_proc_null_status(message_status);
    return OK;
}

status api_probe(int source, int tag, struct comm *comm, struct message_status *message_status)
{
    return probe(source, tag, comm, NULL, NULL, message_status);
}

status api_iprobe(int source, int tag, struct comm *comm, bool *flag, struct message_status *message_status)
{
    return probe(source, tag, comm, flag, NULL, message_status);
}

status api_mprobe(int source, int tag, struct comm *comm, struct message **message,
                  struct message_status *message_status)
{
    return probe(source, tag, comm, NULL, message, message_status);
}

status api_improbe(int source, int tag, struct comm *comm, bool *flag, struct message **message,
                   struct message_status *message_status)
{
    return probe(source, tag, comm, flag, message, message_status);
}

status api_imrecv(void *buf, int64_t count, struct datatype *datatype, struct message **message,
                  struct request **request)
{
    bool from_nobody = *message == &message_no_proc;
    struct message_side side;
    TRY(check_receive(buf, count, datatype, from_nobody ? MPI_PROC_NULL : MPI_ANY_SOURCE, MPI_ANY_TAG,
                      from_nobody ? &comm_self : (*message)->comm, &side));
    struct transfer *receive = transfer_new(&receive_type, &side);
    if (from_nobody)
        start_receive(receive);
    else
        p2p_receive_message(receive, *message);
    overlap_if_long(&receive->request, side.data.bytes);
    *message = NULL;
    *request = &receive->request;
    return OK;
}

status api_mrecv(void *buf, int64_t count, struct datatype *datatype, struct message **message,
                 struct message_status *message_status)
{
    struct request *request = NULL;
    TRY(api_imrecv(buf, count, datatype, message, &request));
    return api_wait(&request, message_status);
}
