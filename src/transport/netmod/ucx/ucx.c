#include "transport/netmod/ucx/ucx.h"

#include "base/dependencies.h"

#if HAVE_UCX

#include "base/memory.h"
#include "device/device.h"
#include "transport/netmod/ucx/context.h"
#include "transport/netmod/verbs.h"
#include "transport/stream/stream.h"

#include <sys/mman.h>
#include <unistd.h>

// A message fits one of UCX's usual segments of 8,256 bytes, and holds 8 KB of payload. Without an adapter, a
// second send costs more than a copy.
enum { MESSAGE_BYTES = 8240, MESSAGE_BYTES_WITHOUT_ADAPTER = LONG_RECORD_DATA_BYTES_MAX };

static const ucp_tag_t GREETING_TAG = UINT64_MAX;

// A message is copied before it is offered for injection, so one that UCX would refuse is not offered.
enum { INLINE_BYTES_MAX = 256, BUFFERED_BYTES_MAX = (6 << 10) - 1 };

static struct netmod ucx_netmod;

// ---- Endpoints
//
// UCX 1.13 aborts if an endpoint is closed while the first datagram of its wire-up is unanswered. So such an
// endpoint is given none of the program's memory, and is left open for good.

// An endpoint that is closed once its last message has arrived.
struct retired_endpoint {
    struct list link;
    ucp_ep_h ep;
    void *flush;
};

static struct list retired = EMPTY_LIST(retired);
static bool has_left_endpoint_open;

// A retired endpoint fails when the peer closes its own.
static void on_error(void *subject, ucp_ep_h ep, ucs_status_t result)
{
    struct netmod_peer *to = subject;
    if (ep && ep != to->handle)
        return;
    to->is_wiring_up = false;
    netmod_fail(to, ucx.ucs_status_string(result));
}

static void on_wired_up(void *request, UNUSED ucs_status_t result, void *to)
{
    ((struct netmod_peer *)to)->is_wiring_up = false;
    ucx.ucp_request_free(request);
}

static void await_wire_up(struct netmod_peer *to)
{
    ucp_request_param_t parameters = {.op_attr_mask =
                                          UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                      .cb.send = on_wired_up,
                                      .user_data = to};
    void *request = ucx.ucp_ep_flush_nbx(to->handle, &parameters);
    to->is_wiring_up = UCS_PTR_IS_PTR(request);
}

// In its default mode UCX reports no errors, and an endpoint cannot be closed by force.
static void connect_endpoint(struct netmod_peer *to, const void *address)
{
    ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_error, to},
    };
    ucp_ep_h ep = NULL;
    ucs_status_t result = ucx.ucp_ep_create(ucx_context.worker, &parameters, &ep);
    to->handle = result == UCS_OK ? ep : NULL;
    to->is_flowing = false;
    to->is_greeting = ucx_netmod.greeted;
    if (result != UCS_OK)
        on_error(to, NULL, result);
    else if (ucx_context.uses_datagrams)
        await_wire_up(to);
}

static void forget(void *request)
{
    if (UCS_PTR_IS_PTR(request))
        ucx.ucp_request_free(request);
}

// UCX 1.12 and 1.13 abort if an endpoint fails or is closed while its reply to a wire-up request is queued,
// unless it has made a request of its own. An active message makes one, and a tagged message does not. So the
// ends first greet each other by tag, after which a reply can leave at once. Then each makes its request,
// before it can fill a queue.
static void request_wire_up(struct netmod_peer *to)
{
    to->is_greeting = false;
    ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    forget(ucx.ucp_am_send_nbx(to->handle, MESSAGE_ID, NULL, 0, "", 0, &parameters));
}

// Without force, UCX keeps an endpoint that a peer has connected to for as long as the worker lasts.
static void close_endpoint(ucp_ep_h ep)
{
    ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                      .flags = UCP_EP_CLOSE_FLAG_FORCE};
    forget(ucx.ucp_ep_close_nbx(ep, &parameters));
}

static void disconnect(struct netmod_peer *to)
{
    if (to->is_wiring_up && ucx_context.uses_datagrams) {
        has_left_endpoint_open = true;
    } else if (to->handle) {
        close_endpoint(to->handle);
        to->handle = NULL;
    }
}

static void retire(struct netmod_peer *to, bool spoke_last)
{
    void *flush = spoke_last ? ucx.ucp_ep_flush_nbx(to->handle, &(ucp_request_param_t){0}) : NULL;
    if (!UCS_PTR_IS_PTR(flush)) {
        disconnect(to);
        return;
    }
    struct retired_endpoint *endpoint = allocate(sizeof *endpoint);
    *endpoint = (struct retired_endpoint){.ep = to->handle, .flush = flush};
    list_append(&retired, &endpoint->link);
    to->handle = NULL;
}

static COLD void close_retired(bool even_unflushed)
{
    list_each_safely(link, &retired) {
        struct retired_endpoint *endpoint = container_of(link, struct retired_endpoint, link);
        if (!even_unflushed && ucx.ucp_request_check_status(endpoint->flush) == UCS_INPROGRESS)
            continue;
        forget(endpoint->flush);
        close_endpoint(endpoint->ep);
        list_remove(link);
        free(endpoint);
    }
}

// ---- Operations

static COLD void on_failed(struct network_operation *operation, ucs_status_t result)
{
    operation->to->is_wiring_up = false;
    operation_fail(operation, ucx.ucs_status_string(result));
}

static void on_done(void *request, ucs_status_t result, void *subject)
{
    struct network_operation *operation = subject;
    if (result != UCS_OK)
        on_failed(operation, result);
    netmod_done(operation);
    ucx.ucp_request_free(request);
}

// Told the kind of memory, UCX need not find it out.
static ucp_request_param_t parameters_for(struct network_operation *operation)
{
    bool is_on_device = operation->memory.device_context;
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                                 UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .cb.send = on_done,
                                 .user_data = operation,
                                 .memory_type = is_on_device ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST};
}

// An operation that ends at once gives no request, and its callback does not run.
static bool track(struct network_operation *operation, void *request)
{
    if (UCS_PTR_IS_ERR(request))
        on_failed(operation, UCS_PTR_STATUS(request));
    else if (request)
        operation->pending++;
    return true;
}

static void on_copy_sent(void *request, UNUSED ucs_status_t result, void *copy)
{
    free(copy);
    ucx.ucp_request_free(request);
}

static bool send_copy(struct netmod_peer *to, const void *message, size_t bytes)
{
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .flags = UCP_AM_SEND_FLAG_EAGER,
        .cb.send = on_copy_sent,
        .user_data = duplicate(message, bytes),
    };
    void *request =
        to->is_greeting
            ? ucx.ucp_tag_send_nbx(to->handle, parameters.user_data, bytes, GREETING_TAG, &parameters)
            : ucx.ucp_am_send_nbx(to->handle, MESSAGE_ID, NULL, 0, parameters.user_data, bytes, &parameters);
    if (!UCS_PTR_IS_PTR(request))
        free(parameters.user_data);
    return !UCS_PTR_IS_ERR(request);
}

// UCX refuses a buffered send that must end at once. So such a send is left to UCX if the one before it did
// end at once. At worst it then waits, as the end of that one may, for room in the socket.
//
// Any error shows again when a message is sent instead. But an acknowledgement has no other way to go.
static bool inject(struct netmod_peer *to, const void *message, size_t bytes)
{
    bool is_ack = bytes == RECORD_HEADROOM, may_wait = to->is_flowing && !is_ack;
    ucp_request_param_t parameters;
    parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                              (may_wait ? 0 : UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL);
    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    parameters.memory_type = UCS_MEMORY_TYPE_HOST;
    void *request = unlikely(to->is_greeting)
                        ? UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE)
                        : ucx.ucp_am_send_nbx(to->handle, MESSAGE_ID, NULL, 0, message, bytes, &parameters);
    if (likely(!request))
        return true;
    if (is_ack)
        return !to->is_wiring_up && send_copy(to, message, bytes);
    to->is_flowing = false;
    forget(request);
    return UCS_PTR_IS_PTR(request);
}

static bool send_message(struct network_operation *operation)
{
    ucp_request_param_t parameters = parameters_for(operation);
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    void *request = ucx.ucp_am_send_nbx(operation->to->handle, MESSAGE_ID, NULL, 0, operation->memory.start,
                                        (size_t)operation->memory.bytes, &parameters);
    operation->to->is_flowing = ucx_context.buffers_sends && !request;
    return track(operation, request);
}

static bool send_tagged(struct network_operation *operation)
{
    if (operation->to->is_wiring_up)
        return false;
    ucp_request_param_t parameters = parameters_for(operation);
    return track(operation,
                 ucx.ucp_tag_send_nbx(operation->to->handle, operation->memory.start,
                                      (size_t)operation->memory.bytes, operation->tag, &parameters));
}

static void on_tagged(void *request, ucs_status_t result, UNUSED const ucp_tag_recv_info_t *info,
                      void *operation)
{
    on_done(request, result, operation);
}

static bool receive_tagged(struct network_operation *operation)
{
    if (operation->to->is_wiring_up)
        return false;
    ucp_request_param_t parameters = parameters_for(operation);
    parameters.cb.recv = on_tagged;
    operation->context[0] =
        ucx.ucp_tag_recv_nbx(ucx_context.worker, operation->memory.start, (size_t)operation->memory.bytes,
                             operation->tag, UINT64_MAX, &parameters);
    return track(operation, operation->context[0]);
}

// Only a tagged receive can be cancelled. The rest ends when its endpoint is closed.
static void cancel(struct network_operation *operation)
{
    if (operation->context[0])
        ucx.ucp_request_cancel(ucx_context.worker, operation->context[0]);
}

static ucs_status_t on_message(UNUSED void *subject, UNUSED const void *header, UNUSED size_t header_bytes,
                               void *data, size_t bytes, const ucp_am_recv_param_t *parameters)
{
    if (!(parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        netmod_receive(data, bytes);
    return UCS_OK;
}

static struct {
    char message[RECORD_HEADROOM];
    bool is_awaited;
    void *request;
} greeting;

static void on_greeting(void *request, ucs_status_t result, const ucp_tag_recv_info_t *info,
                        UNUSED void *subject)
{
    greeting.is_awaited = false;
    if (result == UCS_OK)
        netmod_receive(greeting.message, info->length);
    ucx.ucp_request_free(request);
}

// Every version takes greetings, since the hosts' versions may differ.
static COLD void await_greetings(void)
{
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FLAG_NO_IMM_CMPL, .cb.recv = on_greeting};
    while (!greeting.is_awaited) {
        greeting.is_awaited = true;
        greeting.request = ucx.ucp_tag_recv_nbx(ucx_context.worker, greeting.message, sizeof greeting.message,
                                                GREETING_TAG, UINT64_MAX, &parameters);
    }
}

// ---- Put and get

// UCX hides registered pages from forked children. A window may hold the program's static data, as
// OpenSHMEM's does, and a child cannot run without that.
static void keep_in_children(const struct netmod_memory *memory)
{
    size_t before = (uintptr_t)memory->start % (size_t)getpagesize();
    if (ucx_netmod.has_adapter && verbs_forks_safely())
        madvise(memory->start - before, before + (size_t)memory->bytes, MADV_DOFORK);
}

static ucs_log_func_rc_t drop_errors(UNUSED const char *file, UNUSED unsigned line,
                                     UNUSED const char *function, ucs_log_level_t level,
                                     UNUSED const ucs_log_component_config_t *component,
                                     UNUSED const char *format, UNUSED va_list arguments)
{
    return level == UCS_LOG_LEVEL_ERROR ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
}

// Memory that cannot be registered is copied instead, so UCX must not print errors for it.
static status map_quietly(const ucp_mem_map_params_t *parameters, ucp_mem_h *mapped)
{
    ucx.ucs_log_push_handler(drop_errors);
    ucs_status_t result = ucx.ucp_mem_map(ucx_context.handle, parameters, mapped);
    ucx.ucs_log_pop_handler();
    return context_check(result, "ucp_mem_map, which ulimit -l may limit,");
}

// UCX would register local memory by itself, and then find this registration in its cache. But its old
// protocols abort if that fails, as it does on read-only memory or past ulimit -l. In a program that uses
// CUDA, a mapping also pins the memory for the GPU each time, so only the likeliest case is worth one.
static bool is_worth_mapping(const struct netmod_memory *memory, enum memory_use use)
{
    if (ucx_netmod.device_kind && device_kind)
        return use == USE_AS_SOURCE && !memory->device_context && memory->bytes > COPIED_BYTES_MAX;
    return memory->bytes >= REGISTERED_BYTES_MIN;
}

static status register_memory(struct netmod_memory *memory, enum memory_use use, struct memory_key *key)
{
    bool is_local = use < USE_FOR_GETS;
    if (is_local && !(ucx_netmod.has_adapter && is_worth_mapping(memory, use)))
        return OK;
    ucp_mem_map_params_t parameters = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      (use == USE_FOR_GETS ? UCP_MEM_MAP_PARAM_FIELD_PROT : 0),
        .address = memory->start,
        .length = (size_t)memory->bytes,
        .prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ,
    };
    ucp_mem_h mapped = NULL;
    void *packed = NULL;
    size_t packed_bytes = 0;
    TRY(map_quietly(&parameters, &mapped));
    memory->registration = mapped;
    if (is_local)
        return OK;
    if (use == USE_FOR_PUTS_AND_GETS)
        keep_in_children(memory);
    TRY(context_check(ucx.ucp_rkey_pack(ucx_context.handle, mapped, &packed, &packed_bytes),
                      "ucp_rkey_pack"));
    key->address = (uintptr_t)memory->start;
    key->data_bytes = packed_bytes;
    if (packed_bytes <= KEY_BYTES_MAX)
        memcpy(key->data, packed, packed_bytes);
    ucx.ucp_rkey_buffer_release(packed);
    return packed_bytes <= KEY_BYTES_MAX ? OK : context_refusal("UCX has too many devices for one key");
}

static void deregister(void *registration)
{
    ucx.ucp_mem_unmap(ucx_context.handle, registration);
}

static status open_key(struct netmod_peer *to, const struct memory_key *key, struct remote_address *remote)
{
    ucp_rkey_h unpacked = NULL;
    TRY(context_check(ucx.ucp_ep_rkey_unpack(to->handle, key->data, &unpacked), "ucp_ep_rkey_unpack"));
    *remote = (struct remote_address){key->address, unpacked};
    return OK;
}

static void close_key(const struct remote_address *remote)
{
    ucx.ucp_rkey_destroy(remote->key);
}

static bool get(struct network_operation *operation)
{
    if (operation->to->is_wiring_up)
        return false;
    ucp_request_param_t parameters = parameters_for(operation);
    return track(operation, ucx.ucp_get_nbx(operation->to->handle, operation->memory.start,
                                            (size_t)operation->memory.bytes, operation->remote.address,
                                            operation->remote.key, &parameters));
}

// The end of a put only frees its source. That of a flush says that it has arrived.
static bool put(struct network_operation *operation)
{
    if (operation->to->is_wiring_up)
        return false;
    ucp_ep_h ep = operation->to->handle;
    ucp_request_param_t parameters = parameters_for(operation);
    track(operation, ucx.ucp_put_nbx(ep, operation->memory.start, (size_t)operation->memory.bytes,
                                     operation->remote.address, operation->remote.key, &parameters));
    return track(operation, ucx.ucp_ep_flush_nbx(ep, &parameters));
}

// ---- The worker

static bool progress(void)
{
    bool any = ucx.ucp_worker_progress(ucx_context.worker) > 0;
    if (unlikely(!greeting.is_awaited))
        await_greetings();
    if (unlikely(!list_is_empty(&retired)))
        close_retired(false);
    return any;
}

static bool arm(void)
{
    return ucx.ucp_worker_arm(ucx_context.worker) == UCS_OK;
}

static void close_all(void)
{
    close_retired(true);
    if (greeting.is_awaited && UCS_PTR_IS_PTR(greeting.request))
        ucx.ucp_request_cancel(ucx_context.worker, greeting.request);
    if (has_left_endpoint_open) {
        ucx.ucs_global_opts_set_value("LOG_LEVEL", "error"); // or it lists what is left, as the process exits
        return;
    }
    context_close();
}

static struct netmod ucx_netmod = {
    .name = "UCX",
    .kind = TRANSPORT_UCX,
    .transfer_bytes = TRANSFER_BYTES_MAX,
    .connect = connect_endpoint,
    .disconnect = disconnect,
    .retire = retire,
    .inject = inject,
    .send = send_message,
    .send_tagged = send_tagged,
    .receive_tagged = receive_tagged,
    .cancel = cancel,
    .register_memory = register_memory,
    .deregister = deregister,
    .open_key = open_key,
    .close_key = close_key,
    .progress = progress,
    .arm = arm,
    .close = close_all,
};

status ucx_open(bool insisted, bool host_has_adapter, struct opened_network *opened)
{
    opened->netmod = &ucx_netmod;
    TRY(context_open(insisted, host_has_adapter, on_message, opened));
    memcpy(ucx_netmod.devices, ucx_context.devices, sizeof ucx_netmod.devices);
    ucx_netmod.has_adapter = ucx_context.has_adapter;
    ucx_netmod.descriptor = ucx_context.descriptor;
    // Over TCP, UCX imitates put and get with messages, and aborts if a reset keeps it from replying to one.
    ucx_netmod.get = ucx_netmod.has_adapter ? get : NULL;
    ucx_netmod.put = ucx_netmod.has_adapter ? put : NULL;
    // An old UCX stripes only its tagged transfers.
    ucx_netmod.gets_messages =
        ucx_netmod.has_adapter && (ucx_context.stripes_gets || !strchr(ucx_netmod.devices, ' '));
    ucx_netmod.message_bytes = ucx_netmod.has_adapter ? MESSAGE_BYTES : MESSAGE_BYTES_WITHOUT_ADAPTER;
    ucx_netmod.inject_bytes = ucx_context.buffers_sends ? BUFFERED_BYTES_MAX : INLINE_BYTES_MAX;
    ucx_netmod.device_kind = ucx_context.takes_cuda_memory ? &cuda_kind : NULL;
    // An adapter takes far longer to report a death than the launcher takes to end the job.
    if (ucx_context.has_unsafe_replies && (!ucx_netmod.has_adapter || settings.fault_tolerance))
        ucx_netmod.greeted = request_wire_up;
    return OK;
}

#else

status ucx_open(UNUSED bool insisted, UNUSED bool host_has_adapter, UNUSED struct opened_network *opened)
{
    return fail(MPI_ERR_OTHER, "this Dunlin was built without UCX");
}

#endif
