#include "transport/relay.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "engine/engine.h"

#include <sys/epoll.h>
#include <unistd.h>

enum { PIECES_PER_PEER = 32, INJECT_BYTES_MAX = 8192, PACKED_LOAN_BYTES = 512 << 10 };
#define NAP (2 * MILLISECOND)

enum message_kind { MESSAGE_BYTES, MESSAGE_LOAN, MESSAGE_RECEIPT };

// A loan's ticket follows it, and then any bytes of the stream that come before the loan's.
struct envelope {
    process_id sender;
    uint32_t sequence, kind;
};

struct early_message {
    size_t bytes;
    char data[];
};

struct relay {
    struct endpoint endpoint;
    const void *address; // NULL once connected
    char *cause;         // of a failure that the peer has yet to be told of
    struct list busy_link;
    bool busy, advancing;

    uint32_t next_out;
    struct list pieces; // on their way out, in order
    int piece_count;

    uint32_t next_in;
    struct frame_reader reader;
    struct list fetches;
    bool blocked;     // by the last fetch
    struct map early; // by sequence
};

static const struct carrier *carrier;
static struct list busy = EMPTY_LIST(busy), spare_pieces = EMPTY_LIST(spare_pieces);
static struct map relays; // by process
static struct transport transport;

static struct relay *relay_of(struct endpoint *endpoint)
{
    return container_of(endpoint, struct relay, endpoint);
}

static void mark_busy(struct relay *relay)
{
    if (relay->busy)
        return;
    list_append(&busy, &relay->busy_link);
    relay->busy = true;
}

static bool is_broken(const struct relay *relay)
{
    return relay->cause || relay->endpoint.peer->failure;
}

static bool is_connected(struct relay *relay)
{
    if (unlikely(relay->address)) {
        carrier->connect(&relay->endpoint, relay->address);
        relay->address = NULL;
    }
    return !is_broken(relay);
}

// A carrier may be in the middle of anything, so these two leave the rest to the next poll.
void relay_fail(struct endpoint *endpoint, const char *cause)
{
    struct relay *relay = relay_of(endpoint);
    if (!is_broken(relay))
        relay->cause = duplicate_string(cause);
    mark_busy(relay);
}

void relay_done(struct piece *piece)
{
    piece->pending--;
    mark_busy(relay_of(piece->endpoint));
}

// ---- Pieces

static struct piece *piece_new(struct relay *relay, uint32_t sequence)
{
    struct piece *piece = NULL;
    void *message_region = NULL;
    if (list_is_empty(&spare_pieces)) {
        piece = allocate(sizeof *piece + carrier->message_bytes);
    } else {
        piece = container_of(spare_pieces.previous, struct piece, link);
        list_remove(&piece->link);
        message_region = piece->message_region;
    }
    *piece =
        (struct piece){.endpoint = &relay->endpoint, .sequence = sequence, .message_region = message_region};
    return piece;
}

static void piece_free(struct piece *piece)
{
    if (piece->bulk)
        carrier->release_bulk(piece);
    if (piece->owns_bulk)
        free(piece->bulk);
    list_append(&spare_pieces, &piece->link);
}

static bool piece_is_done(const struct piece *piece)
{
    return piece->posted && piece->pending == 0 && !piece->awaits_receipt;
}

static size_t write_envelope(char *to, uint32_t sequence, enum message_kind kind)
{
    struct envelope envelope = {process_in_job(job.id, job.rank), sequence, kind};
    memcpy(to, &envelope, sizeof envelope);
    return sizeof envelope;
}

static struct piece *queue_piece(struct relay *relay, uint32_t sequence, enum message_kind kind)
{
    struct piece *piece = piece_new(relay, sequence);
    piece->message_bytes = write_envelope(piece->message, sequence, kind);
    list_append(&relay->pieces, &piece->link);
    relay->piece_count++;
    return piece;
}

// ---- Sending

static bool send_now(struct peer *peer, enum packet_kind kind, const void *header, size_t header_bytes,
                     const void *data, size_t bytes)
{
    struct relay *relay = peer->link;
    size_t total = sizeof(struct envelope) + PREFIX_BYTES + header_bytes + bytes;
    if (total > carrier->inject_bytes || total > INJECT_BYTES_MAX || !is_connected(relay))
        return false;
    char message[INJECT_BYTES_MAX];
    size_t length = write_envelope(message, relay->next_out, MESSAGE_BYTES);
    length += frame_write_head(message + length, kind, header, header_bytes, (int64_t)bytes);
    if (bytes)
        memcpy(message + length, data, bytes);
    if (!carrier->inject(&relay->endpoint, message, total))
        return false;
    relay->next_out++;
    transport_bytes[carrier->kind].sent += total;
    return true;
}

static void lend(struct piece *piece, const struct buffer *payload, int64_t offset)
{
    int64_t bytes = smaller(payload->bytes - offset, carrier->loan_bytes);
    piece->owns_bulk = payload->layout;
    if (payload->layout) {
        bytes = smaller(bytes, PACKED_LOAN_BYTES);
        piece->bulk = allocate((size_t)bytes);
        buffer_read(payload, offset, piece->bulk, bytes);
    } else {
        piece->bulk = payload->base + offset;
    }
    piece->ticket.bytes = bytes;
    piece->awaits_receipt = carrier->needs_receipt;
    carrier->lend(piece);
    memcpy(piece->message + sizeof(struct envelope), &piece->ticket, sizeof piece->ticket);
}

// A parcel's `sent` counts its frame's bytes that are in pieces.
static void cut_piece(struct relay *relay, struct parcel *parcel)
{
    const struct buffer *payload = &parcel->payload;
    bool lends = payload->bytes > carrier->copied_bytes;
    struct piece *piece = queue_piece(relay, relay->next_out++, lends ? MESSAGE_LOAN : MESSAGE_BYTES);
    int64_t head_bytes = PREFIX_BYTES + parcel->header_bytes, offset = larger(0, parcel->sent - head_bytes);
    if (lends)
        piece->message_bytes += sizeof piece->ticket;
    if (parcel->sent == 0)
        piece->message_bytes += frame_write_head(piece->message + piece->message_bytes, parcel->kind,
                                                 parcel->header, parcel->header_bytes, payload->bytes);
    if (lends) {
        lend(piece, payload, offset);
        offset += piece->ticket.bytes;
    } else {
        int64_t bytes =
            smaller(payload->bytes - offset, (int64_t)(carrier->message_bytes - piece->message_bytes));
        buffer_read(payload, offset, piece->message + piece->message_bytes, bytes);
        piece->message_bytes += (size_t)bytes;
        offset += bytes;
    }
    parcel->sent = head_bytes + offset;
    piece->ends_parcel = offset == payload->bytes;
    transport_bytes[carrier->kind].sent += piece->message_bytes + (uint64_t)piece->ticket.bytes;
}

static struct parcel *first_uncut(const struct peer *peer)
{
    list_each(link, &peer->outbox) {
        struct parcel *parcel = container_of(link, struct parcel, link);
        if (parcel->sent < frame_bytes(parcel))
            return parcel;
    }
    return NULL;
}

// Returns false if the carrier has no room.
static bool post(struct relay *relay, struct piece *piece)
{
    if (!piece->posted)
        piece->posted = is_connected(relay) && carrier->post(piece);
    return piece->posted;
}

static void post_pieces(struct relay *relay)
{
    list_each(link, &relay->pieces)
        if (!post(relay, container_of(link, struct piece, link)))
            return;
    struct parcel *parcel = NULL;
    while (relay->piece_count < PIECES_PER_PEER && (parcel = first_uncut(relay->endpoint.peer))) {
        cut_piece(relay, parcel);
        if (!post(relay, container_of(relay->pieces.previous, struct piece, link)))
            return;
    }
}

static bool retire_pieces(struct relay *relay)
{
    bool any = false;
    while (!list_is_empty(&relay->pieces) && !is_broken(relay)) {
        struct piece *piece = container_of(relay->pieces.next, struct piece, link);
        if (!piece_is_done(piece))
            break;
        bool ends_parcel = piece->ends_parcel;
        list_remove(&piece->link);
        relay->piece_count--;
        piece_free(piece);
        if (ends_parcel)
            peer_parcel_sent(relay->endpoint.peer);
        any = true;
    }
    return any;
}

// ---- Receiving

static void start_fetch(struct relay *relay, uint32_t sequence, const struct ticket *ticket)
{
    struct sink *sink = &relay->endpoint.peer->sink;
    if (ticket->bytes <= 0 || ticket->bytes > sink->expected - sink->received) {
        relay_fail(&relay->endpoint, "it lent bytes that are in no packet");
        return;
    }
    struct piece *piece = piece_new(relay, sequence);
    piece->ticket = *ticket;
    piece->owns_bulk = sink->buffer.layout || sink->received + ticket->bytes > sink->buffer.bytes;
    piece->bulk = piece->owns_bulk ? allocate((size_t)ticket->bytes) : sink->buffer.base + sink->received;
    // The data of a matched message concerns no later packet, so the next loan can be under way with it.
    relay->blocked = relay->reader.kind != PACKET_DATA || sink->received + ticket->bytes < sink->expected;
    if (!relay->blocked) {
        piece->sink = *sink;
        *sink = (struct sink){0};
    }
    list_append(&relay->fetches, &piece->link);
    piece->posted = is_connected(relay) && carrier->fetch(piece);
    mark_busy(relay);
}

static void finish_fetch(struct relay *relay, struct piece *piece)
{
    struct peer *peer = relay->endpoint.peer;
    struct sink current = peer->sink;
    bool has_own_sink = piece->sink.expected > 0;
    list_remove(&piece->link);
    transport_bytes[carrier->kind].received += (uint64_t)piece->ticket.bytes;
    if (carrier->needs_receipt)
        post(relay, queue_piece(relay, piece->sequence, MESSAGE_RECEIPT));
    if (has_own_sink)
        peer->sink = piece->sink;
    if (piece->owns_bulk)
        peer_deliver_more(peer, piece->bulk, piece->ticket.bytes);
    else
        peer_sink_filled(peer, piece->ticket.bytes);
    if (has_own_sink)
        peer->sink = current;
    else
        relay->blocked = false;
    piece_free(piece);
}

static void consume(struct relay *relay, const char *message, size_t bytes)
{
    struct envelope envelope;
    struct ticket ticket;
    memcpy(&envelope, message, sizeof envelope);
    size_t start = sizeof envelope + (envelope.kind == MESSAGE_LOAN ? sizeof ticket : 0);
    relay->next_in++;
    if (bytes < start || !frames_read(&relay->reader, relay->endpoint.peer, message + start, bytes - start)) {
        relay_fail(&relay->endpoint, "it sent something that is no packet");
    } else if (envelope.kind == MESSAGE_LOAN) {
        memcpy(&ticket, message + sizeof envelope, sizeof ticket);
        start_fetch(relay, envelope.sequence, &ticket);
    }
}

static void take_receipt(struct relay *relay, uint32_t sequence)
{
    list_each(link, &relay->pieces) {
        struct piece *piece = container_of(link, struct piece, link);
        if (piece->sequence == sequence)
            piece->awaits_receipt = false;
    }
    mark_busy(relay);
}

static NOINLINE void hold(struct relay *relay, uint32_t sequence, const void *message, size_t bytes)
{
    struct early_message *early = allocate(sizeof *early + bytes);
    early->bytes = bytes;
    memcpy(early->data, message, bytes);
    free(map_remove(&relay->early, sequence));
    map_put(&relay->early, sequence, early);
}

void relay_receive(const void *message, size_t bytes)
{
    struct envelope envelope;
    if (bytes < sizeof envelope)
        return;
    memcpy(&envelope, message, sizeof envelope);
    if (process_job(envelope.sender) != job.id || (uint32_t)envelope.sender >= (uint32_t)job.size)
        return;
    struct peer *peer = peer_of(envelope.sender);
    struct relay *relay = peer->link;
    if (peer->transport != &transport || is_broken(relay))
        return;
    transport_bytes[carrier->kind].received += bytes;
    if (envelope.kind == MESSAGE_RECEIPT)
        take_receipt(relay, envelope.sequence);
    else if (envelope.sequence != relay->next_in || relay->blocked)
        hold(relay, envelope.sequence, message, bytes);
    else
        consume(relay, message, bytes);
    if (unlikely(relay->early.count))
        mark_busy(relay);
}

static bool advance_receiving(struct relay *relay)
{
    list_each(link, &relay->fetches) {
        struct piece *fetch = container_of(link, struct piece, link);
        if (!fetch->posted)
            fetch->posted = !is_broken(relay) && carrier->fetch(fetch);
        if (piece_is_done(fetch) && !is_broken(relay)) {
            finish_fetch(relay, fetch);
            return true;
        }
    }
    if (relay->blocked || relay->early.count == 0)
        return false;
    SCOPED struct early_message *early = map_remove(&relay->early, relay->next_in);
    if (early)
        consume(relay, early->data, early->bytes);
    return early != NULL;
}

// ---- Progress

static bool advance(struct relay *relay, bool receiving)
{
    bool any = false;
    relay->advancing = true;
    while (receiving && !is_broken(relay) && advance_receiving(relay))
        any = true;
    while (!is_broken(relay)) {
        post_pieces(relay);
        if (!retire_pieces(relay))
            break;
        any = true;
    }
    relay->advancing = false;
    return any;
}

static void push(struct peer *peer)
{
    struct relay *relay = peer->link;
    if (!relay->advancing)
        advance(relay, false);
    if (relay->piece_count == 0)
        return;
    mark_busy(relay);
    engine_rouse();
}

static bool poll_relays(void)
{
    bool any = carrier->progress();
    list_each_safely(link, &busy) {
        struct relay *relay = container_of(link, struct relay, busy_link);
        any |= advance(relay, true);
        if (unlikely(relay->cause && !relay->endpoint.peer->failure)) {
            fabric_lose(relay->endpoint.peer, carrier->name, relay->cause);
            any = true;
        }
        if (is_broken(relay) || (relay->piece_count == 0 && list_is_empty(&relay->fetches))) {
            list_remove(link);
            relay->busy = false;
        }
    }
    return any;
}

// The library may never give the pieces of a failed peer back, so they are not used again.
static void on_peer_failed(struct peer *peer)
{
    struct relay *relay = map_get(&relays, peer->process);
    if (!relay)
        return;
    list_each(link, &relay->fetches) {
        struct piece *fetch = container_of(link, struct piece, link);
        if (fetch->pending)
            carrier->cancel(fetch);
        if (fetch->sink.done)
            fetch->sink.done(fetch->sink.subject, peer->failure);
    }
    if (!relay->address && carrier->disconnect)
        carrier->disconnect(&relay->endpoint);
    list_each(link, &relay->pieces)
        carrier->release_bulk(container_of(link, struct piece, link));
}

// ---- Sleeping

static void on_wake(UNUSED struct watch *watch, UNUSED uint32_t events)
{
}

static struct watch wake = {.ready = on_wake};
static bool armed;

// No library wakes a sleeper for an operation that it had no room for, and some never do at all.
static bool arm(void)
{
    if (carrier->arm && !carrier->arm())
        return false;
    armed = carrier->arm;
    if (armed)
        engine_watch(&wake, EPOLLIN);
    if (!armed || !list_is_empty(&busy))
        engine_limit_sleep(NAP);
    return true;
}

// Unless it is armed, the descriptor may stay readable for ever.
static void disarm(void)
{
    if (armed)
        engine_unwatch(&wake);
    armed = false;
}

// ---- Starting and ending

static struct source source = {.poll = poll_relays, .arm = arm, .disarm = disarm};
static pid_t owner;

// The libraries' own exit handlers complain of, or crash on, what is left open.
static void stop(void)
{
    if (getpid() != owner)
        return;
    engine_lock();
    engine_remove_source(&source);
    for (size_t i = 0; i < relays.capacity; i++) {
        struct relay *relay = relays.slots[i].value;
        if (relay)
            peer_fail(relay->endpoint.peer, fail(MPI_ERR_OTHER, "this process is exiting"));
    }
    list_each(link, &spare_pieces)
        carrier->forget(container_of(link, struct piece, link));
    carrier->close();
    engine_unlock();
}

void relay_start(const struct carrier *chosen)
{
    static struct failure_listener listener = {.peer_failed = on_peer_failed};
    carrier = chosen;
    transport =
        (struct transport){.name = carrier->name, .send_now = send_now, .push = push, .pushes_all = true};
    wake.descriptor = carrier->descriptor;
    engine_add_source(&source);
    peer_listen_for_failures(&listener);
    owner = getpid();
    atexit(stop);
}

void relay_attach(struct peer *peer, const void *address)
{
    struct relay *relay = allocate(sizeof *relay);
    *relay = (struct relay){.endpoint.peer = peer, .address = address};
    list_init(&relay->pieces);
    list_init(&relay->fetches);
    map_put(&relays, peer->process, relay);
    peer->link = relay;
    peer->transport = &transport;
}
