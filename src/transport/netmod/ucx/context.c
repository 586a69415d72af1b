#include "base/dependencies.h"

#if HAVE_UCX

#include "transport/netmod/ucx/context.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdio.h>
#include <strings.h>
#include <sys/mman.h>

#define VERSION_FUNCTIONS(F) F(ucp_get_version)
LIBRARY_FUNCTIONS(version, VERSION_FUNCTIONS);

enum {
    OLDEST_MINOR = 10,
    FIRST_MINOR_WITH_SAFE_REPLY = 14,
    // The new protocols stripe a get. But at first they abort when one fails, and the old ones are used.
    FIRST_MINOR_WITH_NEW_PROTOCOLS = 16,
    FIRST_MINOR_WITH_SAFE_NEW_PROTOCOLS = 19,
};

static const char *const ucx_names[] = {UCP_FUNCTIONS(LIBRARY_NAME) NULL};
struct ucp_functions ucx;
struct ucx_context ucx_context;

status context_refusal(const char *what)
{
    const char *devices = getenv("UCX_NET_DEVICES"), *transports = getenv("UCX_TLS");
    return fail(MPI_ERR_OTHER, "%s (UCX_NET_DEVICES=%s UCX_TLS=%s)", what, devices ? devices : "all",
                transports ? transports : "all");
}

status context_check(ucs_status_t result, const char *call)
{
    if (result == UCS_OK)
        return OK;
    SCOPED char *what = format_string("%s failed: %s", call, ucx.ucs_status_string(result));
    return context_refusal(what);
}

static status load_version(UNUSED void *subject)
{
    return LIBRARY_LOAD(version, "libucp.so.0");
}

// Under UCX_MEM_MMAP_HOOK_MODE=reloc, UCX would put its own malloc into the running program. In 1.13 that
// waits for its own lock, and it lacks aligned_alloc. Without it, UCX only does without its cache of
// registrations.
static status load(char *note)
{
    unsigned major = 0, minor = 0, release = 0;
    const char *hooks = getenv("UCX_MEM_MMAP_HOOK_MODE");
    struct variable_default own_malloc = {"UCX_MEM_MALLOC_RELOC",
                                          hooks && !strcasecmp(hooks, "reloc") ? "n" : NULL};
    TRY(netmod_open_with_defaults(&own_malloc, 1, load_version, NULL));
    version.ucp_get_version(&major, &minor, &release);
    snprintf(note, NOTE_BYTES, "UCX %u.%u.%u", major, minor, release);
    ucx_context.stripes_gets = major > 1 || minor >= FIRST_MINOR_WITH_SAFE_NEW_PROTOCOLS;
    ucx_context.has_unsafe_gets = !ucx_context.stripes_gets && minor >= FIRST_MINOR_WITH_NEW_PROTOCOLS;
    ucx_context.has_unsafe_replies = major == 1 && minor < FIRST_MINOR_WITH_SAFE_REPLY;
    if (major == 1 && minor < OLDEST_MINOR)
        return fail(MPI_ERR_OTHER, "%s is older than 1.%d", note, OLDEST_MINOR);
    return LIBRARY_LOAD(ucx, "libucp.so.0");
}

// Gives a variable a default. False if the user has set it.
static bool configure(ucp_config_t *configuration, const char *variable, const char *value)
{
    return !getenv(variable) &&
           ucx.ucp_config_modify(configuration, variable + strlen("UCX_"), value) == UCS_OK;
}

// Any of these may turn off UCX's cache of registrations.
static bool may_lack_cache(void)
{
    return getenv("UCX_MEM_EVENTS") || getenv("UCX_MEM_MMAP_HOOK_MODE") || getenv("UCX_RCACHE_ENABLE") ||
           getenv("UCX_IB_REG_METHODS");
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
    TRY(context_check(ucx.ucp_config_read(NULL, NULL, &configuration), "ucp_config_read"));
    if (!has_adapter) {
        // The receiver of a long payload is ready for it, so a rendezvous that saves no copy only adds a
        // round trip.
        configure(configuration, "UCX_RNDV_THRESH", "inf");
        // UCX's other ways to send a short message take sendmsg, which costs more than a copy and send.
        ucx_context.buffers_sends = configure(configuration, "UCX_BCOPY_THRESH", "0");
        configure(configuration, "UCX_ZCOPY_THRESH", "6k");
    } else if (!may_lack_cache()) {
        // A message already lies in a registered record, so UCX need not copy it again.
        SCOPED char *threshold = format_string("%d", REGISTERED_BYTES_MIN);
        configure(configuration, "UCX_ZCOPY_THRESH", threshold);
    }
    if (has_adapter && ucx_context.has_unsafe_gets)
        configure(configuration, "UCX_PROTO_ENABLE", "n");
    // Long messages go by get, and should use as many rails as UCX's own rendezvous does.
    const char *rails = getenv("UCX_MAX_RNDV_RAILS");
    if (ucx_context.stripes_gets)
        configure(configuration, "UCX_MAX_RMA_RAILS", rails ? rails : "2");
    ucs_status_t result =
        ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, configuration, &ucx_context.handle);
    ucx.ucp_config_release(configuration);
    return context_check(result, "ucp_init");
}

static void append_word(char *text, size_t room, const char *word)
{
    size_t used = strlen(text);
    snprintf(text + used, room - used, "%s%s", used ? " " : "", word);
}

// UCX registers about 70 MB of buffers at its first connection. If it cannot, it prints errors without end.
// The kernel applies the same limit, and the same exemption, to a locked mapping, which takes no memory here.
static status check_lockable_memory(void)
{
    enum { NEEDED_MB = 80 };
    void *trial = mmap(NULL, NEEDED_MB << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    if (trial == MAP_FAILED)
        return fail(MPI_ERR_OTHER,
                    "ulimit -l allows less than the %d MB that UCX must lock; make it unlimited", NEEDED_MB);
    munmap(trial, NEEDED_MB << 20);
    return OK;
}

// UCX tells what it runs on only in print, in words such as "rc_mlx5/mlx5_0:1".
static status list_devices(bool insisted, char *note)
{
    SCOPED char *text = NULL;
    size_t bytes = 0;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return MPI_ERR_NO_MEM;
    ucx.ucp_context_print_info(ucx_context.handle, out);
    fclose(out);
    SCOPED_STRINGS words = text_split(text, " \n");
    const char *hardware = "rc*/* dc*/* ud*/* srd*/* ugni*/*";
    for (int i = 0; i < words.count; i++)
        ucx_context.has_adapter |= text_is_among(words.items[i], hardware);
    for (int i = 0; i < words.count; i++) {
        ucx_context.uses_tcp |= text_is_among(words.items[i], "tcp/*");
        ucx_context.uses_connections |= text_is_among(words.items[i], "rc*/* dc*/*");
        ucx_context.uses_datagrams |= text_is_among(words.items[i], "ud*/*");
        if (!text_is_among(words.items[i], ucx_context.has_adapter ? hardware : "tcp/*"))
            continue;
        const char *device = strchr(words.items[i], '/') + 1;
        append_word(note, NOTE_BYTES, words.items[i]);
        if (!text_is_among(device, ucx_context.devices))
            append_word(ucx_context.devices, sizeof ucx_context.devices, device);
    }
    if (ucx_context.has_adapter || (insisted && ucx_context.uses_tcp))
        return OK;
    return context_refusal(insisted ? "UCX finds no network device" : "UCX finds no active RDMA port");
}

// Every version grants this thread mode, though 1.10 then reports that it is single.
static status open_worker(UNUSED void *subject)
{
    ucp_worker_params_t parameters = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    TRY(context_check(ucx.ucp_worker_create(ucx_context.handle, &parameters, &ucx_context.worker),
                      "ucp_worker_create"));
    return context_check(ucx.ucp_worker_get_efd(ucx_context.worker, &ucx_context.descriptor),
                         "ucp_worker_get_efd");
}

// The options of UCX's transports have one name in the environment, but several in ucp_config_modify,
// depending on the version. UCX warns of those that no transport reads.
static status open_worker_with_defaults(void)
{
    enum { PROBES = 100 };
    SCOPED char *interval = format_string("%ds", (int)settings.silence_timeout / PROBES + 2);
    bool sets_segments =
        ucx_context.uses_tcp && !getenv("UCX_TCP_TX_SEG_SIZE") && !getenv("UCX_TCP_RX_SEG_SIZE");
    struct variable_default defaults[] = {
        // While it reports errors, UCX makes a system call for each TCP segment.
        {"UCX_TCP_TX_SEG_SIZE", sets_segments ? "260k" : NULL},
        {"UCX_TCP_RX_SEG_SIZE", sets_segments ? "260k" : NULL},
        // Its keepalives would end an idle connection after 30 s of an outage.
        {"UCX_TCP_KEEPINTVL", ucx_context.uses_tcp ? interval : NULL},
        {"UCX_TCP_KEEPCNT", ucx_context.uses_tcp ? "100" : NULL},
        // Else a rail that drops packets holds the rank inside connect() for minutes.
        {"UCX_TCP_CONN_NB", ucx_context.uses_tcp ? "y" : NULL},
        // UCX 1.13 aborts when the wire-up times out, even in a rank that computes. failover.c ends the wait.
        {"UCX_UD_TIMEOUT", ucx_context.uses_datagrams ? "1000000s" : NULL},
    };
    return netmod_open_with_defaults(defaults, LENGTH(defaults), open_worker, NULL);
}

static status find_address(struct opened_network *opened)
{
    ucp_worker_attr_t attributes = {
        .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
        .address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
    };
    TRY(context_check(ucx.ucp_worker_query(ucx_context.worker, &attributes), "ucp_worker_query"));
    opened->address_bytes = attributes.address_length;
    memcpy(opened->address, attributes.address,
           (size_t)smaller((int64_t)opened->address_bytes, ADDRESS_BYTES_MAX));
    ucx.ucp_worker_release_address(ucx_context.worker, attributes.address);
    if (opened->address_bytes > ADDRESS_BYTES_MAX)
        return context_refusal("UCX has too many devices for its address to be published; name fewer");
    return OK;
}

static bool takes_cuda_memory(void)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    return ucx.ucp_context_query(ucx_context.handle, &attributes) == UCS_OK &&
           attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
}

status context_open(bool insisted, bool host_has_adapter, ucp_am_recv_callback_t on_message,
                    struct opened_network *opened)
{
    ucp_am_handler_param_t handler = {
        .field_mask =
            UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
    };
    TRY(load(opened->note));
    TRY(open_context(host_has_adapter));
    TRY(list_devices(insisted, opened->note));
    if (ucx_context.uses_connections)
        TRY(check_lockable_memory());
    ucx_context.takes_cuda_memory = takes_cuda_memory();
    TRY(open_worker_with_defaults());
    TRY(context_check(ucx.ucp_worker_set_am_recv_handler(ucx_context.worker, &handler),
                      "ucp_worker_set_am_recv_handler"));
    return find_address(opened);
}

void context_close(void)
{
    if (ucx_context.worker)
        ucx.ucp_worker_destroy(ucx_context.worker);
    if (ucx_context.handle)
        ucx.ucp_cleanup(ucx_context.handle);
    ucx_context.worker = NULL;
    ucx_context.handle = NULL;
}

#endif
