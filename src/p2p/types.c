// The request types of plain sends and receives, and their descriptions in hang reports.
#include "p2p/p2p.h"

void p2p_describe_address(struct address address, const char *direction, FILE *out)
{
    char label[COMM_LABEL_BYTES];
    if (address.rank == MPI_ANY_SOURCE)
        fprintf(out, "%s any rank", direction);
    else
        fprintf(out, "%s rank %d", direction, address.rank);
    if (address.use == CONTEXT_USER && address.tag == MPI_ANY_TAG)
        fputs(", any tag", out);
    else if (address.use == CONTEXT_USER || address.use == CONTEXT_PARTITIONED)
        fprintf(out, ", tag %d", address.tag);
    fprintf(out, ", %s", comm_label(address.comm, label));
}

void p2p_describe_send(const struct request *send, FILE *out)
{
    p2p_describe_address(((const struct transfer *)send)->address, "to", out);
}

void p2p_describe_receive(const struct request *receive, FILE *out)
{
    p2p_describe_address(((const struct transfer *)receive)->address, "from", out);
}

status p2p_destroy_transfer(struct request *transfer)
{
    buffer_release(&((struct transfer *)transfer)->buffer);
    return OK;
}

status p2p_cancel_send_request(struct request *send)
{
    p2p_cancel_send((struct transfer *)send);
    return OK;
}

status p2p_cancel_receive_request(struct request *receive)
{
    p2p_cancel_receive((struct transfer *)receive);
    return OK;
}

const struct request_type send_type = {.describe = p2p_describe_send,
                                       .count_rendezvous = p2p_count_rendezvous,
                                       .cancel = p2p_cancel_send_request,
                                       .destroy = p2p_destroy_transfer};
const struct request_type receive_type = {.describe = p2p_describe_receive,
                                          .count_rendezvous = p2p_count_rendezvous_of_receive,
                                          .cancel = p2p_cancel_receive_request,
                                          .destroy = p2p_destroy_transfer};
