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
#include <stdio.h>

// A message fits one of rxm's usual buffers of 16 KB.
enum { MESSAGE_BYTES = 16320, COPIED_BYTES = 48 << 10, INBOXES = 64, COMPLETIONS_PER_POLL = 16 };

// A posted receive. Like a operation, it begins with the provider's context.
struct inbox {
    struct fi_context2 context;
    struct inbox *next_idle;
    _Alignas(8) char message[MESSAGE_BYTES];
};
_Static_assert(sizeof(struct fi_context2) <= offsetof(struct network_operation, endpoint),
               "a operation holds a context");

static struct netmod ofi_netmod;
static struct inbox *inboxes, *idle_inboxes;
static void *inbox_region;

// ---- Operations

static bool went_well(struct netmod_peer *endpoint, status result)
{
    if (unlikely(result))
        netmod_fail(endpoint, status_message(result));
    return result == OK;
}

static bool started(struct network_operation *operation, ssize_t result, const char *call)
{
    if (result == -FI_EAGAIN || !went_well(operation->endpoint, provider_check(result, call)))
        return false;
    operation->pending++;
    return true;
}

static void connect_endpoint(struct netmod_peer *endpoint, const void *address)
{
    fi_addr_t number = FI_ADDR_NOTAVAIL;
    int inserted = fi_av_insert(provider.addresses, address, 1, &number, 0, NULL);
    went_well(endpoint, provider_check(inserted == 0 ? -FI_EADDRNOTAVAIL : inserted, "fi_av_insert"));
    endpoint->number = number;
}

static void cancel(struct network_operation *operation)
{
    fi_cancel(&provider.endpoint->fid, operation);
}

// Any error shows again when the message is posted instead.
static bool inject(struct netmod_peer *endpoint, const void *message, size_t bytes)
{
    return fi_inject(provider.endpoint, message, bytes, endpoint->number) == 0;
}

static bool post(struct network_operation *operation)
{
    status registered = region_for_local_use(operation->message, ofi_netmod.message_bytes, FI_SEND,
                                             &operation->message_region);
    return went_well(operation->endpoint, registered) &&
           started(operation,
                   fi_send(provider.endpoint, operation->message, operation->message_bytes,
                           region_descriptor(operation->message_region), operation->endpoint->number,
                           operation),
                   "fi_send");
}

static bool register_bulk(struct network_operation *operation, uint64_t access)
{
    return went_well(operation->endpoint, region_for_local_use(operation->bulk, (size_t)operation->bulk_bytes,
                                                               access, &operation->bulk_region));
}

static bool get(struct network_operation *operation)
{
    return register_bulk(operation, FI_READ) &&
           started(operation,
                   fi_read(provider.endpoint, operation->bulk, (size_t)operation->bulk_bytes,
                           region_descriptor(operation->bulk_region), operation->endpoint->number,
                           operation->place.address, operation->place.number, operation),
                   "fi_read");
}

static bool put(struct network_operation *operation)
{
    if (!register_bulk(operation, FI_WRITE))
        return false;
    struct iovec from = {operation->bulk, (size_t)operation->bulk_bytes};
    struct fi_rma_iov to = {operation->place.address, from.iov_len, operation->place.number};
    void *descriptor = region_descriptor(operation->bulk_region);
    struct fi_msg_rma message = {.msg_iov = &from,
                                 .desc = &descriptor,
                                 .iov_count = 1,
                                 .addr = operation->endpoint->number,
                                 .rma_iov = &to,
                                 .rma_iov_count = 1,
                                 .context = operation};
    return started(operation, fi_writemsg(provider.endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE),
                   "fi_writemsg");
}

// ---- Completions

static status post_inboxes(void)
{
    while (idle_inboxes) {
        ssize_t result = fi_recv(provider.endpoint, idle_inboxes->message, ofi_netmod.message_bytes,
                                 region_descriptor(inbox_region), FI_ADDR_UNSPEC, idle_inboxes);
        if (result == -FI_EAGAIN)
            break;
        TRY(provider_check(result, "fi_recv"));
        idle_inboxes = idle_inboxes->next_idle;
    }
    return OK;
}

static void make_idle(struct inbox *inbox)
{
    inbox->next_idle = idle_inboxes;
    idle_inboxes = inbox;
}

// An error's flags do not always say what kind of operation it was.
static bool is_inbox(const void *context)
{
    return (uintptr_t)context - (uintptr_t)inboxes < INBOXES * sizeof *inboxes;
}

// An injected message has no context, and a failed receive no known sender, so no peer can be blamed.
static COLD status take_error(void)
{
    struct fi_cq_err_entry error = {0};
    ssize_t result = fi_cq_readerr(provider.completions, &error, 0);
    if (result != 1)
        return result == -FI_EAGAIN ? OK : provider_check(result, "fi_cq_readerr");
    if (is_inbox(error.op_context) && abs(error.err) == FI_ECANCELED) {
        make_idle(error.op_context);
        return OK;
    }
    if (!error.op_context || is_inbox(error.op_context))
        return fail(MPI_ERR_PROC_ABORTED, "a message was lost: %s", provider_error_text(error.err));
    struct network_operation *operation = error.op_context;
    netmod_fail(operation->endpoint, provider_error_text(error.err));
    netmod_done(operation);
    return OK;
}

static COLD void give_up(status result)
{
    SCOPED char *message = format_string("libfabric: %s", status_message(result));
    boot_abort_after_loss(message);
}

// Receives are posted again at the next poll, when no reply is waiting for that.
static bool progress(void)
{
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_POLL];
    status result = post_inboxes();
    ssize_t count = fi_cq_read(provider.completions, entries, COMPLETIONS_PER_POLL);
    if (unlikely(count < 0 && count != -FI_EAGAIN))
        result = count == -FI_EAVAIL ? take_error() : provider_check(count, "fi_cq_read");
    if (unlikely(result))
        give_up(result);
    for (ssize_t i = 0; i < count; i++) {
        if (is_inbox(entries[i].op_context)) {
            struct inbox *inbox = entries[i].op_context;
            netmod_receive(inbox->message, entries[i].len);
            make_idle(inbox);
        } else {
            netmod_done(entries[i].op_context);
        }
    }
    return count > 0 || count == -FI_EAVAIL;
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
    if (provider.endpoint && !provider_asks(FI_MR_ENDPOINT)) {
        fi_close(&provider.endpoint->fid);
        provider.endpoint = NULL;
    }
    if (inbox_region)
        region_close(inbox_region);
    inbox_region = NULL;
    provider_close();
}

static struct netmod ofi_netmod = {
    .name = "libfabric",
    .kind = TRANSPORT_OFI,
    .copied_bytes = COPIED_BYTES,
    .connect = connect_endpoint,
    .inject = inject,
    .post = post,
    .cancel = cancel,
    .expose = region_expose,
    .withdraw = region_close,
    .open_key = region_open_key,
    .close_key = region_close_key,
    .get = get,
    .put = put,
    .progress = progress,
    .close = close_all,
};

static size_t at_most(size_t bytes, size_t limit)
{
    return bytes < limit ? bytes : limit;
}

static void take_limits(const struct fi_info *info)
{
    ofi_netmod.message_bytes = at_most(info->ep_attr->max_msg_size, MESSAGE_BYTES);
    ofi_netmod.inject_bytes = at_most(info->tx_attr->inject_size, ofi_netmod.message_bytes);
    ofi_netmod.bulk_bytes = (int64_t)at_most(info->ep_attr->max_msg_size, BULK_BYTES_MAX);
    ofi_netmod.descriptor = provider.descriptor;
    ofi_netmod.arm = provider.descriptor >= 0 ? arm : NULL;
}

status ofi_open(struct opened_network *opening)
{
    opening->netmod = &ofi_netmod;
    TRY(provider_open());
    take_limits(provider.info);
    snprintf(opening->note, NOTE_BYTES, "%s", provider.info->fabric_attr->prov_name);
    inboxes = allocate(INBOXES * sizeof *inboxes);
    TRY(region_for_local_use(inboxes, INBOXES * sizeof *inboxes, FI_RECV, &inbox_region));
    for (int i = 0; i < INBOXES; i++)
        make_idle(&inboxes[i]);
    TRY(post_inboxes());
    opening->address_bytes = ADDRESS_BYTES_MAX;
    return provider_check(fi_getname(&provider.endpoint->fid, opening->address, &opening->address_bytes),
                          "fi_getname");
}

#else

status ofi_open(UNUSED struct opened_network *opening)
{
    return fail(MPI_ERR_OTHER, "this Dunlin was built without libfabric");
}

#endif
