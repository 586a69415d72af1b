#include "rma/access.h"

#include "engine/blocked.h"
#include "rma/rdma.h"
#include "rma/revocable.h"

#include <inttypes.h>

// An access that has passed the range and epoch checks.
struct rma_route {
    struct window_member *target;
    enum epoch epoch;
    int64_t offset;
    struct buffer memory; // its base is an address if the target is mapped, else an offset
};

static bool is_inside(const struct rma_access *access, const struct rma_route *route, struct rma_span *span)
{
    const struct window *window = access->window;
    if (member_is_self(route->target))
        return span_is_exposed(window, route->offset, access->count, access->type, span);
    // Only the target knows what is attached to a dynamic window.
    return span_of(route->offset, access->count, access->type, span) &&
           (window->flavor == MPI_WIN_FLAVOR_DYNAMIC || span_fits(*span, route->target->size));
}

static ALWAYS_INLINE status find_route(const struct rma_access *access, struct rma_route *route)
{
    route->target = access->window->members[access->rank];
    if (unlikely(!route->target || !route->target->reached))
        TRY(window_reach(access->window, access->rank, &route->target));
    struct window_member *target = route->target;
    if (__builtin_mul_overflow(access->displacement, target->unit, &route->offset))
        return fail(MPI_ERR_RMA_RANGE,
                    "the displacement %" PRId64 ", in units of %" PRId64 " bytes, is too large",
                    access->displacement, target->unit);
    struct rma_span span;
    if (!is_inside(access, route, &span))
        return span_outside_window(target, span);
    route->epoch = target->epoch;
    if (route->epoch == EPOCH_NONE)
        TRY(epoch_for_access(target, span, &route->epoch));
    route->memory = buffer_of((void *)((uintptr_t)target->memory + (uintptr_t)route->offset), access->count,
                              access->type);
    return OK;
}

// ---- By packets

struct rma_request {
    struct request request;
    int rank;
};

static void describe_request(const struct request *request, FILE *out)
{
    fprintf(out, "for an access to rank %d, %s", ((const struct rma_request *)request)->rank,
            window_label((const struct window *)request->owner));
}

static struct request *make_request(const struct rma_access *access)
{
    static const struct request_type type = {.describe = describe_request};
    if (!access->request)
        return NULL;
    struct rma_request *made = request_new(&type, &access->window->object);
    made->rank = access->rank;
    return *access->request = &made->request;
}

// Fills `message` in place: copying a temporary would stall on these narrow stores.
static ALWAYS_INLINE void describe_access(struct rma_message *message, const struct rma_access *access,
                                          const struct rma_route *route, enum rma_kind kind)
{
    bool has_type = route->memory.layout != NULL;
    struct rma_header header = rma_header_for(access->window, kind);
    header.epoch = route->epoch;
    header.has_type = has_type;
    header.offset = (intptr_t)route->memory.base;
    header.count = has_type ? access->count : route->memory.bytes;
    header.bytes = route->memory.bytes;
    message->header = header;
    message->target_type = has_type ? access->type : NULL;
    message->payload = message->result = (struct buffer){0};
    message->request = NULL;
}

// The target's RDMA region, or NULL if packets are better. With a hardware adapter, RDMA spares even a short
// access the wait for the target's CPU. Until the lock is granted a packet wins, as it can travel with the
// lock request.
static struct rdma_region *rdma_for(const struct rma_route *route, const struct buffer *local)
{
    bool pays = local->bytes >= RDMA_BYTES_MIN ||
                (rdma_is_in_hardware() && epoch_is_passive(route->epoch) && origin_has_grant(route->target));
    return pays && !route->memory.layout && !local->layout ? rdma_reach(route->target) : NULL;
}

static void send_plain(const struct rma_route *route, struct rma_message *message, const struct buffer *local)
{
    struct window_member *target = route->target;
    bool is_contiguous = !route->memory.layout && !local->layout;
    // Only the target knows what is attached to a dynamic window.
    if (is_contiguous && target->control && target->window->flavor != MPI_WIN_FLAVOR_DYNAMIC &&
        revocable_access(target, message))
        return;
    // After a network failure, a put by RDMA may land twice. A packet never does.
    bool may_be_flag = target->window->has_flags && message->header.kind == RMA_PUT && local->bytes <= 8;
    struct rdma_region *memory = may_be_flag ? NULL : rdma_for(route, local);
    if (memory)
        origin_start_rdma(target, memory, message);
    else
        origin_send(target, message);
}

// Under an exclusive lock, MPI_NO_OP is a get and MPI_REPLACE a put, and both are safe to repeat after a
// network failure. RDMA is not ordered with other updates, so it is used only when nothing is outstanding,
// and the next update waits for it.
static bool update_by_rdma(const struct rma_access *access, const struct rma_route *route,
                           const struct update *update)
{
    struct outgoing *outgoing = &route->target->outgoing;
    if (outgoing->rdma_done < outgoing->rdma_update) {
        origin_await_rdma_update(route->target);
        return false;
    }
    bool puts = update->op == OP_REPLACE && update->result.bytes == 0;
    const struct buffer *local = puts ? &update->operand : &update->result;
    bool is_alone = route->epoch == EPOCH_EXCLUSIVE && !blocked_context.threads_may_call &&
                    outgoing->operations == 0 && !outgoing->unconfirmed;
    struct rdma_region *memory =
        is_alone && (puts || update->op == OP_NO_OP) && local->bytes > 0 ? rdma_for(route, local) : NULL;
    if (!memory)
        return false;
    struct rma_message message;
    describe_access(&message, access, route, puts ? RMA_PUT : RMA_GET);
    message.payload = message.result = *local;
    message.request = make_request(access);
    origin_start_rdma(route->target, memory, &message);
    outgoing->rdma_update = outgoing->rdma_started;
    return true;
}

static void send_update(const struct rma_access *access, const struct rma_route *route,
                        const struct update *update)
{
    bool fetches = update->result.bytes > 0;
    struct rma_message message;
    describe_access(&message, access, route, fetches ? RMA_FETCH : RMA_UPDATE);
    struct rma_header *header = &message.header;
    header->op = (uint8_t)update->op;
    header->element = (uint8_t)update->element->object.id;
    message.payload = update->operand;
    message.result = update->result;
    int64_t total = fetches ? route->memory.bytes : update->operand.bytes;
    int64_t limit = total > UPDATE_PART_BYTES && member_peer(route->target)->transport->is_netmod
                        ? UPDATE_PART_BYTES_ON_FABRIC
                        : UPDATE_PART_BYTES;
    int64_t step = limit - limit % update->element->size;
    for (; header->start < total; header->start += step) {
        header->bytes = smaller(step, total - header->start);
        // Parts finish in order, so the last one completes the request.
        if (header->start + header->bytes == total)
            message.request = make_request(access);
        origin_send(route->target, &message);
    }
}

// ---- The calls

status rma_put_slowly(const struct rma_access *access, const struct buffer *data)
{
    struct rma_route route;
    TRY(find_route(access, &route));
    if (data->bytes == 0)
        return OK;
    route.target->settled = false;
    if (route.target->direct) {
        buffer_copy(&route.memory, data);
        return OK;
    }
    struct rma_message message;
    describe_access(&message, access, &route, RMA_PUT);
    message.payload = *data;
    message.request = make_request(access);
    send_plain(&route, &message, data);
    return OK;
}

status rma_get_slowly(const struct rma_access *access, const struct buffer *room)
{
    struct rma_route route;
    TRY(find_route(access, &route));
    if (route.memory.bytes == 0)
        return OK;
    if (route.target->direct) {
        buffer_copy(room, &route.memory);
        polling_note_access(hash_mix((uint64_t)access->rank, (uint64_t)route.offset), *room);
        return OK;
    }
    struct rma_message message;
    describe_access(&message, access, &route, RMA_GET);
    message.result = *room;
    message.request = make_request(access);
    send_plain(&route, &message, room);
    return OK;
}

// Updates never use process_vm_*, which could overtake earlier packets.
status rma_update_slowly(const struct rma_access *access, const struct update *update)
{
    struct rma_route route;
    TRY(find_route(access, &route));
    if (route.target->direct)
        update_apply(update, route.target, &route.memory);
    else if (!update_by_rdma(access, &route, update))
        send_update(access, &route, update);
    if (route.target->direct || update->result.bytes == 0)
        polling_note_access((uintptr_t)route.memory.base, update->result);
    return OK;
}
