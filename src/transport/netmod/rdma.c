// Put and get: by the netmod where it can, and otherwise by packets.
#include "transport/rdma.h"

#include "base/memory.h"
#include "transport/netmod/connection.h"
#include "transport/rdma_packets.h"
#include "transport/tcp/tcp.h"

enum { TRANSFERS_POSTED_MAX = 32 };

struct rdma_export {
    struct list link;
    struct served_memory served;
    struct netmod_memory memory;
    struct memory_key key; // without data, unless a netmod has put and get
};

struct rdma_region {
    struct list link; // in its connection's, while `has_key`
    struct peer *peer;
    struct netmod_connection *connection; // NULL if only packets reach it
    struct remote_address start;
    uint64_t export_id;
    bool has_key;
    _Alignas(8) char packed_key[]; // a key is opened again after its connection has been closed
};

// A put or get, which runs as several operations in turn if it exceeds the netmod's `transfer_bytes`.
struct split_transfer {
    struct list link;
    struct rdma_region *region;
    struct rdma_transfer rest;
    enum { TRANSFER_NEW, TRANSFER_BY_NETMOD, TRANSFER_BY_PACKETS, TRANSFER_ANSWERED } stage;
    struct network_operation operation;
};

static struct list exports = EMPTY_LIST(exports);
static struct list abandoned = EMPTY_LIST(abandoned); // transfers on which the library may yet report

bool memory_key_read(struct memory_key *key, const void *data, size_t bytes)
{
    if (bytes < offsetof(struct memory_key, data) || bytes > sizeof *key)
        return false;
    memcpy(key, data, bytes);
    return key->data_bytes == bytes - offsetof(struct memory_key, data);
}

bool rdma_reaches(struct peer *peer)
{
    const struct netmod_connection *connection = peer->link;
    return peer->transport == &netmod_transport && connection->state == CONNECTION_ACTIVE && netmod->put;
}

bool rdma_is_in_hardware(void)
{
    return netmod && netmod->has_adapter;
}

bool rdma_suits_messages(struct peer *peer)
{
    return netmod ? rdma_reaches(peer) && netmod->gets_messages : tcp_rail_count(peer) > 1;
}

// ---- At the target

struct rdma_export *rdma_export(void *start, int64_t bytes, bool writable)
{
    struct rdma_export *export = allocate_zeroed(1, sizeof *export);
    export->served = (struct served_memory){.start = start, .bytes = bytes, .writable = writable};
    export->memory = (struct netmod_memory){.start = start, .bytes = bytes};
    list_append(&exports, &export->link);
    rdma_packets_serve(&export->served);
    export->key.export_id = export->served.id;
    if (!netmod || !netmod->put ||
        memory_register(&export->memory, writable ? USE_FOR_PUTS_AND_GETS : USE_FOR_GETS, &export->key) == OK)
        return export;
    rdma_export_free(export);
    return NULL;
}

const struct memory_key *rdma_export_key(const struct rdma_export *memory)
{
    return &memory->key;
}

void rdma_export_free(struct rdma_export *memory)
{
    memory_release(&memory->memory);
    rdma_packets_withdraw(&memory->served);
    list_remove(&memory->link);
    free(memory);
}

void rdma_deregister_exports(void)
{
    list_each(link, &exports)
        memory_release(&container_of(link, struct rdma_export, link)->memory);
}

// ---- At the origin

struct rdma_region *rdma_region_open(struct peer *peer, const struct memory_key *key)
{
    if (key->data_bytes > KEY_BYTES_MAX)
        return NULL;
    struct rdma_region *region = allocate(sizeof *region + memory_key_bytes(key));
    *region =
        (struct rdma_region){.peer = peer,
                             .connection = key->data_bytes > 0 && rdma_reaches(peer) ? peer->link : NULL,
                             .export_id = key->export_id};
    memcpy(region->packed_key, key, memory_key_bytes(key));
    return region;
}

// The region's connection must be usable.
static bool open_key(struct rdma_region *region)
{
    if (region->has_key)
        return true;
    region->has_key =
        netmod->open_key(&region->connection->to, (const void *)region->packed_key, &region->start) == OK;
    if (region->has_key)
        list_append(&region->connection->regions, &region->link);
    return region->has_key;
}

static void close_key(struct rdma_region *region)
{
    netmod->close_key(&region->start);
    list_remove(&region->link);
    region->has_key = false;
}

void rdma_region_close(struct rdma_region *region)
{
    if (region->has_key)
        close_key(region);
    free(region);
}

void rdma_close_keys(struct netmod_connection *connection)
{
    list_each_safely(link, &connection->regions)
        close_key(container_of(link, struct rdma_region, link));
}

static struct split_transfer *transfer_at(const struct list *link)
{
    return container_of(link, struct split_transfer, link);
}

static bool finish_in_order(struct netmod_connection *connection);

static void on_answered(void *subject, status result)
{
    struct split_transfer *transfer = subject;
    if (result)
        return; // rdma_fail ends it, and may have done so
    transfer->stage = TRANSFER_ANSWERED;
    finish_in_order(transfer->region->connection);
}

static void send_request(struct split_transfer *transfer)
{
    struct rdma_transfer rest = transfer->rest;
    rest.done = on_answered;
    rest.subject = transfer;
    transfer->stage = TRANSFER_BY_PACKETS;
    rdma_packets_start(transfer->region->peer, transfer->region->export_id, &rest);
}

// False if the netmod has no room. Memory that cannot be registered, or whose key is of no use, goes by
// packets.
static bool post(struct split_transfer *transfer)
{
    const struct rdma_transfer *rest = &transfer->rest;
    struct network_operation *operation = &transfer->operation;
    if (transfer->stage == TRANSFER_NEW) {
        if (!connection_is_usable(transfer->region->connection))
            return false;
        bool has_key = open_key(transfer->region);
        *operation = (struct network_operation){
            .to = &transfer->region->connection->to,
            .memory = {.start = rest->local, .bytes = smaller(rest->bytes, netmod->transfer_bytes)},
            .remote = {transfer->region->start.address + (uint64_t)rest->offset,
                       transfer->region->start.key}};
        transfer->stage = TRANSFER_BY_NETMOD;
        if (!has_key || memory_register(&operation->memory, rest->puts ? USE_AS_SOURCE : USE_AS_DESTINATION,
                                        NULL) != OK) {
            memory_release(&operation->memory);
            send_request(transfer);
        }
    }
    return transfer->stage != TRANSFER_BY_NETMOD ||
           operation_post(operation, rest->puts ? netmod->put : netmod->get);
}

void rdma_start(struct rdma_region *region, const struct rdma_transfer *transfer)
{
    struct netmod_connection *connection = region->connection;
    if (!connection || connection->state == CONNECTION_LOST) {
        rdma_packets_start(region->peer, region->export_id, transfer);
        return;
    }
    struct split_transfer *pending = allocate(sizeof *pending);
    *pending = (struct split_transfer){.region = region, .rest = *transfer};
    bool is_first = list_is_empty(&connection->transfers);
    list_append(&connection->transfers, &pending->link);
    // The transfer counts as a packet in flight, so that waiting for it is not taken for a deadlock.
    main_worker->traffic.packets_sent++;
    if (connection->state == CONNECTION_ON_TCP) {
        send_request(pending);
        return;
    }
    if (connection->state == CONNECTION_ACTIVE &&
        (is_first || transfer_at(pending->link.previous)->operation.posted))
        post(pending);
    connection_mark_busy(connection);
    failover_watch(connection);
    engine_rouse();
}

static void finish(struct split_transfer *transfer, status result)
{
    struct rdma_transfer rest = transfer->rest;
    list_remove(&transfer->link);
    if (operation_may_be_freed(&transfer->operation))
        free(transfer);
    else
        list_append(&abandoned, &transfer->link);
    main_worker->traffic.packets_received++;
    rest.done(rest.subject, result);
}

static bool has_succeeded(const struct split_transfer *transfer)
{
    return transfer->stage == TRANSFER_BY_NETMOD && operation_is_done(&transfer->operation) &&
           !transfer->operation.has_failed;
}

static void finish_operation(struct netmod_connection *connection, struct split_transfer *transfer)
{
    struct byte_counts *counts = &main_endpoint.bytes[netmod_kind];
    struct rdma_transfer *rest = &transfer->rest;
    int64_t bytes = transfer->operation.memory.bytes;
    memory_release(&transfer->operation.memory);
    connection->transfers_ended++;
    *(rest->puts ? &counts->sent : &counts->received) += (uint64_t)bytes;
    rest->local += bytes;
    rest->offset += bytes;
    rest->bytes -= bytes;
    transfer->stage = rest->bytes > 0 ? TRANSFER_NEW : TRANSFER_ANSWERED;
}

static bool finish_in_order(struct netmod_connection *connection)
{
    bool any = false;
    while (!list_is_empty(&connection->transfers)) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a transfer leaves the list before it is freed
        struct split_transfer *first = transfer_at(connection->transfers.next);
        if (connection->state == CONNECTION_ACTIVE && has_succeeded(first)) {
            finish_operation(connection, first);
            any = true;
        }
        if (first->stage != TRANSFER_ANSWERED)
            break;
        finish(first, OK);
    }
    return any;
}

bool rdma_advance(struct netmod_connection *connection)
{
    bool any = finish_in_order(connection);
    int posted = 0;
    list_each(link, &connection->transfers)
        if (posted++ == TRANSFERS_POSTED_MAX || connection->state != CONNECTION_ACTIVE ||
            !post(transfer_at(link))) // NOLINT(clang-analyzer-unix.Malloc): as in finish_in_order
            break;
    return any;
}

// ---- Failure

void rdma_each_operation(struct netmod_connection *connection, operation_visitor *visit, void *subject)
{
    list_each(link, &connection->transfers)
        if (transfer_at(link)->stage == TRANSFER_BY_NETMOD)
            visit(&transfer_at(link)->operation, subject);
}

bool rdma_awaits_netmod(const struct netmod_connection *connection)
{
    return !list_is_empty(&connection->transfers) &&
           transfer_at(connection->transfers.next)->stage <= TRANSFER_BY_NETMOD;
}

bool rdma_has_posted_put(const struct netmod_connection *connection)
{
    list_each(link, &connection->transfers)
        if (transfer_at(link)->stage == TRANSFER_BY_NETMOD && transfer_at(link)->rest.puts)
            return true;
    return false;
}

// A put or get whose fate is unknown is repeated. That does no harm, since nobody may write to its memory
// until it is done.
void rdma_go_on_by_packets(struct netmod_connection *connection)
{
    list_each(link, &connection->transfers) {
        struct split_transfer *transfer = transfer_at(link);
        if (has_succeeded(transfer))
            finish_operation(connection, transfer);
        if (transfer->stage <= TRANSFER_BY_NETMOD)
            send_request(transfer);
    }
    finish_in_order(connection);
}

void rdma_fail(struct netmod_connection *connection, status failure)
{
    list_each_safely(link, &connection->transfers)
        finish(transfer_at(link), failure);
}
