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

// A message fits one of rxm's usual buffers of 16 KB.
enum { MESSAGE_BYTES = 16320, RECEIVE_BUFFERS = 64, COMPLETIONS_PER_POLL = 16 };

// Like an operation, it begins with the provider's context.
struct receive_buffer {
    struct fi_context2 context;
    struct receive_buffer *next_idle;
    _Alignas(8) char message[MESSAGE_BYTES];
};
_Static_assert(sizeof(struct fi_context2) <= offsetof(struct network_operation, to),
               "an operation holds a context");

static struct netmod ofi_netmod;
static bool has_connected;
static struct {
    struct receive_buffer *all, *idle;
    struct netmod_memory memory;
} buffers;

// ---- Operations

static bool started(struct network_operation *operation, ssize_t result, const char *call)
{
    if (result == 0)
        operation->pending++;
    else if (result != -FI_EAGAIN)
        netmod_fail(operation->to, status_message(provider_check(result, call)));
    return result == 0;
}

static void connect_endpoint(struct netmod_peer *to, const void *address)
{
    fi_addr_t number = FI_ADDR_NOTAVAIL;
    int inserted = fi_av_insert(provider.addresses, address, 1, &number, 0, NULL);
    if (inserted != 1)
        netmod_fail(to,
                    status_message(provider_check(inserted ? inserted : -FI_EADDRNOTAVAIL, "fi_av_insert")));
    to->handle.number = number;
    has_connected = true;
}

static void cancel(struct network_operation *operation)
{
    fi_cancel(&provider.endpoint->fid, operation);
}

// Any error shows again when a message is sent instead.
static bool inject(struct netmod_peer *to, const void *message, size_t bytes)
{
    return fi_inject(provider.endpoint, message, bytes, to->handle.number) == 0;
}

// The arguments that all transfers begin with.
#define TRANSFER(operation)                                                                                  \
    provider.endpoint, (operation)->memory.start, (size_t)(operation)->memory.bytes,                         \
        region_descriptor(&(operation)->memory)

static bool send_message(struct network_operation *operation)
{
    return started(operation, fi_send(TRANSFER(operation), operation->to->handle.number, operation),
                   "fi_send");
}

static bool send_tagged(struct network_operation *operation)
{
    return started(operation,
                   fi_tsend(TRANSFER(operation), operation->to->handle.number, operation->tag, operation),
                   "fi_tsend");
}

static bool receive_tagged(struct network_operation *operation)
{
    return started(operation, fi_trecv(TRANSFER(operation), FI_ADDR_UNSPEC, operation->tag, 0, operation),
                   "fi_trecv");
}

static bool get(struct network_operation *operation)
{
    return started(operation,
                   fi_read(TRANSFER(operation), operation->to->handle.number, operation->remote.address,
                           operation->remote.key.number, operation),
                   "fi_read");
}

static bool put(struct network_operation *operation)
{
    struct iovec from = {operation->memory.start, (size_t)operation->memory.bytes};
    struct fi_rma_iov to = {operation->remote.address, from.iov_len, operation->remote.key.number};
    void *descriptor = region_descriptor(&operation->memory);
    struct fi_msg_rma message = {.msg_iov = &from,
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = operation->to->handle.number,
                                 .rma_iov = &to,
                                 .rma_iov_count = 1,
                                 .context = operation};
    return started(operation, fi_writemsg(provider.endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE),
                   "fi_writemsg");
}

// ---- Completions

static status post_receives(void)
{
    while (buffers.idle) {
        ssize_t result = fi_recv(provider.endpoint, buffers.idle->message, ofi_netmod.message_bytes,
                                 region_descriptor(&buffers.memory), FI_ADDR_UNSPEC, buffers.idle);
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
    return (uintptr_t)context - (uintptr_t)buffers.all < RECEIVE_BUFFERS * sizeof *buffers.all;
}

// An injected message has no context, and a failed receive no known sender. Such a message is never
// acknowledged, which failover.c notices at its sender. It notices a broken queue in the same way.
static COLD bool take_error(void)
{
    struct fi_cq_err_entry error = {0};
    if (fi_cq_readerr(provider.completions, &error, 0) != 1)
        return false;
    if (is_receive_buffer(error.op_context)) {
        make_idle(error.op_context);
    } else if (error.op_context) {
        struct network_operation *operation = error.op_context;
        netmod_fail(operation->to, provider_error_text(error.err));
        netmod_done(operation);
    }
    return true;
}

// Receives are posted again at the next poll, when no reply is waiting for that.
static bool progress(void)
{
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_POLL];
    post_receives();
    ssize_t count = fi_cq_read(provider.completions, entries, COMPLETIONS_PER_POLL);
    for (ssize_t i = 0; i < count; i++) {
        if (is_receive_buffer(entries[i].op_context)) {
            struct receive_buffer *buffer = entries[i].op_context;
            netmod_receive(buffer->message, entries[i].len);
            make_idle(buffer);
        } else {
            netmod_done(entries[i].op_context);
        }
    }
    return count > 0 || (unlikely(count == -FI_EAVAIL) && take_error());
}

static bool arm(void)
{
    struct fid *completions = &provider.completions->fid;
    return fi_trywait(provider.fabric, &completions, 1) == FI_SUCCESS;
}

// ---- Opening

// A region that is bound to the endpoint must go before it, and any other may be in use until after.
static void close_all(void)
{
    // rxm over TCP may crash if it is closed in mid-transfer. It touches no memory once nobody polls it.
    if (has_connected && boot_is_in_use() && !provider.has_adapter &&
        provider.info->domain_attr->data_progress == FI_PROGRESS_MANUAL)
        return;
    if (provider.endpoint && !provider_asks(FI_MR_ENDPOINT)) {
        fi_close(&provider.endpoint->fid);
        provider.endpoint = NULL;
    }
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
    .close = close_all,
};

static size_t at_most(size_t bytes, size_t limit)
{
    return bytes < limit ? bytes : limit;
}

static void describe_provider(const struct fi_info *info)
{
    snprintf(ofi_netmod.devices, sizeof ofi_netmod.devices, "%s", info->domain_attr->name);
    ofi_netmod.has_adapter = provider.has_adapter;
    ofi_netmod.gets_messages = !provider.prefers_tagged;
    ofi_netmod.send_tagged = provider.prefers_tagged ? send_tagged : NULL;
    ofi_netmod.receive_tagged = provider.prefers_tagged ? receive_tagged : NULL;
    ofi_netmod.device_kind = info->caps & FI_HMEM ? &cuda_kind : NULL;
    ofi_netmod.message_bytes = at_most(info->ep_attr->max_msg_size, MESSAGE_BYTES);
    ofi_netmod.inject_bytes = at_most(info->tx_attr->inject_size, ofi_netmod.message_bytes);
    ofi_netmod.transfer_bytes = (int64_t)at_most(info->ep_attr->max_msg_size, TRANSFER_BYTES_MAX);
    ofi_netmod.descriptor = provider.descriptor;
    ofi_netmod.arm = provider.descriptor >= 0 ? arm : NULL;
}

status ofi_open(struct opened_network *opened)
{
    opened->netmod = &ofi_netmod;
    TRY(provider_open());
    describe_provider(provider.info);
    snprintf(opened->note, NOTE_BYTES, "%s", provider.info->fabric_attr->prov_name);
    buffers.all = allocate(RECEIVE_BUFFERS * sizeof *buffers.all);
    buffers.memory =
        (struct netmod_memory){.start = (char *)buffers.all, .bytes = RECEIVE_BUFFERS * sizeof *buffers.all};
    TRY(region_register(&buffers.memory, USE_AS_DESTINATION, NULL));
    for (int i = 0; i < RECEIVE_BUFFERS; i++)
        make_idle(&buffers.all[i]);
    TRY(post_receives());
    opened->address_bytes = ADDRESS_BYTES_MAX;
    return provider_check(fi_getname(&provider.endpoint->fid, opened->address, &opened->address_bytes),
                          "fi_getname");
}

#else

status ofi_open(UNUSED struct opened_network *opened)
{
    return fail(MPI_ERR_OTHER, "this Dunlin was built without libfabric");
}

#endif
