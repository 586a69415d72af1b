#include "transport/one_sided.h"

#include "base/memory.h"
#include "engine/engine.h"
#include "transport/relay.h"

struct exposed_memory {
    struct list link;
    void *region;
    struct memory_key key;
};

struct rdma_region {
    struct list link; // while it has the key, which goes when the peer fails
    struct netmod_peer *endpoint;
    struct place start;
    bool has_key;
    uint32_t begun, finished; // transfers
};

// A transfer goes as one cargo after another, if it is too long for one.
struct haul {
    struct list link;
    struct rdma_region *memory;
    struct rdma_transfer rest;
    struct cargo cargo;
    bool posted;
};

static struct list exposed = EMPTY_LIST(exposed), opened = EMPTY_LIST(opened), hauls = EMPTY_LIST(hauls);

bool one_sided_reaches(struct peer *peer)
{
    return relay_endpoint(peer) != NULL;
}

// ---- At the target

struct exposed_memory *exposed_memory_new(void *start, int64_t bytes)
{
    struct exposed_memory *memory = allocate_zeroed(1, sizeof *memory);
    list_append(&exposed, &memory->link);
    if (carrier->expose(start, bytes, true, &memory->region, &memory->key) == OK)
        return memory;
    exposed_memory_free(memory);
    return NULL;
}

const struct memory_key *exposed_memory_key(const struct exposed_memory *memory)
{
    return &memory->key;
}

void exposed_memory_free(struct exposed_memory *memory)
{
    carrier_withdraw(&memory->region);
    list_remove(&memory->link);
    free(memory);
}

void one_sided_stop(void)
{
    list_each(link, &exposed)
        carrier_withdraw(&container_of(link, struct exposed_memory, link)->region);
}

// ---- At the origin

struct rdma_region *rdma_region_open(struct peer *peer, const struct memory_key *key)
{
    struct rdma_region memory = {.endpoint = relay_endpoint(peer), .has_key = true};
    if (!memory.endpoint || key->data_bytes > KEY_BYTES_MAX ||
        carrier->open_key(memory.endpoint, key, &memory.start) != OK)
        return NULL;
    struct rdma_region *kept = duplicate(&memory, sizeof memory);
    list_append(&opened, &kept->link);
    return kept;
}

static void close_key(struct rdma_region *memory)
{
    carrier->close_key(&memory->start);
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
    haul->cargo.bulk = haul->rest.local;
    haul->cargo.bulk_bytes = smaller(haul->rest.bytes, carrier->bulk_bytes);
    haul->posted = (haul->rest.puts ? carrier->put : carrier->get)(&haul->cargo);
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
        .cargo = {.endpoint = memory->endpoint, .sequence = memory->begun++, .place = memory->start},
    };
    haul->cargo.place.address += (uint64_t)transfer->offset;
    list_append(&hauls, &haul->link);
    // It counts as a packet on its way, so that waiting for it is no deadlock.
    main_worker->traffic.packets_sent++;
    if (one_sided_reaches(memory->endpoint->peer))
        post(haul);
    engine_rouse();
}

static void finish(struct haul *haul, status result)
{
    carrier_withdraw(&haul->cargo.bulk_region);
    list_remove(&haul->link);
    haul->memory->finished++;
    main_worker->traffic.packets_received++;
    haul->rest.done(haul->rest.subject, result);
}

static void finish_cargo(struct haul *haul)
{
    struct byte_counts *counts = &main_endpoint.bytes[carrier->kind];
    int64_t bytes = haul->cargo.bulk_bytes;
    *(haul->rest.puts ? &counts->sent : &counts->received) += (uint64_t)bytes;
    haul->rest.local += bytes;
    haul->rest.bytes -= bytes;
    haul->cargo.place.address += (uint64_t)bytes;
    if (haul->rest.bytes > 0) {
        carrier_withdraw(&haul->cargo.bulk_region);
        post(haul);
    } else {
        finish(haul, OK);
        free(haul);
    }
}

bool one_sided_poll(void)
{
    bool any = false;
    list_each_safely(link, &hauls) {
        struct haul *haul = container_of(link, struct haul, link);
        if (haul->cargo.pending || !one_sided_reaches(haul->cargo.endpoint->peer))
            continue;
        if (!haul->posted) {
            post(haul);
        } else if (haul->cargo.sequence == haul->memory->finished) {
            finish_cargo(haul);
            any = true;
        }
    }
    return any;
}

bool one_sided_is_busy(void)
{
    return !list_is_empty(&hauls);
}

void one_sided_lose(const struct peer *peer)
{
    static struct list abandoned = EMPTY_LIST(abandoned); // the library may yet report on them
    list_each_safely(link, &hauls) {
        struct haul *haul = container_of(link, struct haul, link);
        if (haul->cargo.endpoint->peer != peer)
            continue;
        if (haul->cargo.pending)
            carrier->cancel(&haul->cargo);
        finish(haul, peer->failure);
        list_append(&abandoned, &haul->link);
    }
    list_each_safely(link, &opened) {
        struct rdma_region *memory = container_of(link, struct rdma_region, link);
        if (memory->endpoint->peer == peer)
            close_key(memory);
    }
}
