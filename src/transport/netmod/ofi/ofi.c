#include "transport/netmod/ofi/ofi.h"

#include "base/dependencies.h"

#if HAVE_LIBFABRIC

#include "base/memory.h"
#include "transport/netmod/ofi/provider.h"
#include "transport/netmod/ofi/region.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdio.h>

// A message fits one of rxm's usual buffers of 16 KB, or the larger ones that it gets over TCP.
enum { MESSAGE_BYTES = 16320, RECEIVE_BYTES = 1 << 20, COMPLETIONS_PER_POLL = 16 };

// Like an operation, it begins with the provider's context.
struct receive_buffer {
    struct fi_context2 context;
    struct receive_buffer *next_idle;
    _Alignas(8) char message[];
};
_Static_assert(sizeof(struct fi_context2) <= offsetof(struct network_operation, to),
               "an operation holds a context");

// What a rank publishes: this for each rail, followed by that many bytes of address. A 0 ends them.
typedef uint16_t address_length;

// What a peer's handle points to.
struct ofi_peer {
    int rail_count; // that both ends have
    fi_addr_t on_rail[RAILS_MAX];
};

// The provider's context on a rail other than the first, where the operation's own serves.
struct stripe_context {
    struct fi_context2 context;
    struct network_operation *operation;
    int rail;
    struct list link;
};

static struct netmod ofi_netmod;
static const struct ofi_rail *const first_rail = provider.rails;
static struct list stripe_contexts = EMPTY_LIST(stripe_contexts);
static bool has_connected;
static struct {
    struct receive_buffer *idle;
    struct netmod_memory memory;
} buffers;

// ---- Operations

static void connect_endpoint(struct netmod_peer *to, const void *address)
{
    if (to->handle)
        return;
    struct ofi_peer *peer = to->handle = allocate_zeroed(1, sizeof *peer);
    const char *next = address;
    has_connected = true;
    for (address_length bytes = 0; peer->rail_count < provider.rail_count; next += sizeof bytes + bytes) {
        memcpy(&bytes, next, sizeof bytes);
        if (bytes == 0)
            break;
        int rail = peer->rail_count++;
        int inserted = fi_av_insert(provider.rails[rail].addresses, next + sizeof bytes, 1,
                                    &peer->on_rail[rail], 0, NULL);
        if (inserted != 1)
            netmod_fail(
                to, status_message(provider_check(inserted ? inserted : -FI_EADDRNOTAVAIL, "fi_av_insert")));
    }
}

// rxm closes a connection when its address is removed, and the other end then does the same. That end keeps
// the address, because removing it could close the next connection.
static void retire(struct netmod_peer *to, bool spoke_last)
{
    if (spoke_last)
        return;
    SCOPED struct ofi_peer *peer = to->handle;
    fi_av_remove(first_rail->addresses, peer->on_rail, 1, 0);
    to->handle = NULL;
}

static void cancel(struct network_operation *operation)
{
    fi_cancel(&first_rail->endpoint->fid, operation);
    list_each(link, &stripe_contexts) {
        struct stripe_context *stripe = container_of(link, struct stripe_context, link);
        if (stripe->operation == operation)
            fi_cancel(&provider.rails[stripe->rail].endpoint->fid, stripe);
    }
}

// Any error shows again when a message is sent instead.
static bool inject(struct netmod_peer *to, const void *message, size_t bytes)
{
    const struct ofi_peer *peer = to->handle;
    return fi_inject(first_rail->endpoint, message, bytes, peer->on_rail[0]) == 0;
}

enum transfer_kind { SEND, SEND_TAGGED, RECEIVE_TAGGED, GET, PUT };

static ALWAYS_INLINE ssize_t post_stripe(enum transfer_kind kind, const struct network_operation *operation,
                                         int rail, struct rdma_stripe stripe, void *context)
{
    struct fid_ep *endpoint = provider.rails[rail].endpoint;
    fi_addr_t peer = ((const struct ofi_peer *)operation->to->handle)->on_rail[rail];
    char *start = operation->memory.start + stripe.offset;
    size_t bytes = (size_t)stripe.bytes;
    void *descriptor = region_descriptor(&operation->memory, rail);
    if (kind == SEND)
        return fi_send(endpoint, start, bytes, descriptor, peer, context);
    if (kind == SEND_TAGGED)
        return fi_tsend(endpoint, start, bytes, descriptor, peer, operation->tag, context);
    if (kind == RECEIVE_TAGGED)
        return fi_trecv(endpoint, start, bytes, descriptor, FI_ADDR_UNSPEC, operation->tag, 0, context);
    struct fi_rma_iov remote = {operation->remote.address + (uint64_t)stripe.offset, bytes,
                                region_key(&operation->remote, rail)};
    if (kind == GET)
        return fi_read(endpoint, start, bytes, descriptor, peer, remote.addr, remote.key, context);
    struct fi_msg_rma message = {.msg_iov = &(struct iovec){start, bytes},
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = peer,
                                 .rma_iov = &remote,
                                 .rma_iov_count = 1,
                                 .context = context};
    return fi_writemsg(endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static void *context_for(struct network_operation *operation, int rail)
{
    if (rail == 0)
        return operation;
    struct stripe_context *stripe = allocate(sizeof *stripe);
    *stripe = (struct stripe_context){.operation = operation, .rail = rail};
    list_append(&stripe_contexts, &stripe->link);
    return stripe;
}

static void release_context(void *context, int rail)
{
    if (rail == 0)
        return;
    SCOPED struct stripe_context *stripe = context;
    list_remove(&stripe->link);
}

// Both ends of a tagged transfer cut it alike.
static ALWAYS_INLINE bool start(struct network_operation *operation, enum transfer_kind kind,
                                const char *call)
{
    const struct ofi_peer *peer = operation->to->handle;
    int64_t bytes = operation->memory.bytes;
    int count = kind != SEND && bytes >= STRIPED_BYTES_MIN ? peer->rail_count : 1;
    for (int rail = operation->stripes_posted; rail < count; rail++) {
        void *context = context_for(operation, rail);
        ssize_t result = post_stripe(kind, operation, rail, rdma_stripe_of(bytes, rail, count), context);
        if (result != 0) {
            release_context(context, rail);
            if (result != -FI_EAGAIN)
                netmod_fail(operation->to, status_message(provider_check(result, call)));
            return false;
        }
        operation->pending++;
        operation->stripes_posted++;
    }
    return true;
}

static bool send_message(struct network_operation *operation)
{
    return start(operation, SEND, "fi_send");
}

static bool send_tagged(struct network_operation *operation)
{
    return start(operation, SEND_TAGGED, "fi_tsend");
}

static bool receive_tagged(struct network_operation *operation)
{
    return start(operation, RECEIVE_TAGGED, "fi_trecv");
}

static bool get(struct network_operation *operation)
{
    return start(operation, GET, "fi_read");
}

static bool put(struct network_operation *operation)
{
    return start(operation, PUT, "fi_writemsg");
}

// ---- Completions

static status post_receives(void)
{
    while (buffers.idle) {
        ssize_t result = fi_recv(first_rail->endpoint, buffers.idle->message, ofi_netmod.message_bytes,
                                 region_descriptor(&buffers.memory, 0), FI_ADDR_UNSPEC, buffers.idle);
        if (result == -FI_EAGAIN)
            break;
        TRY(provider_check(result, "fi_recv"));
        buffers.idle = buffers.idle->next_idle;
    }
    return OK;
}

static void make_idle(struct receive_buffer *buffer)
{
    buffer->next_idle = buffers.idle;
    buffers.idle = buffer;
}

// An error's flags do not always say what kind of operation it was.
static bool is_receive_buffer(const void *context)
{
    return (uintptr_t)context - (uintptr_t)buffers.memory.start < RECEIVE_BYTES;
}

// A stripe that has failed keeps its context, since EFA may report it again.
static ALWAYS_INLINE void end_stripe(void *context, int rail, const char *failure)
{
    struct network_operation *operation = rail == 0 ? context : ((struct stripe_context *)context)->operation;
    if (unlikely(operation->failed_stripes & 1U << rail))
        return;
    if (failure) {
        operation->failed_stripes |= 1U << rail;
        operation_fail(operation, failure);
    } else {
        release_context(context, rail);
    }
    netmod_done(operation);
}

// An injected message has no context, and a failed receive no known sender. Such a message is never
// acknowledged, which failover.c notices at its sender. It notices a broken queue in the same way.
static COLD bool take_error(int rail)
{
    struct fi_cq_err_entry error = {0};
    if (fi_cq_readerr(provider.rails[rail].completions, &error, 0) != 1)
        return false;
    if (is_receive_buffer(error.op_context))
        make_idle(error.op_context);
    else if (error.op_context)
        end_stripe(error.op_context, rail, provider_error_text(error.err));
    return true;
}

static ALWAYS_INLINE bool take_completions(int rail)
{
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_POLL];
    ssize_t count = fi_cq_read(provider.rails[rail].completions, entries, COMPLETIONS_PER_POLL);
    for (ssize_t i = 0; i < count; i++) {
        if (is_receive_buffer(entries[i].op_context)) {
            struct receive_buffer *buffer = entries[i].op_context;
            netmod_receive(buffer->message, entries[i].len);
            make_idle(buffer);
        } else {
            end_stripe(entries[i].op_context, rail, NULL);
        }
    }
    return count > 0 || (unlikely(count == -FI_EAVAIL) && take_error(rail));
}

// Receives are posted again at the next poll, when no reply is waiting for that.
static bool progress(void)
{
    post_receives();
    bool any = take_completions(0);
    for (int rail = 1; rail < provider.rail_count; rail++)
        any |= take_completions(rail);
    return any;
}

static bool arm(void)
{
    struct fid *completions = &first_rail->completions->fid;
    return fi_trywait(first_rail->fabric, &completions, 1) == FI_SUCCESS;
}

// ---- Opening

// rxm 1.17 crashes in fi_close on a message that has just arrived, and over TCP on a transfer under way. So
// an exiting process leaves it open. In mid-run only an adapter needs closing, since software touches no
// memory once nobody polls it.
static bool is_left_open(void)
{
    if (!has_connected || first_rail->info->domain_attr->data_progress != FI_PROGRESS_MANUAL)
        return false;
    return boot_is_in_use() ? provider.is_software
                            : strstr(first_rail->info->fabric_attr->prov_name, "ofi_rxm") != NULL;
}

// A region that is bound to the endpoint must go before it, and any other may be in use until after.
static void close_endpoints(void)
{
    if (!first_rail->endpoint || is_left_open())
        return;
    // What is dropped here has not been acknowledged.
    for (struct fi_cq_msg_entry dropped;
         has_connected && fi_cq_read(first_rail->completions, &dropped, 1) > 0;) {
    }
    for (int i = 0; i < provider.rail_count && !provider_asks(FI_MR_ENDPOINT); i++) {
        if (provider.rails[i].endpoint)
            fi_close(&provider.rails[i].endpoint->fid);
        provider.rails[i].endpoint = NULL;
    }
}

static void close_all(void)
{
    if (is_left_open())
        return;
    close_endpoints();
    region_empty_cache();
    if (buffers.memory.registration)
        region_close(buffers.memory.registration);
    buffers.memory.registration = NULL;
    provider_close();
}

static struct netmod ofi_netmod = {
    .name = "libfabric",
    .kind = TRANSPORT_OFI,
    .connect = connect_endpoint,
    .inject = inject,
    .send = send_message,
    .get = get,
    .put = put,
    .cancel = cancel,
    .register_memory = region_register,
    .deregister = region_close,
    .open_key = region_open_key,
    .close_key = region_close_key,
    .progress = progress,
    .stop = close_endpoints,
    .close = close_all,
};

static size_t at_most(size_t bytes, size_t limit)
{
    return bytes < limit ? bytes : limit;
}

static void describe_provider(const struct fi_info *info)
{
    for (int i = 0; i < provider.rail_count; i++) {
        size_t used = strlen(ofi_netmod.devices);
        snprintf(ofi_netmod.devices + used, sizeof ofi_netmod.devices - used, "%s%s", i ? " " : "",
                 provider.rails[i].info->domain_attr->name);
    }
    ofi_netmod.has_adapter = provider.has_adapter;
    // The providers of other adapters have no connections, and a greeting would vouch for one rail only.
    if (strstr(info->fabric_attr->prov_name, "ofi_rxm") && provider.rail_count == 1)
        ofi_netmod.retire = retire;
    ofi_netmod.gets_messages = !provider.prefers_tagged;
    ofi_netmod.send_tagged = provider.prefers_tagged ? send_tagged : NULL;
    ofi_netmod.receive_tagged = provider.prefers_tagged ? receive_tagged : NULL;
    ofi_netmod.device_kind = info->caps & FI_HMEM ? &cuda_kind : NULL;
    ofi_netmod.message_bytes =
        at_most(info->ep_attr->max_msg_size, provider.is_tcp ? TCP_MESSAGE_BYTES : MESSAGE_BYTES);
    ofi_netmod.inject_bytes = at_most(info->tx_attr->inject_size, ofi_netmod.message_bytes);
    ofi_netmod.transfer_bytes = (int64_t)at_most(info->ep_attr->max_msg_size, TRANSFER_BYTES_MAX);
    ofi_netmod.descriptor = provider.descriptor;
    ofi_netmod.arm = provider.descriptor >= 0 ? arm : NULL;
}

static status find_addresses(struct opened_network *opened)
{
    for (int i = 0; i < provider.rail_count; i++) {
        char *next = opened->address + opened->address_bytes;
        size_t bytes = ADDRESS_BYTES_MAX / (RAILS_MAX + 1);
        TRY(provider_check(
            fi_getname(&provider.rails[i].endpoint->fid, next + sizeof(address_length), &bytes),
            "fi_getname"));
        memcpy(next, &(address_length){(address_length)bytes}, sizeof(address_length));
        opened->address_bytes += sizeof(address_length) + bytes;
    }
    memset(opened->address + opened->address_bytes, 0, sizeof(address_length));
    opened->address_bytes += sizeof(address_length);
    return OK;
}

status ofi_open(struct opened_network *opened)
{
    opened->netmod = &ofi_netmod;
    TRY(provider_open());
    describe_provider(first_rail->info);
    snprintf(opened->note, NOTE_BYTES, "%s", first_rail->info->fabric_attr->prov_name);
    buffers.memory = (struct netmod_memory){.start = allocate(RECEIVE_BYTES), .bytes = RECEIVE_BYTES};
    TRY(region_register(&buffers.memory, USE_AS_DESTINATION, NULL));
    int64_t each = round_up((int64_t)(sizeof *buffers.idle + ofi_netmod.message_bytes), CACHE_LINE);
    for (int64_t at = 0; at + each <= RECEIVE_BYTES; at += each)
        make_idle((void *)(buffers.memory.start + at));
    TRY(post_receives());
    return find_addresses(opened);
}

#else

status ofi_open(UNUSED struct opened_network *opened)
{
    return fail(MPI_ERR_OTHER, "this Dunlin was built without libfabric");
}

#endif
