#include "check/buffering.h"

#include "api/p2p/p2p.h"
#include "api/routes.h"
#include "base/clock.h"
#include "base/memory.h"
#include "engine/blocked.h"
#include "engine/gate.h"

// Holds time out, since a receiver may be waiting outside MPI for something that the sender does next.
#define LONGEST_HOLD (10 * SECOND)

// A standstill that mpirun cannot prove may pass in a moment, as while a network's timer runs. So holds
// outlast the first few of those.
enum { DOUBTFUL_STANDSTILLS = 8 };

static struct {
    struct routes below;
    struct list holds; // oldest first
    unsigned standstills_seen[STANDSTILL_NONE];
    struct held_send *finished_sends;
} buffering = {.holds = EMPTY_LIST(buffering.holds)};

// ---- Holds

// Without MPI_Finalize's barrier, a rank could exit while its receiver still needs it.
static bool may_hold(const struct operation *operation)
{
    return !operation->site->may_buffer && !some_call_has_failed && world_stage == WORLD_IN_USE &&
           boot_descriptor() >= 0;
}

bool hold_begin(struct hold *hold, const struct operation *operation, struct request *request)
{
    *hold = (struct hold){.caller = operation->caller,
                          .site = operation->site,
                          .request = request,
                          .since = clock_now(),
                          .is_over = !may_hold(operation)};
    if (hold->is_over)
        return false;
    for (int kind = 0; list_is_empty(&buffering.holds) && kind < STANDSTILL_NONE; kind++)
        buffering.standstills_seen[kind] = blocked_standstills(kind);
    list_append(&buffering.holds, &hold->link);
    blocked_context.standstills_wanted++;
    return true;
}

void hold_end(struct hold *hold)
{
    if (hold->is_over)
        return;
    hold->is_over = true;
    list_remove(&hold->link);
    blocked_context.standstills_wanted--;
}

static void let_go(struct hold *hold, bool is_proven)
{
    if (is_proven && !hold->request)
        report_mistake(ERROR, hold->caller, NULL,
                       "the job can go on only if this collective returns before all ranks have called it, "
                       "which counts on "
                       "buffering; call collectives and receives in the same order on all ranks");
    else if (is_proven && (hold->request->awaited || request_is_awaited(hold->request)))
        report_mistake(ERROR, hold->caller, NULL,
                       "the job can go on only if MPI buffers this send, which it need not do; post the "
                       "receive first, or use MPI_Sendrecv");
    hold->site->may_buffer = true;
    hold_end(hold);
    if (hold->request)
        request_complete(hold->request, OK);
}

static bool review(UNUSED struct source *source)
{
    if (list_is_empty(&buffering.holds))
        return false;
    bool is_proven =
        buffering.standstills_seen[STANDSTILL_CERTAIN] != blocked_standstills(STANDSTILL_CERTAIN);
    if (!is_proven &&
        blocked_standstills(STANDSTILL_POSSIBLE) - buffering.standstills_seen[STANDSTILL_POSSIBLE] <
            DOUBTFUL_STANDSTILLS &&
        clock_now() - container_of(buffering.holds.next, struct hold, link)->since < LONGEST_HOLD)
        return false;
    while (!list_is_empty(&buffering.holds))
        let_go(container_of(buffering.holds.next, struct hold, link), is_proven && !some_call_has_failed);
    return true;
}

// ---- Sends

// A synchronous send of a copy of the data, which goes on by itself if the hold ends first.
struct held_send {
    struct transfer transfer;
    struct hold hold;
    struct held_send *next_finished;
    char copy[];
};

struct send_handle {
    struct request request;
    struct held_send *send; // until the request is done
};

static void describe(const struct request *request, FILE *out)
{
    if (!request->done)
        p2p_describe_send(&((const struct send_handle *)request)->send->transfer.request, out);
}

static status cancel(struct request *request)
{
    if (!request->done)
        p2p_cancel_send(&((struct send_handle *)request)->send->transfer);
    return OK;
}

// Releasing a communicator may call the program's code, which `on_done` must not.
static void free_finished(UNUSED struct task *task)
{
    while (buffering.finished_sends) {
        struct held_send *send = buffering.finished_sends;
        buffering.finished_sends = send->next_finished;
        object_release(&send->transfer.address.comm->object);
        free(send);
    }
}

static void on_sent(struct request *transfer)
{
    static struct task sweep = {.run = free_finished};
    struct held_send *send = container_of(transfer, struct held_send, transfer.request);
    if (!send->hold.is_over) {
        hold_end(&send->hold);
        send->hold.request->status.cancelled = transfer->status.cancelled;
        request_complete(send->hold.request, transfer->error);
    }
    send->next_finished = buffering.finished_sends;
    buffering.finished_sends = send;
    engine_queue(&sweep);
}

// Only short sends are held: a longer one is never buffered, and causes a real deadlock report. NULL unless
// the send is held.
static struct request *try_to_hold(const void *buf, int64_t count, struct datatype *datatype, int dest,
                                   int tag, struct comm *comm)
{
    static const struct request_type handle_type = {.describe = describe, .cancel = cancel};
    struct message_side side;
    if (!current_operation->send.comm || !may_hold(current_operation) || comm_spans_jobs(comm) ||
        check_send(buf, count, datatype, dest, tag, comm, &side) != OK || side.data.bytes > UNASKED_BYTES_MAX)
        return NULL;
    struct held_send *send = allocate(sizeof *send + (size_t)side.data.bytes);
    struct send_handle *handle = request_new(&handle_type, &comm->object);
    struct buffer copy = buffer_of_bytes(send->copy, side.data.bytes);
    buffer_copy(&copy, &side.data);
    handle->send = send;
    hold_begin(&send->hold, current_operation, &handle->request);
    object_retain(&comm->object);
    transfer_init(&send->transfer, &send_type, &copy, side.address);
    send->transfer.request.on_done = on_sent;
    p2p_start_send(&send->transfer, SEND_SYNCHRONOUS);
    return &handle->request;
}

static status held_send(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                        struct comm *comm)
{
    struct request *request = try_to_hold(buf, count, datatype, dest, tag, comm);
    return request ? api_wait(&request, NULL) : buffering.below.send(buf, count, datatype, dest, tag, comm);
}

static status held_isend(const void *buf, int64_t count, struct datatype *datatype, int dest, int tag,
                         struct comm *comm, struct request **request)
{
    *request = try_to_hold(buf, count, datatype, dest, tag, comm);
    return *request ? OK : buffering.below.isend(buf, count, datatype, dest, tag, comm, request);
}

void buffering_install(void)
{
    static struct source source = {.poll = review};
    engine_add_source(main_worker, &source);
    buffering.below = routes;
    routes.send = held_send;
    routes.isend = held_isend;
}
