#include "transport/relay.h"

#include "base/clock.h"
#include "base/device/queue.h"
#include "base/map.h"
#include "base/memory.h"
#include "engine/engine.h"
#include "transport/frame.h"

#include <sys/epoll.h>
#include <unistd.h>

enum { PIECES_PER_PEER = 32, LOANS_PER_RECEIPT = 8, INJECT_BYTES_MAX = 8192, PACKED_LOAN_BYTES = 512 << 10 };
#define NAP (2 * MILLISECOND)

enum message_kind { MESSAGE_BYTES, MESSAGE_LOAN, MESSAGE_RECEIPT };

// A loan's ticket follows it, and then any bytes of the stream that come before the loan's.
struct envelope {
    process_id sender;
    uint32_t sequence, kind;
};

// Its key is cut to length, and has no data if the carrier sends bulk by itself.
struct ticket {
    int64_t bytes;
    struct memory_key key;
};

// A message to send, with or without a loan, or else a loan to fetch.
struct piece {
    struct cargo cargo;
    struct list link;
    struct sink sink; // of a fetch that later packets do not wait for
    bool posted, ends_parcel, owns_bulk, holds_key, awaits_receipt;
    _Alignas(8) char message[];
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
    int unreceipted;  // finished fetches
    bool blocked;     // by the last fetch
    struct map early; // by sequence
};

const struct carrier *carrier;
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

struct endpoint *relay_endpoint(struct peer *peer)
{
    struct relay *relay = peer->link;
    return peer->transport == &transport && is_connected(relay) ? &relay->endpoint : NULL;
}

// A carrier may be in the middle of anything, so these two leave the rest to the next poll.
void relay_fail(struct endpoint *endpoint, const char *cause)
{
    struct relay *relay = relay_of(endpoint);
    if (!is_broken(relay))
        relay->cause = duplicate_string(cause);
    mark_busy(relay);
}

void relay_done(struct cargo *cargo)
{
    cargo->pending--;
    mark_busy(relay_of(cargo->endpoint));
}

static bool went_well(struct relay *relay, status result)
{
    if (unlikely(result))
        relay_fail(&relay->endpoint, status_message(result));
    return result == OK;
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
        message_region = piece->cargo.message_region;
    }
    *piece = (struct piece){.cargo = {.endpoint = &relay->endpoint,
                                      .sequence = sequence,
                                      .message = piece->message,
                                      .message_region = message_region}};
    return piece;
}

static void piece_release_bulk(struct piece *piece)
{
    carrier_withdraw(&piece->cargo.bulk_region);
    if (piece->holds_key)
        carrier->close_key(&piece->cargo.place);
    piece->holds_key = false;
}

static void piece_free(struct piece *piece)
{
    piece_release_bulk(piece);
    if (piece->owns_bulk)
        free(piece->cargo.bulk);
    list_append(&spare_pieces, &piece->link);
}

static bool piece_is_done(const struct piece *piece)
{
    return piece->posted && piece->cargo.pending == 0 && !piece->awaits_receipt;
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
    piece->cargo.message_bytes = write_envelope(piece->message, sequence, kind);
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

static size_t ticket_bytes(const struct ticket *ticket)
{
    return offsetof(struct ticket, key) + memory_key_bytes(&ticket->key);
}

// Makes the buffer's own memory the cargo's bulk, if the carrier can use it where it lies.
static bool load_in_place(struct cargo *cargo, const struct buffer *buffer, int64_t offset)
{
    if (!buffer->layout)
        cargo->bulk = buffer->base + offset;
    else if (carrier->device_kind == device_kind)
        cargo->bulk = device_hand_over(buffer, offset, cargo->bulk_bytes);
    cargo->bulk_is_on_device = cargo->bulk && buffer->layout;
    return cargo->bulk;
}

static void lend(struct relay *relay, struct piece *piece, const struct buffer *payload, int64_t offset)
{
    struct cargo *cargo = &piece->cargo;
    cargo->bulk_bytes = smaller(payload->bytes - offset, carrier->bulk_bytes);
    piece->owns_bulk = !load_in_place(cargo, payload, offset);
    if (piece->owns_bulk) {
        cargo->bulk_bytes = smaller(cargo->bulk_bytes, PACKED_LOAN_BYTES);
        cargo->bulk = allocate((size_t)cargo->bulk_bytes);
        buffer_read(payload, offset, cargo->bulk, cargo->bulk_bytes);
    }
    struct ticket ticket = {.bytes = cargo->bulk_bytes};
    piece->awaits_receipt = !carrier->receive_bulk;
    if (piece->awaits_receipt)
        went_well(relay, carrier->expose(cargo->bulk, ticket.bytes, false, &cargo->bulk_region, &ticket.key));
    memcpy(cargo->message + cargo->message_bytes, &ticket, ticket_bytes(&ticket));
    cargo->message_bytes += ticket_bytes(&ticket);
}

// A parcel's `sent` counts its frame's bytes that are in pieces.
static void cut_piece(struct relay *relay, struct parcel *parcel)
{
    const struct buffer *payload = &parcel->payload;
    bool lends = payload->bytes > carrier->copied_bytes;
    struct piece *piece = queue_piece(relay, relay->next_out++, lends ? MESSAGE_LOAN : MESSAGE_BYTES);
    struct cargo *cargo = &piece->cargo;
    int64_t head_bytes = PREFIX_BYTES + parcel->header_bytes, offset = larger(0, parcel->sent - head_bytes);
    if (lends)
        lend(relay, piece, payload, offset);
    if (parcel->sent == 0)
        cargo->message_bytes += frame_write_head(cargo->message + cargo->message_bytes, parcel->kind,
                                                 parcel->header, parcel->header_bytes, payload->bytes);
    int64_t room = lends ? 0 : (int64_t)(carrier->message_bytes - cargo->message_bytes);
    int64_t copied = smaller(payload->bytes - offset, room);
    buffer_read(payload, offset, cargo->message + cargo->message_bytes, copied);
    cargo->message_bytes += (size_t)copied;
    offset += copied + cargo->bulk_bytes;
    parcel->sent = head_bytes + offset;
    piece->ends_parcel = offset == payload->bytes;
    transport_bytes[carrier->kind].sent += cargo->message_bytes + (uint64_t)cargo->bulk_bytes;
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
        piece->posted = is_connected(relay) && carrier->post(&piece->cargo);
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

static void post_fetch(struct relay *relay, struct piece *piece)
{
    if (!piece->posted && !is_broken(relay))
        piece->posted = (carrier->receive_bulk ? carrier->receive_bulk : carrier->get)(&piece->cargo);
}

static void start_fetch(struct relay *relay, uint32_t sequence, const struct ticket *ticket)
{
    struct sink *sink = &relay->endpoint.peer->sink;
    if (ticket->bytes <= 0 || ticket->bytes > sink->expected - sink->received) {
        relay_fail(&relay->endpoint, "it lent bytes that are in no packet");
        return;
    }
    struct piece *piece = piece_new(relay, sequence);
    struct cargo *cargo = &piece->cargo;
    cargo->bulk_bytes = ticket->bytes;
    piece->owns_bulk = sink->received + ticket->bytes > sink->buffer.bytes ||
                       !load_in_place(cargo, &sink->buffer, sink->received);
    if (piece->owns_bulk)
        cargo->bulk = allocate((size_t)ticket->bytes);
    // The data of a matched message concerns no later packet, so the next loan can be under way with it.
    relay->blocked = relay->reader.kind != PACKET_DATA || sink->received + ticket->bytes < sink->expected;
    if (!relay->blocked) {
        piece->sink = *sink;
        *sink = (struct sink){0};
    }
    list_append(&relay->fetches, &piece->link);
    if (is_connected(relay) && !carrier->receive_bulk)
        piece->holds_key = went_well(relay, carrier->open_key(cargo->endpoint, &ticket->key, &cargo->place));
    post_fetch(relay, piece);
    mark_busy(relay);
}

// Fetches finish in order, so a receipt covers the loans before it too.
static void send_receipt(struct relay *relay, uint32_t sequence)
{
    if (++relay->unreceipted < LOANS_PER_RECEIPT && !list_is_empty(&relay->fetches))
        return;
    relay->unreceipted = 0;
    post(relay, queue_piece(relay, sequence, MESSAGE_RECEIPT));
}

static void finish_fetch(struct relay *relay, struct piece *piece)
{
    struct peer *peer = relay->endpoint.peer;
    const struct cargo *cargo = &piece->cargo;
    struct sink current = peer->sink;
    bool has_own_sink = piece->sink.expected > 0;
    list_remove(&piece->link);
    transport_bytes[carrier->kind].received += (uint64_t)cargo->bulk_bytes;
    if (!carrier->receive_bulk)
        send_receipt(relay, cargo->sequence);
    if (has_own_sink)
        peer->sink = piece->sink;
    if (piece->owns_bulk)
        peer_deliver_more(peer, cargo->bulk, cargo->bulk_bytes);
    else
        peer_sink_filled(peer, cargo->bulk_bytes);
    if (has_own_sink)
        peer->sink = current;
    else
        relay->blocked = false;
    piece_free(piece);
}

// Returns how many of the bytes it takes up, which is more than there are if they hold no ticket.
static size_t read_ticket(struct ticket *ticket, const char *data, size_t bytes)
{
    *ticket = (struct ticket){0};
    memcpy(ticket, data, bytes < sizeof *ticket ? bytes : sizeof *ticket);
    return ticket->key.data_bytes <= KEY_BYTES_MAX ? ticket_bytes(ticket) : bytes + 1;
}

static void consume(struct relay *relay, const char *message, size_t bytes)
{
    struct envelope envelope;
    struct ticket ticket;
    memcpy(&envelope, message, sizeof envelope);
    size_t start = sizeof envelope;
    if (envelope.kind == MESSAGE_LOAN)
        start += read_ticket(&ticket, message + start, bytes - start);
    relay->next_in++;
    if (bytes < start || !frames_read(&relay->reader, relay->endpoint.peer, message + start, bytes - start))
        relay_fail(&relay->endpoint, "it sent something that is no packet");
    else if (envelope.kind == MESSAGE_LOAN)
        start_fetch(relay, envelope.sequence, &ticket);
}

static void take_receipt(struct relay *relay, uint32_t sequence)
{
    list_each(link, &relay->pieces) {
        struct piece *piece = container_of(link, struct piece, link);
        if ((int32_t)(sequence - piece->cargo.sequence) >= 0)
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
        post_fetch(relay, fetch);
        if (link == relay->fetches.next && piece_is_done(fetch) && !is_broken(relay)) {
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
    any |= one_sided_poll();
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
    one_sided_lose(peer);
    list_each(link, &relay->fetches) {
        struct piece *fetch = container_of(link, struct piece, link);
        if (fetch->cargo.pending)
            carrier->cancel(&fetch->cargo);
        piece_release_bulk(fetch);
        if (fetch->sink.done)
            fetch->sink.done(fetch->sink.subject, peer->failure);
    }
    if (!relay->address && carrier->disconnect)
        carrier->disconnect(&relay->endpoint);
    list_each(link, &relay->pieces)
        piece_release_bulk(container_of(link, struct piece, link));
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
    if (!armed || !list_is_empty(&busy) || one_sided_is_busy())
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
__attribute__((destructor)) static void stop(void)
{
    if (getpid() != owner || !engine_lock_at_exit())
        return;
    owner = 0;
    engine_remove_source(&source);
    for (size_t i = 0; i < relays.capacity; i++) {
        struct relay *relay = relays.slots[i].value;
        if (relay)
            peer_fail(relay->endpoint.peer, fail(MPI_ERR_OTHER, "this process is exiting"));
    }
    list_each(link, &spare_pieces)
        carrier_withdraw(&container_of(link, struct piece, link)->cargo.message_region);
    one_sided_stop();
    carrier->close();
    engine_unlock();
}

// An exit handler is sure to run before the libraries' destructors. But one that the program registered
// earlier runs later, and may still communicate and call MPI_Finalize.
static void stop_unless_in_use(void)
{
    if (!boot_is_in_use())
        stop();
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
    atexit(stop_unless_in_use);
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
