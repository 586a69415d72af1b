// Long and synchronous messages. The sender offers; once a receive matches, the receiver either copies the
// data out of the sender's memory itself, or answers that it should be sent, or has the sender write one half
// while it reads the other. Between devices of one host, the answer invites the sender to write the data into
// place, after which it sends none.
#include "base/device/sharing.h"
#include "base/settings.h"
#include "p2p/channel.h"
#include "transport/shm/huge_pages.h"
#include "transport/shm/shm.h"

// The header of PACKET_ANSWER. Its payload, if any, is a `struct invitation`.
struct answer {
    uint64_t offer_number;
    int64_t bytes;    // how many to send, or one of these
    uint64_t address; // of the receiver's buffer
};
enum {
    ANSWER_TAKEN = 0,
    ANSWER_WITHDRAWN = -1,
    ANSWER_WRITE_HALF = -2, // another answer follows
    ANSWER_HALF_TAKEN = -3, // the sender's data packet is empty if it could write its half
};

// The header of PACKET_DATA.
struct delivery {
    uint64_t offer_number : 63, is_lent : 1; // if so, the receiver answers again once it has everything
};

// Below this, a system call costs more than a round trip.
enum { READ_BYTES_MIN = 4096 };

// Below this, it is not worth finding out where a buffer lies.
enum { QUICK_BYTES_MIN = 16 << 10 };

// In place of an offer's address.
enum { OFFER_SCATTERED = 0, OFFER_ON_DEVICE = 1 };

int64_t p2p_open_offers;

static void answer(struct channel *channel, uint64_t number, int64_t bytes)
{
    struct answer header = {number, bytes, 0};
    peer_send_copy(channel->peer, PACKET_ANSWER, &header, sizeof header, NULL, 0);
}

// How a peer gets at a buffer.
struct reach {
    uint64_t address; // or one of the marks above
    bool is_quick;
};

static struct reach reach_of(const struct peer *peer, const struct buffer *buffer)
{
    if (buffer->layout)
        return (struct reach){buffer_is_on_device(buffer) ? OFFER_ON_DEVICE : OFFER_SCATTERED, false};
    if (!peer->transport->choose_copying || buffer->bytes < QUICK_BYTES_MIN)
        return (struct reach){(uintptr_t)buffer->base, false};
    return (struct reach){(uintptr_t)buffer->base, huge_pages_carry(buffer->base, buffer->bytes)};
}

bool p2p_is_quick_to_reach(const struct peer *peer, const struct buffer *buffer)
{
    return buffer->bytes > EAGER_BYTES_MAX && reach_of(peer, buffer).is_quick;
}

struct half {
    size_t start, bytes;
};

// Each rank of a pair copies the same half whichever way a message goes, and so finds more in its cache.
static struct half own_half(const struct peer *peer, int64_t bytes)
{
    size_t middle = (size_t)round_up(bytes / 2, CACHE_LINE);
    return process_rank(peer->process) > job.rank ? (struct half){0, middle}
                                                  : (struct half){middle, (size_t)bytes - middle};
}

// ---- The sender

void rendezvous_offer(struct transfer *send)
{
    struct channel *channel = send->channel;
    struct reach reach = reach_of(channel->peer, &send->buffer);
    struct offer offer = {.envelope = envelope_for(send->address, &send->signature),
                          .address = reach.address,
                          .bytes = (uint64_t)send->buffer.bytes,
                          .attended = !!(send->mode & SEND_ATTENDED),
                          .is_quick = reach.is_quick,
                          .among_many = !!(send->mode & SEND_AMONG_MANY)};
    send->stage = STAGE_OFFERED;
    send->order = channel->offers_sent++;
    map_put(&channel->offered, send->order, send);
    p2p_open_offers++;
    peer_send_copy(channel->peer, PACKET_OFFER, &offer, sizeof offer, NULL, 0);
}

static void write_half(struct peer *peer, const struct answer *request)
{
    struct transfer *send = map_get(&channel_of(peer)->offered, request->offer_number);
    if (!send || !peer->transport->write_remote)
        return;
    struct half half = own_half(peer, send->buffer.bytes);
    if (peer->transport->write_remote(peer, request->address + half.start, send->buffer.base + half.start,
                                      half.bytes))
        send->stage = STAGE_HALF_WRITTEN;
}

// The send ends with the receiver's next answer, or with the peer's failure.
static void on_lent_parcel_sent(UNUSED struct parcel *parcel, UNUSED status result)
{
}

static bool lend(struct peer *peer, const struct answer *request)
{
    if (!peer->transport->takes_loans || request->bytes <= peer->transport->eager_bytes ||
        !settings.single_copy)
        return false;
    struct transfer *send = map_get(&channel_of(peer)->offered, request->offer_number);
    if (!send || send->buffer.layout)
        return false;
    parcel_address(&send->parcel, PACKET_DATA, &(struct delivery){request->offer_number, true},
                   sizeof(struct delivery));
    send->stage = STAGE_LENT;
    send->parcel.is_lent = true;
    send->parcel.payload = buffer_of_bytes(send->buffer.base, smaller(request->bytes, send->buffer.bytes));
    send->parcel.done = on_lent_parcel_sent;
    peer_send(peer, &send->parcel);
    return true;
}

static bool accept_invitation(const struct peer *peer, const struct packet *packet, const struct buffer *data,
                              int64_t bytes)
{
    struct invitation invitation;
    if (packet->present != sizeof invitation)
        return false;
    memcpy(&invitation, packet->data, sizeof invitation);
    bool is_self = peer->process == process_in_job(job.id, job.rank);
    return device_accept(&invitation, is_self ? 0 : peer->process, data, bytes);
}

void on_answer(struct peer *from, const struct packet *packet)
{
    const struct answer *header = packet->header;
    if (header->bytes == ANSWER_WRITE_HALF) {
        write_half(from, header);
        return;
    }
    if (lend(from, header))
        return;
    struct transfer *send = map_remove(&channel_of(from)->offered, header->offer_number);
    if (!send)
        return;
    p2p_open_offers--;
    int64_t bytes = smaller(header->bytes, send->buffer.bytes);
    if (header->bytes == ANSWER_HALF_TAKEN)
        bytes = send->stage == STAGE_HALF_WRITTEN ? 0 : send->buffer.bytes;
    send->stage = STAGE_UNDER_WAY;
    if (header->bytes > 0 || header->bytes == ANSWER_HALF_TAKEN) {
        parcel_address(&send->parcel, PACKET_DATA, &(struct delivery){header->offer_number, false},
                       sizeof(struct delivery));
        send_payload(send, accept_invitation(from, packet, &send->buffer, bytes) ? 0 : bytes);
    } else {
        send->request.status.cancelled = header->bytes == ANSWER_WITHDRAWN;
        request_complete(&send->request, OK);
    }
}

int p2p_count_offers(const struct request *send)
{
    return ((const struct transfer *)send)->stage >= STAGE_OFFERED;
}

void p2p_attend(struct request *const *requests, int count)
{
    int64_t included = 0;
    for (int i = 0; i < count; i++)
        if (requests[i] && !requests[i]->done && requests[i]->type->count_offers)
            included += requests[i]->type->count_offers(requests[i]);
    shm_set_attending(included == p2p_open_offers);
}

void p2p_stop_attending(void)
{
    shm_set_attending(false);
}

// ---- The receiver

// Returns what to answer.
static int64_t fetch(const struct transfer *receive, const struct offer *offer, uint64_t number)
{
    struct peer *peer = receive->channel->peer;
    char *base = receive->buffer.base;
    int64_t bytes = receive->request.status.bytes;
    if (!peer->transport->read_remote || offer->address <= OFFER_ON_DEVICE || receive->buffer.layout ||
        bytes < READ_BYTES_MIN)
        return bytes;
    bool both_ways = p2p_open_offers > 0,
         may_halve = !both_ways && !job.crowded && bytes == (int64_t)offer->bytes;
    struct buffer room = buffer_of_bytes(base, may_halve ? bytes : 0);
    struct reach reach = reach_of(peer, &room);
    int64_t batch_bytes = offer->among_many ? bytes * receive->address.comm->peer_count : 0;
    struct long_message message = {batch_bytes, offer->attended, both_ways, offer->is_quick, reach.is_quick};
    enum copying copying =
        peer->transport->choose_copying ? peer->transport->choose_copying(peer, message) : RECEIVER_READS;
    if (copying == SENDER_SENDS)
        return bytes;
    if (copying == RECEIVER_READS)
        return peer->transport->read_remote(peer, base, offer->address, (size_t)bytes) ? ANSWER_TAKEN : bytes;
    if (copying == RECEIVER_STREAMS)
        return peer->transport->stream_remote(peer, base, offer->address, (size_t)bytes) ? ANSWER_TAKEN
                                                                                         : bytes;
    struct answer request = {number, ANSWER_WRITE_HALF, reach.address};
    peer_send_copy(peer, PACKET_ANSWER, &request, sizeof request, NULL, 0);
    struct half half = own_half(peer, bytes);
    return peer->transport->read_remote(peer, base + half.start, offer->address + half.start, half.bytes)
               ? ANSWER_HALF_TAKEN
               : bytes;
}

// A transport that can read a peer's memory is one within the host.
static bool invite(const struct transfer *receive, struct answer header)
{
    struct peer *peer = receive->channel->peer;
    struct invitation invitation;
    if (!peer->transport->read_remote || !device_invite(&receive->buffer, header.bytes, &invitation))
        return false;
    peer_send_copy(peer, PACKET_ANSWER, &header, sizeof header, &invitation, sizeof invitation);
    return true;
}

void rendezvous_accept(struct transfer *receive, const struct offer *offer, uint64_t number)
{
    struct channel *channel = receive->channel;
    if (channel->peer->failure) {
        receive_complete(receive, channel->peer->failure);
        return;
    }
    int64_t wanted = fetch(receive, offer, number);
    if (wanted != ANSWER_TAKEN)
        list_append(&channel->awaiting_data, &receive->entry.link);
    if (offer->address != OFFER_ON_DEVICE || wanted <= 0 ||
        !invite(receive, (struct answer){number, wanted, 0}))
        answer(channel, number, wanted);
    if (wanted == ANSWER_TAKEN)
        receive_complete(receive, OK);
}

static struct transfer *take_awaiting(struct channel *channel)
{
    if (list_is_empty(&channel->awaiting_data))
        return NULL;
    struct transfer *receive = transfer_at(channel->awaiting_data.next);
    list_remove(&receive->entry.link);
    return receive;
}

static void give_back(void *subject, status result)
{
    struct transfer *receive = subject;
    answer(receive->channel, receive->order, ANSWER_TAKEN);
    receive_complete(receive, result);
}

void on_data(struct peer *from, const struct packet *packet)
{
    const struct delivery *header = packet->header;
    struct transfer *receive = take_awaiting(channel_of(from));
    if (!receive)
        return;
    receive->order = header->offer_number;
    peer_receive_into(from, packet, &receive->buffer, header->is_lent ? give_back : receive_complete,
                      receive);
}

void rendezvous_withdraw(struct channel *channel, uint64_t number)
{
    if (early_withdraw_offer(channel, number))
        answer(channel, number, ANSWER_WITHDRAWN);
}

void rendezvous_fail(struct channel *channel)
{
    struct map offered = channel->offered;
    channel->offered = (struct map){0};
    p2p_open_offers -= (int64_t)offered.count;
    for (size_t i = 0; i < offered.capacity; i++)
        if (offered.slots[i].value)
            request_complete(offered.slots[i].value, channel->peer->failure);
    map_clear(&offered);
    for (struct transfer *receive; (receive = take_awaiting(channel));)
        receive_complete(receive, channel->peer->failure);
}
