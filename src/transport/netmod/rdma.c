// Put and get: by the netmod where it can, and otherwise by packets, which the target's progress serves.
#include "transport/rdma.h"

#include "base/memory.h"
#include "transport/netmod/connection.h"

enum { TRANSFERS_POSTED_MAX = 32 };

struct rdma_export {
    struct netmod_memory memory;
    bool writable;
    struct memory_key key;
};

struct rdma_region {
    struct list link; // in its connection's, while `has_key`
    struct netmod_connection *connection;
    struct remote_address start;
    uint64_t export_id;
    bool has_key;
};

// A transfer goes as one operation after another, if it is too long for one.
struct split_transfer {
    struct list link;
    struct rdma_region *region;
    struct rdma_transfer rest;
    enum { TRANSFER_NEW, TRANSFER_BY_NETMOD, TRANSFER_BY_PACKETS, TRANSFER_ANSWERED } stage;
    struct network_operation operation;
    struct send_descriptor request;
    bool request_is_in_outbox;
    struct list request_link; // while its request has no reply
};

// The header of PACKET_RDMA.
struct rdma_header {
    enum { RDMA_PUT, RDMA_GET, RDMA_REPLY } kind;
    uint64_t export_id;
    int64_t offset, bytes;
};

static struct {
    struct map by_id;
    uint64_t last_id;
    struct list abandoned; // transfers on which the library may yet report
} exports = {.abandoned = EMPTY_LIST(exports.abandoned)};

bool memory_key_read(struct memory_key *key, const void *data, size_t bytes)
{
    if (bytes < offsetof(struct memory_key, data) || bytes > sizeof *key)
        return false;
    memcpy(key, data, bytes);
    return key->data_bytes == bytes - offsetof(struct memory_key, data);
}

bool rdma_reaches(struct peer *peer)
{
    return peer->transport == &netmod_transport && connection_is_usable(peer->link);
}

bool rdma_is_in_hardware(void)
{
    return netmod && netmod->has_adapter;
}

bool rdma_suits_messages(struct peer *peer)
{
    return rdma_reaches(peer) && netmod->gets_messages;
}

// ---- At the target

struct rdma_export *rdma_export(void *start, int64_t bytes, bool writable)
{
    if (!netmod)
        return NULL;
    struct rdma_export *export = allocate(sizeof *export);
    export->memory = (struct netmod_memory){.start = start, .bytes = bytes};
    export->writable = writable;
    status result =
        memory_register(&export->memory, writable ? USE_FOR_PUTS_AND_GETS : USE_FOR_GETS, &export->key);
    export->key.export_id = ++exports.last_id;
    map_put(&exports.by_id, export->key.export_id, export);
    if (result == OK)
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
    map_remove(&exports.by_id, memory->key.export_id);
    free(memory);
}

void rdma_deregister_exports(void)
{
    for (size_t i = 0; i < exports.by_id.capacity; i++) {
        struct rdma_export *export = exports.by_id.slots[i].value;
        if (export)
            memory_release(&export->memory);
    }
}

static void send_reply(struct peer *origin, struct buffer payload)
{
    struct send_descriptor *reply = desc_new_copy(PACKET_RDMA, &(struct rdma_header){.kind = RDMA_REPLY},
                                                  sizeof(struct rdma_header), NULL, 0);
    reply->payload = payload;
    peer_send(origin, reply);
}

static void on_put_arrived(void *origin, UNUSED status result)
{
    send_reply(origin, buffer_of_bytes(NULL, 0));
}

static void serve(struct peer *origin, const struct packet *packet)
{
    const struct rdma_header *header = packet->header;
    const struct rdma_export *export = map_get(&exports.by_id, header->export_id);
    if (!export || header->offset < 0 || header->bytes < 0 ||
        header->bytes > export->memory.bytes - header->offset ||
        (header->kind == RDMA_PUT && !export->writable)) {
        fabric_lose(origin, "TCP", "it asked for memory that is not open to it");
        return;
    }
    struct buffer memory = buffer_of_bytes(export->memory.start + header->offset, header->bytes);
    if (header->kind == RDMA_PUT)
        peer_receive_into(origin, packet, &memory, on_put_arrived, origin);
    else
        send_reply(origin, memory);
}

// ---- At the origin

struct rdma_region *rdma_region_open(struct peer *peer, const struct memory_key *key)
{
    struct rdma_region region = {.connection = peer->link, .export_id = key->export_id, .has_key = true};
    if (!rdma_reaches(peer) || key->data_bytes > KEY_BYTES_MAX ||
        netmod->open_key(&region.connection->to, key, &region.start) != OK)
        return NULL;
    struct rdma_region *kept = duplicate(&region, sizeof region);
    list_append(&region.connection->regions, &kept->link);
    return kept;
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

// A netmod may deliver the reply before it reports that the request has left.
static void on_request_sent(struct send_descriptor *desc, status result)
{
    struct split_transfer *transfer = container_of(desc, struct split_transfer, request);
    transfer->request_is_in_outbox = false;
    if (result == OK && transfer->stage == TRANSFER_ANSWERED)
        finish_in_order(transfer->region->connection);
}

static void send_request(struct split_transfer *transfer)
{
    const struct rdma_transfer *rest = &transfer->rest;
    struct rdma_header header = {rest->puts ? RDMA_PUT : RDMA_GET, transfer->region->export_id, rest->offset,
                                 rest->bytes};
    transfer->stage = TRANSFER_BY_PACKETS;
    transfer->request_is_in_outbox = true;
    list_append(&transfer->region->connection->requests, &transfer->request_link);
    desc_set_header(&transfer->request, PACKET_RDMA, &header, sizeof header);
    transfer->request.payload = buffer_of_bytes(rest->local, rest->puts ? rest->bytes : 0);
    transfer->request.done = on_request_sent;
    peer_send(transfer->region->connection->to.peer, &transfer->request);
}

// False if the netmod has no room. Memory that cannot be registered goes by packets.
static bool post(struct split_transfer *transfer)
{
    const struct rdma_transfer *rest = &transfer->rest;
    struct network_operation *operation = &transfer->operation;
    if (transfer->stage == TRANSFER_NEW) {
        *operation = (struct network_operation){
            .to = &transfer->region->connection->to,
            .memory = {.start = rest->local, .bytes = smaller(rest->bytes, netmod->transfer_bytes)},
            .remote = {transfer->region->start.address + (uint64_t)rest->offset,
                       transfer->region->start.key}};
        transfer->stage = TRANSFER_BY_NETMOD;
        if (memory_register(&operation->memory, rest->puts ? USE_AS_SOURCE : USE_AS_DESTINATION, NULL) !=
            OK) {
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
    if (connection->state == CONNECTION_LOST) {
        transfer->done(transfer->subject, connection->to.peer->failure);
        return;
    }
    struct split_transfer *pending = allocate(sizeof *pending);
    *pending = (struct split_transfer){.region = region, .rest = *transfer};
    bool is_first = list_is_empty(&connection->transfers);
    list_append(&connection->transfers, &pending->link);
    // It counts as a packet on its way, so that waiting for it is no deadlock.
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
    if (transfer->operation.pending)
        list_append(&exports.abandoned, &transfer->link);
    else
        free(transfer);
    main_worker->traffic.packets_received++;
    rest.done(rest.subject, result);
}

static void finish_operation(struct netmod_connection *connection, struct split_transfer *transfer)
{
    struct byte_counts *counts = &main_endpoint.bytes[netmod->kind];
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
        if (first->stage == TRANSFER_BY_NETMOD && connection->state == CONNECTION_ACTIVE &&
            operation_is_done(&first->operation)) {
            finish_operation(connection, first);
            any = true;
        }
        if (first->stage != TRANSFER_ANSWERED || first->request_is_in_outbox)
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
            !post(transfer_at(link)))
            break;
    return any;
}

static void on_answered(void *subject, status result)
{
    struct split_transfer *transfer = subject;
    if (result)
        return; // rdma_fail follows
    transfer->stage = TRANSFER_ANSWERED;
    finish_in_order(transfer->region->connection);
}

static void on_packet(struct peer *from, const struct packet *packet)
{
    struct netmod_connection *connection = netmod_connection_of(from);
    if (((const struct rdma_header *)packet->header)->kind != RDMA_REPLY) {
        serve(from, packet);
    } else if (connection && !list_is_empty(&connection->requests)) {
        struct split_transfer *transfer =
            container_of(connection->requests.next, struct split_transfer, request_link);
        struct buffer room =
            buffer_of_bytes(transfer->rest.local, transfer->rest.puts ? 0 : transfer->rest.bytes);
        list_remove(&transfer->request_link);
        peer_receive_into(from, packet, &room, on_answered, transfer);
    }
}

void rdma_prepare(void)
{
    packet_handlers[PACKET_RDMA] = on_packet;
}

// ---- Failure

void rdma_each_operation(struct netmod_connection *connection, operation_visitor *visit, void *subject)
{
    list_each(link, &connection->transfers)
        if (transfer_at(link)->stage == TRANSFER_BY_NETMOD)
            visit(&transfer_at(link)->operation, subject);
}

bool rdma_has_posted_put(const struct netmod_connection *connection)
{
    list_each(link, &connection->transfers)
        if (transfer_at(link)->stage == TRANSFER_BY_NETMOD && transfer_at(link)->rest.puts)
            return true;
    return false;
}

// Repeating a put or get does no harm: nobody may touch its memory until it is done.
void rdma_go_on_by_packets(struct netmod_connection *connection)
{
    list_each(link, &connection->transfers)
        if (transfer_at(link)->stage <= TRANSFER_BY_NETMOD)
            send_request(transfer_at(link));
}

void rdma_fail(struct netmod_connection *connection, status failure)
{
    list_init(&connection->requests);
    list_each_safely(link, &connection->transfers)
        finish(transfer_at(link), failure);
}
