#include "p2p/partitioned.h"

#include "base/memory.h"

// The sender's first message, the *introduction*, has the program's tag. It carries the tag for the rounds,
// which is negative so that no program can use it.
enum { FIRST_ROUND_TAG = -16 };

struct partitioned {
    struct request request;
    struct address address;
    int partitions, ready_count;
    bool *ready; // by partition; NULL in a receive
    struct pairing *pairing;
};

// Allocated apart from the request, which may be freed before its introduction is done.
struct pairing {
    struct transfer introduction, round;
    int32_t round_tag;
    struct partitioned *owner; // NULL once the request is gone
};

static const struct request_type send_rounds, receive_rounds;

static bool is_receive(const struct partitioned *partitioned)
{
    return partitioned->request.type == &receive_rounds;
}

static void on_round_done(struct request *round)
{
    struct partitioned *partitioned = container_of(round, struct pairing, round.request)->owner;
    if (is_receive(partitioned)) {
        partitioned->request.status = round->status;
        partitioned->request.status.tag = partitioned->address.tag;
    }
    request_complete(&partitioned->request, round->error);
}

static void start_round(struct partitioned *partitioned)
{
    struct pairing *pairing = partitioned->pairing;
    status failure = pairing->introduction.request.error;
    if (failure || partitioned->address.rank == MPI_PROC_NULL) {
        if (is_receive(partitioned))
            partitioned->request.status.source = partitioned->address.rank;
        request_complete(&partitioned->request, failure);
        return;
    }
    request_init(&pairing->round.request, partitioned->request.type, NULL);
    pairing->round.request.on_done = on_round_done;
    pairing->round.address.tag = pairing->round_tag;
    if (is_receive(partitioned))
        p2p_start_receive(&pairing->round);
    else
        p2p_start_send(&pairing->round, SEND_STANDARD);
}

static void free_pairing(struct pairing *pairing)
{
    buffer_release(&pairing->round.buffer);
    object_release(&pairing->round.address.comm->object);
    free(pairing);
}

static void on_introduced(struct request *introduction)
{
    struct pairing *pairing = (struct pairing *)introduction;
    if (!pairing->owner)
        free_pairing(pairing);
    else if (is_receive(pairing->owner) && !pairing->owner->request.done)
        start_round(pairing->owner);
}

static status start_receive(struct request *request)
{
    struct partitioned *partitioned = (struct partitioned *)request;
    if (partitioned->pairing->introduction.request.done)
        start_round(partitioned);
    return OK;
}

static status start_send(struct request *request)
{
    struct partitioned *partitioned = (struct partitioned *)request;
    partitioned->ready_count = 0;
    memset(partitioned->ready, 0, (size_t)partitioned->partitions * sizeof(bool));
    return OK;
}

static status destroy(struct request *request)
{
    struct partitioned *partitioned = (struct partitioned *)request;
    free(partitioned->ready);
    partitioned->pairing->owner = NULL;
    if (partitioned->pairing->introduction.request.done)
        free_pairing(partitioned->pairing);
    return OK;
}

static void describe(const struct request *request, FILE *out)
{
    const struct partitioned *partitioned = (const struct partitioned *)request;
    p2p_describe_address(partitioned->address,
                         is_receive(partitioned) ? "partitioned from" : "partitioned to", out);
    if (!is_receive(partitioned))
        fprintf(out, ", %d of %d partitions ready", partitioned->ready_count, partitioned->partitions);
}

static const struct request_type send_rounds = {
    .describe = describe, .start = start_send, .destroy = destroy, .partitioned = true};
static const struct request_type receive_rounds = {
    .describe = describe, .start = start_receive, .destroy = destroy, .partitioned = true};

static struct partitioned *new_partitioned(const struct request_type *type, const struct buffer *data,
                                           int partitions, struct address address)
{
    struct partitioned *partitioned = request_new_persistent(type, &address.comm->object);
    struct pairing *pairing = allocate_zeroed(1, sizeof *pairing);
    struct buffer tag = buffer_of_bytes(&pairing->round_tag, sizeof pairing->round_tag);
    address.use = CONTEXT_PARTITIONED;
    transfer_init(&pairing->introduction, type, &tag, address);
    pairing->introduction.request.on_done = on_introduced;
    pairing->introduction.request.done = address.rank == MPI_PROC_NULL;
    transfer_init(&pairing->round, type, data, address);
    buffer_retain(data);
    object_retain(&address.comm->object);
    pairing->owner = partitioned;
    partitioned->address = address;
    partitioned->partitions = partitions;
    partitioned->ready = NULL;
    partitioned->pairing = pairing;
    return partitioned;
}

struct request *partitioned_new_send(const struct buffer *data, int partitions, struct address to)
{
    static atomic_uint made;
    struct partitioned *partitioned = new_partitioned(&send_rounds, data, partitions, to);
    partitioned->ready = allocate_zeroed((size_t)partitions, sizeof(bool));
    partitioned->pairing->round_tag = FIRST_ROUND_TAG - (int32_t)(made++ % (1U << 30));
    if (to.rank != MPI_PROC_NULL)
        p2p_start_send(&partitioned->pairing->introduction, SEND_STANDARD);
    return &partitioned->request;
}

struct request *partitioned_new_receive(const struct buffer *data, int partitions, struct address from)
{
    struct partitioned *partitioned = new_partitioned(&receive_rounds, data, partitions, from);
    if (from.rank != MPI_PROC_NULL)
        p2p_start_receive(&partitioned->pairing->introduction);
    return &partitioned->request;
}

static status check_partition(const struct request *request, const struct request_type *type, int partition)
{
    if (request->type != type)
        return fail(MPI_ERR_REQUEST, "the request is not from %s",
                    type == &send_rounds ? "MPI_Psend_init" : "MPI_Precv_init");
    int partitions = ((const struct partitioned *)request)->partitions;
    if (partition < 0 || partition >= partitions)
        return fail(MPI_ERR_ARG, "there is no partition %d among %d", partition, partitions);
    return OK;
}

status partitioned_mark_ready(struct request *request, int partition)
{
    struct partitioned *partitioned = (struct partitioned *)request;
    TRY(check_partition(request, &send_rounds, partition));
    if (!request->active)
        return fail(MPI_ERR_REQUEST, "the request has not been started");
    if (partitioned->ready[partition])
        return fail(MPI_ERR_ARG, "partition %d is already marked as ready", partition);
    partitioned->ready[partition] = true;
    if (++partitioned->ready_count == partitioned->partitions) {
        start_round(partitioned);
        engine_notify();
    }
    return OK;
}

status partitioned_test_arrival(struct request *request, int partition, bool *arrived)
{
    TRY(check_partition(request, &receive_rounds, partition));
    struct wait wait = request_as_wait(request);
    *arrived = engine_poll(&wait);
    return OK;
}
