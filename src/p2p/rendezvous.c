// Long and synchronous messages. The sender offers; once a receive matches, the receiver either copies the
// data out of the sender's memory itself, or answers that it should be sent, or has the sender write one half
// while it reads the other.
#include "p2p/channel.h"
#include "transport/shm/huge_pages.h"
#include "transport/shm/shm.h"

// The header of PACKET_ANSWER.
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

// Below this, a system call costs more than a round trip.
enum { READ_BYTES_MIN = 4096 };

int64_t p2p_open_offers;

static void answer(struct channel *channel, uint64_t number, int64_t bytes)
{
    struct answer header = {number, bytes, 0};
    peer_send_copy(channel->peer, PACKET_ANSWER, &header, sizeof header, NULL, 0);
}

static bool is_in_huge_pages(const struct peer *peer, const struct buffer *buffer)
{
    return peer->transport->choose_copying && !buffer->layout && buffer->bytes > EAGER_BYTES_MAX &&
           huge_pages_carry(buffer->base, buffer->bytes);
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

void rendezvous_offer(struct transfer *send, bool attended)
{
    struct channel *channel = send->channel;
    struct offer offer = {
        envelope_for(send->address, &send->signature), send->buffer.layout ? 0 : (uintptr_t)send->buffer.base,
        (uint64_t)send->buffer.bytes, attended, is_in_huge_pages(channel->peer, &send->buffer)};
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

void on_answer(struct peer *from, const struct packet *packet)
{
    const struct answer *header = packet->header;
    if (header->bytes == ANSWER_WRITE_HALF) {
        write_half(from, header);
        return;
    }
    struct transfer *send = map_remove(&channel_of(from)->offered, header->offer_number);
    if (!send)
        return;
    p2p_open_offers--;
    int64_t bytes = smaller(header->bytes, send->buffer.bytes);
    if (header->bytes == ANSWER_HALF_TAKEN)
        bytes = send->stage == STAGE_HALF_WRITTEN ? 0 : send->buffer.bytes;
    send->stage = STAGE_UNDER_WAY;
    if (header->bytes > 0 || header->bytes == ANSWER_HALF_TAKEN) {
        parcel_address(&send->parcel, PACKET_DATA, &header->offer_number, sizeof header->offer_number);
        send_payload(send, bytes);
    } else {
        send->request.status.cancelled = header->bytes == ANSWER_WITHDRAWN;
        request_complete(&send->request, OK);
    }
}

void p2p_attend(struct request *const *requests, int count)
{
    int64_t included = 0;
    for (int i = 0; i < count; i++)
        included += requests[i] && !requests[i]->done && requests[i]->type->describe == p2p_describe_send &&
                    ((const struct transfer *)requests[i])->stage >= STAGE_OFFERED;
    shm_set_attending(included == p2p_open_offers);
}

void p2p_stop_attending(void)
{
    shm_set_attending(false);
}

// ---- The receiver

static enum copying choose_copying(const struct transfer *receive, const struct offer *offer, int64_t bytes)
{
    struct peer *peer = receive->channel->peer;
    if (!peer->transport->read_remote || !offer->address || receive->buffer.layout || bytes < READ_BYTES_MIN)
        return SENDER_SENDS;
    if (!peer->transport->choose_copying)
        return RECEIVER_READS;
    struct buffer room = buffer_of_bytes(receive->buffer.base, bytes);
    bool both_ways = p2p_open_offers > 0,
         may_split = !both_ways && !job.crowded && bytes == (int64_t)offer->bytes;
    return peer->transport->choose_copying(
        peer, (struct long_message){offer->attended, both_ways, offer->in_huge_pages,
                                    may_split && is_in_huge_pages(peer, &room)});
}

// Returns what to answer.
static int64_t fetch(const struct transfer *receive, const struct offer *offer, uint64_t number)
{
    struct peer *peer = receive->channel->peer;
    char *base = receive->buffer.base;
    int64_t bytes = receive->request.status.bytes;
    enum copying copying = choose_copying(receive, offer, bytes);
    if (copying == SENDER_SENDS)
        return bytes;
    if (copying == RECEIVER_READS)
        return peer->transport->read_remote(peer, base, offer->address, (size_t)bytes) ? ANSWER_TAKEN : bytes;
    struct answer request = {number, ANSWER_WRITE_HALF, (uintptr_t)base};
    peer_send_copy(peer, PACKET_ANSWER, &request, sizeof request, NULL, 0);
    struct half half = own_half(peer, bytes);
    return peer->transport->read_remote(peer, base + half.start, offer->address + half.start, half.bytes)
               ? ANSWER_HALF_TAKEN
               : bytes;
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

void on_data(struct peer *from, const struct packet *packet)
{
    struct transfer *receive = take_awaiting(channel_of(from));
    if (receive)
        peer_receive_into(from, packet, &receive->buffer, receive_complete, receive);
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
