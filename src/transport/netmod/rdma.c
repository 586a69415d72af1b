#include "transport/rdma.h"

#include "base/memory.h"
#include "engine/engine.h"
#include "transport/netmod/start.h"

struct rdma_export {
    struct list link;
    void *region;
    struct memory_key key;
};

struct rdma_region {
    struct list link; // while it has the key, which goes when the peer fails
    struct netmod_peer *endpoint;
    struct remote_address start;
    bool has_key;
    uint32_t begun, finished; // transfers
};

// A transfer goes as one operation after another, if it is too long for one.
struct haul {
    struct list link;
    struct rdma_region *memory;
    struct rdma_transfer rest;
    struct network_operation operation;
    bool posted;
};

static struct list exposed = EMPTY_LIST(exposed), opened = EMPTY_LIST(opened), hauls = EMPTY_LIST(hauls);

bool rdma_reaches(struct peer *peer)
{
    return relay_endpoint(peer) != NULL;
}

// ---- At the target

struct rdma_export *rdma_export(void *start, int64_t bytes)
{
    struct rdma_export *memory = allocate_zeroed(1, sizeof *memory);
    list_append(&exposed, &memory->link);
    if (netmod->expose(start, bytes, true, &memory->region, &memory->key) == OK)
        return memory;
    rdma_export_free(memory);
    return NULL;
}

const struct memory_key *rdma_export_key(const struct rdma_export *memory)
{
    return &memory->key;
}

void rdma_export_free(struct rdma_export *memory)
{
    netmod_withdraw(&memory->region);
    list_remove(&memory->link);
    free(memory);
}

void rdma_stop(void)
{
    list_each(link, &exposed)
        netmod_withdraw(&container_of(link, struct rdma_export, link)->region);
}

// ---- At the origin

struct rdma_region *rdma_region_open(struct peer *peer, const struct memory_key *key)
{
    struct rdma_region memory = {.endpoint = relay_endpoint(peer), .has_key = true};
    if (!memory.endpoint || key->data_bytes > KEY_BYTES_MAX ||
        netmod->open_key(memory.endpoint, key, &memory.start) != OK)
        return NULL;
    struct rdma_region *kept = duplicate(&memory, sizeof memory);
    list_append(&opened, &kept->link);
    return kept;
}

static void close_key(struct rdma_region *memory)
{
    netmod->close_key(&memory->start);
    list_remove(&memory->link);
    memory->has_key = false;
}

void rdma_region_close(struct rdma_region *memory)
{
    if (memory->has_key)
        close_key(memory);
    free(memory);
}

static void post(struct haul *haul)
{
    haul->operation.bulk = haul->rest.local;
    haul->operation.bulk_bytes = smaller(haul->rest.bytes, netmod->bulk_bytes);
    haul->posted = (haul->rest.puts ? netmod->put : netmod->get)(&haul->operation);
}

void rdma_start(struct rdma_region *memory, const struct rdma_transfer *transfer)
{
    if (!memory->has_key) {
        transfer->done(transfer->subject, memory->endpoint->peer->failure);
        return;
    }
    struct haul *haul = allocate(sizeof *haul);
    *haul = (struct haul){
        .memory = memory,
        .rest = *transfer,
        .operation = {.endpoint = memory->endpoint, .sequence = memory->begun++, .place = memory->start},
    };
    haul->operation.place.address += (uint64_t)transfer->offset;
    list_append(&hauls, &haul->link);
    // It counts as a packet on its way, so that waiting for it is no deadlock.
    main_worker->traffic.packets_sent++;
    if (rdma_reaches(memory->endpoint->peer))
        post(haul);
    engine_rouse();
}

static void finish(struct haul *haul, status result)
{
    netmod_withdraw(&haul->operation.bulk_region);
    list_remove(&haul->link);
    haul->memory->finished++;
    main_worker->traffic.packets_received++;
    haul->rest.done(haul->rest.subject, result);
}

static void finish_operation(struct haul *haul)
{
    struct byte_counts *counts = &main_endpoint.bytes[netmod->kind];
    int64_t bytes = haul->operation.bulk_bytes;
    *(haul->rest.puts ? &counts->sent : &counts->received) += (uint64_t)bytes;
    haul->rest.local += bytes;
    haul->rest.bytes -= bytes;
    haul->operation.place.address += (uint64_t)bytes;
    if (haul->rest.bytes > 0) {
        netmod_withdraw(&haul->operation.bulk_region);
        post(haul);
    } else {
        finish(haul, OK);
        free(haul);
    }
}

bool rdma_poll(void)
{
    bool any = false;
    list_each_safely(link, &hauls) {
        struct haul *haul = container_of(link, struct haul, link);
        if (haul->operation.pending || !rdma_reaches(haul->operation.endpoint->peer))
            continue;
        if (!haul->posted) {
            post(haul);
        } else if (haul->operation.sequence == haul->memory->finished) {
            finish_operation(haul);
            any = true;
        }
    }
    return any;
}

bool rdma_is_busy(void)
{
    return !list_is_empty(&hauls);
}

void rdma_lose(const struct peer *peer)
{
    static struct list abandoned = EMPTY_LIST(abandoned); // the library may yet report on them
    list_each_safely(link, &hauls) {
        struct haul *haul = container_of(link, struct haul, link);
        if (haul->operation.endpoint->peer != peer)
            continue;
        if (haul->operation.pending)
            netmod->cancel(&haul->operation);
        finish(haul, peer->failure);
        list_append(&abandoned, &haul->link);
    }
    list_each_safely(link, &opened) {
        struct rdma_region *memory = container_of(link, struct rdma_region, link);
        if (memory->endpoint->peer == peer)
            close_key(memory);
    }
}
