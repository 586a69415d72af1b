#include "transport/netmod/ucx/ucx.h"

#include "base/dependencies.h"

#if HAVE_UCX

#include "base/library.h"
#include "base/memory.h"
#include "base/text.h"
#include "transport/stream/frame.h"

#include <stdio.h>
#include <ucp/api/ucp.h>

#define UCP_FUNCTIONS(F)                                                                                     \
    F(ucs_status_string)                                                                                     \
    F(ucp_config_read)                                                                                       \
    F(ucp_config_modify)                                                                                     \
    F(ucp_config_release)                                                                                    \
    F(ucp_init_version)                                                                                      \
    F(ucp_context_query)                                                                                     \
    F(ucp_context_print_info)                                                                                \
    F(ucp_cleanup)                                                                                           \
    F(ucp_worker_create)                                                                                     \
    F(ucp_worker_query)                                                                                      \
    F(ucp_worker_release_address)                                                                            \
    F(ucp_worker_set_am_recv_handler)                                                                        \
    F(ucp_worker_get_efd)                                                                                    \
    F(ucp_worker_progress)                                                                                   \
    F(ucp_worker_arm)                                                                                        \
    F(ucp_worker_destroy)                                                                                    \
    F(ucp_ep_create)                                                                                         \
    F(ucp_ep_close_nbx)                                                                                      \
    F(ucp_am_send_nbx)                                                                                       \
    F(ucp_tag_send_nbx)                                                                                      \
    F(ucp_tag_recv_nbx)                                                                                      \
    F(ucp_mem_map)                                                                                           \
    F(ucp_mem_unmap)                                                                                         \
    F(ucp_rkey_pack)                                                                                         \
    F(ucp_rkey_buffer_release)                                                                               \
    F(ucp_ep_rkey_unpack)                                                                                    \
    F(ucp_rkey_destroy)                                                                                      \
    F(ucp_get_nbx)                                                                                           \
    F(ucp_put_nbx)                                                                                           \
    F(ucp_ep_flush_nbx)                                                                                      \
    F(ucp_request_cancel)                                                                                    \
    F(ucp_request_free)
LIBRARY_FUNCTIONS(ucx, UCP_FUNCTIONS);

#define VERSION_FUNCTIONS(F) F(ucp_get_version)
LIBRARY_FUNCTIONS(version, VERSION_FUNCTIONS);

enum { OLDEST_MINOR = 10, MESSAGE_ID = 1 };

// A message fits one of UCX's usual segments of 8 KB. Without an adapter, a second send costs more than a
// copy.
enum { MESSAGE_BYTES = 8128, MESSAGE_BYTES_WITHOUT_ADAPTER = 33 << 10 };

static ucp_context_h context;
static ucp_worker_h worker;

static status refusal(const char *what)
{
    const char *devices = getenv("UCX_NET_DEVICES"), *transports = getenv("UCX_TLS");
    return fail(MPI_ERR_OTHER, "%s (UCX_NET_DEVICES=%s UCX_TLS=%s)", what, devices ? devices : "all",
                transports ? transports : "all");
}

static status check(ucs_status_t result, const char *call)
{
    if (result == UCS_OK)
        return OK;
    SCOPED char *what = format_string("%s failed: %s", call, ucx.ucs_status_string(result));
    return refusal(what);
}

// ---- Endpoints

static void on_error(void *endpoint, UNUSED ucp_ep_h ep, ucs_status_t result)
{
    netmod_fail(endpoint, ucx.ucs_status_string(result));
}

// In its default mode UCX reports no errors. This one slows only its shared memory, which is not used.
static void connect_endpoint(struct netmod_peer *endpoint, const void *address)
{
    ucp_ep_params_t parameters = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_error, endpoint},
    };
    ucp_ep_h ep = NULL;
    ucs_status_t result = ucx.ucp_ep_create(worker, &parameters, &ep);
    if (result == UCS_OK)
        endpoint->pointer = ep;
    else
        on_error(endpoint, NULL, result);
}

static void disconnect(struct netmod_peer *endpoint)
{
    if (!endpoint->pointer)
        return;
    ucp_request_param_t parameters = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                      .flags = UCP_EP_CLOSE_FLAG_FORCE};
    void *request = ucx.ucp_ep_close_nbx(endpoint->pointer, &parameters);
    if (UCS_PTR_IS_PTR(request))
        ucx.ucp_request_free(request);
    endpoint->pointer = NULL;
}

// ---- Operations

static void on_done(void *request, ucs_status_t result, void *subject)
{
    struct network_operation *operation = subject;
    if (result != UCS_OK)
        on_error(operation->endpoint, NULL, result);
    netmod_done(operation);
    ucx.ucp_request_free(request);
}

static ucp_request_param_t reporting_to(struct network_operation *operation)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = on_done,
                                 .user_data = operation};
}

// Told the kind of memory, UCX need not find it out.
static ucp_request_param_t for_bulk_of(struct network_operation *operation)
{
    ucp_request_param_t parameters = reporting_to(operation);
    if (operation->bulk_is_on_device) {
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMORY_TYPE;
        parameters.memory_type = UCS_MEMORY_TYPE_CUDA;
    }
    return parameters;
}

// An operation that ends at once gives no request, and its callback does not run.
static void track(struct network_operation *operation, void *request)
{
    if (UCS_PTR_IS_ERR(request))
        on_error(operation->endpoint, NULL, UCS_PTR_STATUS(request));
    else if (request)
        operation->pending++;
}

// Any error shows again when the message is posted instead.
static bool inject(struct netmod_peer *endpoint, const void *message, size_t bytes)
{
    static const ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL,
        .flags = UCP_AM_SEND_FLAG_EAGER,
    };
    return ucx.ucp_am_send_nbx(endpoint->pointer, MESSAGE_ID, NULL, 0, message, bytes, &parameters) == NULL;
}

static ucp_tag_t tag_of(int sender, const struct network_operation *operation)
{
    return (uint64_t)sender << 32 | operation->sequence;
}

static bool post(struct network_operation *operation)
{
    ucp_ep_h ep = operation->endpoint->pointer;
    ucp_request_param_t bulk = for_bulk_of(operation), eager = reporting_to(operation);
    eager.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    eager.flags = UCP_AM_SEND_FLAG_EAGER;
    track(operation,
          ucx.ucp_am_send_nbx(ep, MESSAGE_ID, NULL, 0, operation->message, operation->message_bytes, &eager));
    if (operation->bulk)
        track(operation, ucx.ucp_tag_send_nbx(ep, operation->bulk, (size_t)operation->bulk_bytes,
                                              tag_of(job.rank, operation), &bulk));
    return true;
}

static void on_bulk(void *request, ucs_status_t result, UNUSED const ucp_tag_recv_info_t *info,
                    void *operation)
{
    on_done(request, result, operation);
}

static bool receive_bulk(struct network_operation *operation)
{
    ucp_tag_t tag = tag_of(process_rank(operation->endpoint->peer->process), operation);
    ucp_request_param_t parameters = for_bulk_of(operation);
    parameters.cb.recv = on_bulk;
    operation->context[0] = ucx.ucp_tag_recv_nbx(worker, operation->bulk, (size_t)operation->bulk_bytes, tag,
                                                 UINT64_MAX, &parameters);
    track(operation, operation->context[0]);
    return true;
}

// Only a tagged receive can be cancelled. The rest ends when its endpoint is closed.
static void cancel(struct network_operation *operation)
{
    if (operation->context[0])
        ucx.ucp_request_cancel(worker, operation->context[0]);
}

static ucs_status_t on_message(UNUSED void *subject, UNUSED const void *header, UNUSED size_t header_bytes,
                               void *data, size_t bytes, const ucp_am_recv_param_t *parameters)
{
    if (!(parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        netmod_receive(data, bytes);
    return UCS_OK;
}

// ---- Put and get

static status expose(void *start, int64_t bytes, UNUSED bool writable, void **region, struct memory_key *key)
{
    ucp_mem_map_params_t parameters = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = start,
        .length = (size_t)bytes,
    };
    ucp_mem_h memory = NULL;
    void *packed = NULL;
    size_t packed_bytes = 0;
    TRY(check(ucx.ucp_mem_map(context, &parameters, &memory), "ucp_mem_map"));
    *region = memory;
    TRY(check(ucx.ucp_rkey_pack(context, memory, &packed, &packed_bytes), "ucp_rkey_pack"));
    *key = (struct memory_key){.address = (uintptr_t)start, .data_bytes = packed_bytes};
    if (packed_bytes <= KEY_BYTES_MAX)
        memcpy(key->data, packed, packed_bytes);
    ucx.ucp_rkey_buffer_release(packed);
    return packed_bytes <= KEY_BYTES_MAX ? OK : refusal("UCX has too many devices for one key");
}

static void withdraw(void *region)
{
    ucx.ucp_mem_unmap(context, region);
}

static status open_key(struct netmod_peer *endpoint, const struct memory_key *key,
                       struct remote_address *place)
{
    ucp_rkey_h unpacked = NULL;
    TRY(check(ucx.ucp_ep_rkey_unpack(endpoint->pointer, key->data, &unpacked), "ucp_ep_rkey_unpack"));
    *place = (struct remote_address){.address = key->address, .pointer = unpacked};
    return OK;
}

static void close_key(const struct remote_address *place)
{
    ucx.ucp_rkey_destroy(place->pointer);
}

static bool get(struct network_operation *operation)
{
    ucp_request_param_t parameters = reporting_to(operation);
    track(operation,
          ucx.ucp_get_nbx(operation->endpoint->pointer, operation->bulk, (size_t)operation->bulk_bytes,
                          operation->place.address, operation->place.pointer, &parameters));
    return true;
}

// The end of a put only frees its source. That of a flush says that it has arrived.
static bool put(struct network_operation *operation)
{
    ucp_ep_h ep = operation->endpoint->pointer;
    ucp_request_param_t parameters = reporting_to(operation);
    track(operation, ucx.ucp_put_nbx(ep, operation->bulk, (size_t)operation->bulk_bytes,
                                     operation->place.address, operation->place.pointer, &parameters));
    track(operation, ucx.ucp_ep_flush_nbx(ep, &parameters));
    return true;
}

// ---- The worker

static bool progress(void)
{
    return ucx.ucp_worker_progress(worker) > 0;
}

static bool arm(void)
{
    return ucx.ucp_worker_arm(worker) == UCS_OK;
}

static void close_all(void)
{
    if (worker)
        ucx.ucp_worker_destroy(worker);
    if (context)
        ucx.ucp_cleanup(context);
    worker = NULL;
    context = NULL;
}

static struct netmod ucx_netmod = {
    .name = "UCX",
    .kind = TRANSPORT_UCX,
    .inject_bytes = MESSAGE_BYTES,
    .bulk_bytes = BULK_BYTES_MAX,
    .connect = connect_endpoint,
    .disconnect = disconnect,
    .inject = inject,
    .post = post,
    .receive_bulk = receive_bulk,
    .cancel = cancel,
    .expose = expose,
    .withdraw = withdraw,
    .open_key = open_key,
    .close_key = close_key,
    .get = get,
    .put = put,
    .progress = progress,
    .arm = arm,
    .close = close_all,
};

// ---- Opening

static status load(char *note)
{
    unsigned major = 0, minor = 0, release = 0;
    TRY(LIBRARY_LOAD(version, "libucp.so.0"));
    version.ucp_get_version(&major, &minor, &release);
    snprintf(note, NOTE_BYTES, "UCX %u.%u.%u", major, minor, release);
    if (major == 1 && minor < OLDEST_MINOR)
        return fail(MPI_ERR_OTHER, "%s is older than 1.%d", note, OLDEST_MINOR);
    return LIBRARY_LOAD(ucx, "libucp.so.0");
}

static status open_context(bool has_adapter)
{
    ucp_config_t *configuration = NULL;
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_PPN | UCP_PARAM_FIELD_TAG_SENDER_MASK,
        .features = UCP_FEATURE_AM | UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP,
        .estimated_num_eps = (size_t)job.size,
        .estimated_num_ppn = (size_t)job.local_size,
        .tag_sender_mask = ~(uint64_t)UINT32_MAX,
    };
    TRY(check(ucx.ucp_config_read(NULL, NULL, &configuration), "ucp_config_read"));
    // The receiver of a long payload is ready for it, so a rendezvous that saves no copy only adds a round
    // trip.
    if (!has_adapter && !getenv("UCX_RNDV_THRESH"))
        ucx.ucp_config_modify(configuration, "RNDV_THRESH", "inf");
    ucs_status_t result =
        ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, configuration, &context);
    ucx.ucp_config_release(configuration);
    return check(result, "ucp_init");
}

// UCX tells what it runs on only in print, in words such as "rc_mlx5/mlx5_0:1".
static status list_devices(bool insisted, char *note, bool *has_tcp)
{
    SCOPED char *text = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return MPI_ERR_NO_MEM;
    ucx.ucp_context_print_info(context, out);
    fclose(out);
    bool usable = false;
    struct strings words = text_split(text, " \n");
    for (int i = 0; i < words.count; i++) {
        bool is_hardware = text_is_among(words.items[i], "rc*/* dc*/* ud*/* srd*/* ugni*/*");
        bool is_tcp = text_after(words.items[i], "tcp/");
        *has_tcp |= is_tcp;
        if (!is_hardware && !(insisted && is_tcp))
            continue;
        size_t used = strlen(note);
        snprintf(note + used, NOTE_BYTES - used, " %s", words.items[i]);
        usable = true;
    }
    strings_free(&words);
    return usable ? OK : refusal(insisted ? "UCX finds no network device" : "UCX finds no active RDMA port");
}

// Every version grants this thread mode, though 1.10 then reports that it is single.
static status open_worker(void)
{
    ucp_worker_params_t parameters = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_am_handler_param_t handler = {
        .field_mask =
            UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
    };
    TRY(check(ucx.ucp_worker_create(context, &parameters, &worker), "ucp_worker_create"));
    TRY(check(ucx.ucp_worker_set_am_recv_handler(worker, &handler), "ucp_worker_set_am_recv_handler"));
    return check(ucx.ucp_worker_get_efd(worker, &ucx_netmod.descriptor), "ucp_worker_get_efd");
}

// The options of UCX's transports have one name in the environment, but several in ucp_config_modify,
// depending on the version. The user's own values win.
static status open_worker_with_defaults(bool has_tcp)
{
    // While it reports errors, UCX makes a system call for each TCP segment. Its keepalives would also end an
    // idle connection after 30 s of an outage.
    enum { PROBES = 100 };
    SCOPED char *interval = format_string("%ds", (int)settings.silence_timeout / PROBES + 2);
    const char *segment = getenv("UCX_TCP_TX_SEG_SIZE") || getenv("UCX_TCP_RX_SEG_SIZE") ? NULL : "260k";
    const char *defaults[][2] = {{"UCX_TCP_TX_SEG_SIZE", segment},
                                 {"UCX_TCP_RX_SEG_SIZE", segment},
                                 {"UCX_TCP_KEEPINTVL", interval},
                                 {"UCX_TCP_KEEPCNT", "100"}};
    for (size_t i = 0; i < LENGTH(defaults); i++) {
        if (!has_tcp || getenv(defaults[i][0]))
            defaults[i][1] = NULL;
        if (defaults[i][1])
            setenv(defaults[i][0], defaults[i][1], true);
    }
    status result = open_worker();
    for (size_t i = 0; i < LENGTH(defaults); i++)
        if (defaults[i][1])
            unsetenv(defaults[i][0]);
    return result;
}

static status find_address(struct opened_network *opening)
{
    ucp_worker_attr_t attributes = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
    };
    TRY(check(ucx.ucp_worker_query(worker, &attributes), "ucp_worker_query"));
    opening->address_bytes = attributes.address_length;
    memcpy(opening->address, attributes.address,
           (size_t)smaller((int64_t)opening->address_bytes, ADDRESS_BYTES_MAX));
    ucx.ucp_worker_release_address(worker, attributes.address);
    if (opening->address_bytes > ADDRESS_BYTES_MAX)
        return refusal("UCX has too many devices for its address to be published; name fewer");
    return OK;
}

static bool takes_cuda_memory(void)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    return ucx.ucp_context_query(context, &attributes) == UCS_OK &&
           attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
}

status ucx_open(bool insisted, bool has_adapter, struct opened_network *opening)
{
    opening->netmod = &ucx_netmod;
    TRY(load(opening->note));
    TRY(open_context(has_adapter));
    ucx_netmod.message_bytes = has_adapter ? MESSAGE_BYTES : MESSAGE_BYTES_WITHOUT_ADAPTER;
    ucx_netmod.copied_bytes = (int64_t)ucx_netmod.message_bytes - 2L * HEAD_BYTES_MAX;
    ucx_netmod.device_kind = takes_cuda_memory() ? &cuda_kind : NULL;
    bool has_tcp = false;
    TRY(list_devices(insisted, opening->note, &has_tcp));
    TRY(open_worker_with_defaults(has_tcp));
    return find_address(opening);
}

#else

status ucx_open(UNUSED bool insisted, UNUSED bool has_adapter, UNUSED struct opened_network *opening)
{
    return fail(MPI_ERR_OTHER, "this Dunlin was built without UCX");
}

#endif
