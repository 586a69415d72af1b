#include "transport/ofi/ofi.h"

#if __has_include(<rdma/fabric.h>)

#include "base/memory.h"
#include "transport/ofi/provider.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdio.h>

// A message fits one of rxm's usual buffers of 16 KB.
enum { MESSAGE_BYTES = 16320, MESSAGES_PER_COPY = 4, INBOXES = 64, COMPLETIONS_PER_POLL = 16 };

// A posted receive. Like a piece, it begins with the provider's context.
struct inbox {
    struct fi_context2 context;
    struct inbox *next_idle;
    _Alignas(8) char message[MESSAGE_BYTES];
};
_Static_assert(sizeof(struct fi_context2) <= offsetof(struct piece, endpoint), "a piece holds a context");

static struct provider provider;
static struct carrier carrier;
static struct inbox *inboxes, *idle_inboxes;
static void *inbox_region;

// ---- Registration

static bool mode_is(int mode)
{
    return provider.info->domain_attr->mr_mode & mode;
}

static void release_region(void **region)
{
    if (*region)
        fi_close(*region);
    *region = NULL;
}

// Memory that only this process uses is registered only for a provider that asks.
static status register_region(void *start, size_t bytes, uint64_t access, void **region)
{
    static uint32_t keys;
    if (*region || (access != FI_REMOTE_READ && !mode_is(FI_MR_LOCAL)))
        return OK;
    struct fid_mr *made = NULL;
    TRY(provider_check(fi_mr_reg(provider.domain, start, bytes, access, 0, ++keys, 0, &made, NULL),
                       "fi_mr_reg, which ulimit -l may limit,"));
    *region = made;
    if (!mode_is(FI_MR_ENDPOINT))
        return OK;
    TRY(provider_check(fi_mr_bind(made, &provider.endpoint->fid, 0), "fi_mr_bind"));
    return provider_check(fi_mr_enable(made), "fi_mr_enable");
}

static void *descriptor_of(void *region)
{
    return region ? fi_mr_desc(region) : NULL;
}

static void release_bulk(struct piece *piece)
{
    release_region(&piece->bulk_region);
}

static void forget(struct piece *piece)
{
    release_region(&piece->message_region);
}

// ---- Operations

static bool went_well(struct endpoint *endpoint, status result)
{
    if (unlikely(result))
        relay_fail(endpoint, status_message(result));
    return result == OK;
}

static bool started(struct piece *piece, ssize_t result, const char *call)
{
    if (result == -FI_EAGAIN || !went_well(piece->endpoint, provider_check(result, call)))
        return false;
    piece->pending++;
    return true;
}

static void connect_endpoint(struct endpoint *endpoint, const void *address)
{
    fi_addr_t number = FI_ADDR_NOTAVAIL;
    int inserted = fi_av_insert(provider.addresses, address, 1, &number, 0, NULL);
    went_well(endpoint, provider_check(inserted == 0 ? -FI_EADDRNOTAVAIL : inserted, "fi_av_insert"));
    endpoint->number = number;
}

static void cancel(struct piece *fetch)
{
    fi_cancel(&provider.endpoint->fid, fetch);
}

// Any error shows again when the message is posted instead.
static bool inject(struct endpoint *endpoint, const void *message, size_t bytes)
{
    return fi_inject(provider.endpoint, message, bytes, endpoint->number) == 0;
}

static void lend(struct piece *piece)
{
    if (!went_well(piece->endpoint, register_region(piece->bulk, (size_t)piece->ticket.bytes, FI_REMOTE_READ,
                                                    &piece->bulk_region)))
        return;
    piece->ticket.address = mode_is(FI_MR_VIRT_ADDR) ? (uintptr_t)piece->bulk : 0;
    piece->ticket.key = fi_mr_key(piece->bulk_region);
}

static bool post(struct piece *piece)
{
    return went_well(piece->endpoint, register_region(piece->message, carrier.message_bytes, FI_SEND,
                                                      &piece->message_region)) &&
           started(piece,
                   fi_send(provider.endpoint, piece->message, piece->message_bytes,
                           descriptor_of(piece->message_region), piece->endpoint->number, piece),
                   "fi_send");
}

static bool fetch(struct piece *piece)
{
    const struct ticket *ticket = &piece->ticket;
    return went_well(piece->endpoint,
                     register_region(piece->bulk, (size_t)ticket->bytes, FI_READ, &piece->bulk_region)) &&
           started(piece,
                   fi_read(provider.endpoint, piece->bulk, (size_t)ticket->bytes,
                           descriptor_of(piece->bulk_region), piece->endpoint->number, ticket->address,
                           ticket->key, piece),
                   "fi_read");
}

// ---- Completions

static status post_inboxes(void)
{
    while (idle_inboxes) {
        ssize_t result = fi_recv(provider.endpoint, idle_inboxes->message, carrier.message_bytes,
                                 descriptor_of(inbox_region), FI_ADDR_UNSPEC, idle_inboxes);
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
    struct piece *piece = error.op_context;
    relay_fail(piece->endpoint, provider_error_text(error.err));
    relay_done(piece);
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
            relay_receive(inbox->message, entries[i].len);
            make_idle(inbox);
        } else {
            relay_done(entries[i].op_context);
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
    if (provider.endpoint && !mode_is(FI_MR_ENDPOINT)) {
        fi_close(&provider.endpoint->fid);
        provider.endpoint = NULL;
    }
    release_region(&inbox_region);
    provider_close(&provider);
}

static void describe_carrier(void)
{
    const struct fi_info *info = provider.info;
    size_t longest = info->ep_attr->max_msg_size;
    size_t message_bytes = longest < MESSAGE_BYTES ? longest : MESSAGE_BYTES;
    carrier = (struct carrier){
        .name = "libfabric",
        .kind = TRANSPORT_OFI,
        .inject_bytes =
            info->tx_attr->inject_size < message_bytes ? info->tx_attr->inject_size : message_bytes,
        .message_bytes = message_bytes,
        .copied_bytes = MESSAGES_PER_COPY * ((int64_t)message_bytes - HEAD_BYTES_MAX),
        .loan_bytes = longest < LOAN_BYTES_MAX ? (int64_t)longest : LOAN_BYTES_MAX,
        .needs_receipt = true,
        .connect = connect_endpoint,
        .cancel = cancel,
        .inject = inject,
        .lend = lend,
        .post = post,
        .fetch = fetch,
        .release_bulk = release_bulk,
        .progress = progress,
        .arm = provider.descriptor >= 0 ? arm : NULL,
        .descriptor = provider.descriptor,
        .forget = forget,
        .close = close_all,
    };
}

static status open_all(struct opening *opening)
{
    TRY(provider_open(&provider));
    describe_carrier();
    snprintf(opening->note, NOTE_BYTES, "%s", provider.info->fabric_attr->prov_name);
    inboxes = allocate(INBOXES * sizeof *inboxes);
    TRY(register_region(inboxes, INBOXES * sizeof *inboxes, FI_RECV, &inbox_region));
    for (int i = 0; i < INBOXES; i++)
        make_idle(&inboxes[i]);
    TRY(post_inboxes());
    opening->address_bytes = ADDRESS_BYTES_MAX;
    return provider_check(fi_getname(&provider.endpoint->fid, opening->address, &opening->address_bytes),
                          "fi_getname");
}

status ofi_open(struct opening *opening)
{
    status result = open_all(opening);
    if (result)
        close_all();
    else
        opening->carrier = &carrier;
    return result;
}

#else

status ofi_open(UNUSED struct opening *opening)
{
    return fail(MPI_ERR_OTHER, "this Dunlin was built without libfabric's headers");
}

#endif
