#include "transport/fabric.h"

#include "base/memory.h"
#include "base/signals.h"
#include "boot/addresses.h"
#include "boot/late.h"
#include "engine/job_barrier.h"
#include "transport/adapters.h"
#include "transport/netmod/ofi/ofi.h"
#include "transport/netmod/ucx/ucx.h"
#include "transport/rdma_packets.h"
#include "transport/self.h"
#include "transport/shm/shm.h"
#include "transport/tcp/directory.h"
#include "transport/tcp/tcp.h"

// A rank publishes this, and then each network's note and address.
struct address_head {
    uint8_t adapters, opened;
    uint16_t note_bytes[NETWORKS], address_bytes[NETWORKS];
};

static struct {
    struct network_policy policy;
    enum network network;
    int worker_limit;
    bool has_addresses;
    struct opened_network *undecided; // one for each network, from publishing until the choice
} fabric;

// ---- Opening what this host has

static status open_tcp(struct opened_network *opening)
{
    struct tcp_address listener;
    TRY(directory_open(&listener));
    opening->address_bytes =
        offsetof(struct tcp_address, addresses) + listener.count * sizeof *listener.addresses;
    memcpy(opening->address, &listener, opening->address_bytes);
    char address[ADDRESS_TEXT_BYTES];
    snprintf(opening->note, NOTE_BYTES, "%s%s", address_format(listener.addresses, address),
             listener.count > 1 ? " and others" : "");
    return OK;
}

static status open_library(enum network which, const struct adapter_list *adapters,
                           struct opened_network *opening)
{
    struct signal_handlers handlers;
    signals_save(&handlers);
    status result = which == NETWORK_UCX
                        ? ucx_open(choice_insists_on(&fabric.policy, which), adapters->count > 0, opening)
                        : ofi_open(opening);
    if (result && opening->netmod) {
        opening->netmod->close();
        opening->netmod = NULL;
    }
    signals_restore(&handlers);
    return result;
}

static void find_adapters(struct adapter_list *adapters)
{
    status result = fabric.policy.allowed == bit(NETWORK_TCP) ? OK : adapters_find(adapters);
    if (result) {
        SCOPED char *message = format_string("cannot look for a fast adapter, and may fall back to TCP: %s",
                                             status_message(result));
        boot_warn_once(WARNING_NETWORK, message);
    }
}

// Whether a library works here shows only once it is open, so a rank opens all that it might use and
// publishes the outcome. One exchange then settles both the choice and the addresses.
static status publish(struct opened_network *openings)
{
    char data[sizeof(struct address_head) + NETWORKS * sizeof *openings];
    struct adapter_list adapters = {0};
    find_adapters(&adapters);
    struct address_head head = {.adapters = (uint8_t)adapters.kinds};
    size_t bytes = sizeof head;
    for (enum network each = 0; each < NETWORKS; each++) {
        struct opened_network *opening = &openings[each];
        if (choice_worth_opening(&fabric.policy, head.adapters) & bit(each)) {
            status result = each == NETWORK_TCP ? open_tcp(opening) : open_library(each, &adapters, opening);
            if (result)
                snprintf(opening->note, NOTE_BYTES, "%s", status_message(result));
            head.opened |= result ? 0 : bit(each);
            head.address_bytes[each] = result ? 0 : (uint16_t)opening->address_bytes;
        }
        head.note_bytes[each] = (uint16_t)(strlen(opening->note) + 1);
        memcpy(data + bytes, opening->note, head.note_bytes[each]);
        bytes += head.note_bytes[each];
        memcpy(data + bytes, opening->address, head.address_bytes[each]);
        bytes += head.address_bytes[each];
    }
    memcpy(data, &head, sizeof head);
    if (bytes > PUBLISHED_BYTES_MAX)
        return fail(MPI_ERR_OTHER, "this host has too many network devices; name some in UCX_NET_DEVICES");
    // Of the notes, the choice compares only libfabric's provider.
    uint64_t kind = hash_mix(head.adapters, head.opened);
    boot_publish_address(
        data, bytes,
        (uint32_t)hash_text(kind, head.opened & bit(NETWORK_OFI) ? openings[NETWORK_OFI].note : ""));
    return OK;
}

// ---- Choosing

struct published {
    struct network_support support;
    const char *addresses[NETWORKS];
    size_t address_bytes[NETWORKS];
};

static struct published published_by(int rank)
{
    static const char nothing[sizeof(struct address_head) + 1];
    struct address_head head;
    const char *data = boot_address_of(rank);
    data = data ? data : nothing;
    memcpy(&head, data, sizeof head);
    data += sizeof head;
    struct published published = {
        .support = {boot_host_name(job.host_of[rank]), head.adapters, head.opened, {NULL}}};
    for (enum network each = 0; each < NETWORKS; each++) {
        published.support.notes[each] = data;
        published.addresses[each] = data + head.note_bytes[each];
        published.address_bytes[each] = head.address_bytes[each];
        data += head.note_bytes[each] + head.address_bytes[each];
    }
    return published;
}

static bool explains(void)
{
    return settings.explain && job.rank == 0;
}

// One rank of each kind stands for all.
static status choose(void)
{
    const int32_t *samples = NULL;
    int count = boot_await_addresses(&samples);
    fabric.has_addresses = count > 0;
    if (!fabric.has_addresses)
        return fail(MPI_ERR_OTHER, "the job ended before all ranks had published their addresses");
    SCOPED struct network_support *supports = allocate_zeroed((size_t)count, sizeof *supports);
    for (int i = 0; i < count; i++)
        supports[i] = published_by(samples[i]).support;
    struct network_choice choice;
    TRY(choice_make(&fabric.policy, supports, count, explains() ? stderr : NULL, &choice));
    if (choice.warning[0] && job.rank == 0)
        boot_warn(choice.warning);
    fabric.network = choice.network;
    return OK;
}

// One write keeps the hosts' lists apart.
static void explain_adapters(const struct netmod *chosen)
{
    struct adapter_list adapters;
    SCOPED char *text = NULL;
    size_t bytes = 0;
    if (adapters_find(&adapters) != OK || (adapters.count == 0 && job.rank > 0))
        return;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return;
    adapters_explain(&adapters, fabric.network, chosen ? chosen->devices : "", out);
    fclose(out);
    fputs(text, stderr);
}

static status start_network(void)
{
    static status result;
    if (!fabric.undecided)
        return result;
    SCOPED struct opened_network *openings = fabric.undecided;
    fabric.undecided = NULL;
    result = choose();
    if (result == OK && settings.explain && job.local_rank == 0)
        explain_adapters(openings[fabric.network].netmod);
    for (enum network each = 0; each < NETWORKS; each++) {
        const struct netmod *opened = openings[each].netmod;
        if (opened && each == fabric.network)
            netmod_start(opened);
        else if (opened)
            opened->close();
    }
    return result;
}

status fabric_prepare(int worker_limit, const struct receiver *receiver)
{
    fabric.worker_limit = worker_limit;
    main_worker->endpoint = &main_endpoint;
    main_endpoint.receiver = *receiver;
    main_endpoint.receiver.handlers[PACKET_RDMA] = rdma_packets_take;
    return choice_read_policy(&settings, &fabric.policy);
}

status fabric_open(void)
{
    TRY(shm_start(fabric.worker_limit));
    if (explains())
        fprintf(stderr, "within a host: %s\n",
                fabric.policy.shared_memory ? "shared memory" : "the network below");
    if (job.host_count > 1 || (job.size > 1 && !fabric.policy.shared_memory))
        return publish(fabric.undecided = allocate_zeroed(NETWORKS, sizeof *fabric.undecided));
    if (explains())
        fputs("between hosts: nothing, since the job has one host\n", stderr);
    return OK;
}

status fabric_await_network(void)
{
    job_await_late_start();
    if (fabric.undecided)
        job_barrier_wait_at_start("until every rank has started MPI, and published its network addresses");
    return start_network();
}

// ---- Workers

int fabric_worker_limit(process_id process)
{
    return !boot_is_provisional() && fabric_shares_memory(process) ? shm_worker_limit(process_rank(process))
                                                                   : 1;
}

struct endpoint *fabric_open_endpoint(struct worker *worker)
{
    struct endpoint *endpoint = allocate_apart(sizeof *endpoint);
    endpoint->worker = worker;
    endpoint->receiver = main_endpoint.receiver;
    if (shm_open_endpoint(endpoint))
        return endpoint;
    free(endpoint);
    return NULL;
}

// ---- Peers

bool fabric_shares_memory(process_id process)
{
    int rank = process_rank(process);
    return process_job(process) == job.id &&
           (rank == job.rank || (fabric.policy.shared_memory && job.host_of[rank] == job.host));
}

void fabric_attach(struct peer *peer)
{
    bool is_ours = process_job(peer->process) == job.id;
    // A rank may connect just before this one hears that all have published, so this wait is short.
    status failure = is_ours && !fabric_shares_memory(peer->process) ? start_network() : OK;
    if (failure)
        peer_fail(peer, failure);
    else if (is_ours && process_rank(peer->process) == job.rank)
        self_attach(peer);
    else if (fabric_shares_memory(peer->process))
        shm_attach(peer);
    else if (is_ours && fabric.network != NETWORK_TCP)
        netmod_attach(peer, published_by(process_rank(peer->process)).addresses[fabric.network]);
    else
        tcp_attach(peer);
}

void fabric_linger_at_exit(bool lingers)
{
    tcp_lingers = lingers;
}

void fabric_detach(struct peer *peer)
{
    if (peer->endpoint != &main_endpoint)
        return;
    rdma_packets_detach(peer);
    netmod_detach(peer);
    tcp_detach(peer);
}

bool fabric_tcp_address(int rank, struct tcp_address *listener)
{
    if (!fabric.has_addresses)
        return false;
    struct published published = published_by(rank);
    memcpy(listener, published.addresses[NETWORK_TCP], published.address_bytes[NETWORK_TCP]);
    return published.support.opened & bit(NETWORK_TCP);
}

const char *fabric_own_name(char name[PEER_NAME_BYTES])
{
    return peer_name(peer_of(process_in_job(job.id, job.rank)), name);
}

void fabric_lose(struct peer *peer, const char *over, const char *cause)
{
    char own[PEER_NAME_BYTES], other[PEER_NAME_BYTES];
    peer_fail(peer, fail(MPI_ERR_PROC_ABORTED, "%s lost its %s connection to %s: %s", fabric_own_name(own),
                         over, peer_name(peer, other), cause));
}
