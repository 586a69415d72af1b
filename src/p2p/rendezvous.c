// Long and synchronous messages. The sender offers; once a receive matches, the receiver either copies the
// data out of the sender's memory itself, or answers that it should be sent.
#include "p2p/channel.h"
#include "transport/shm/shm.h"

// The header of PACKET_ANSWER.
struct answer {
    uint64_t offer_number;
    int64_t bytes; // how many to send, or one of these
};
enum { ANSWER_TAKEN = 0, ANSWER_WITHDRAWN = -1 };

// Below this, a system call costs more than a round trip.
enum { READ_BYTES_MIN = 4096 };

int64_t p2p_open_offers;

static void answer(struct channel *channel, uint64_t number, int64_t bytes)
{
    struct answer header = {number, bytes};
    peer_send_copy(channel->peer, PACKET_ANSWER, &header, sizeof header, NULL, 0);
}

// ---- The sender

void rendezvous_offer(struct transfer *send, bool attended)
{
    struct channel *channel = send->channel;
    struct offer offer = {envelope_for(send->address, &send->signature),
                          send->buffer.layout ? 0 : (uintptr_t)send->buffer.base,
                          (uint64_t)send->buffer.bytes, attended};
    send->stage = STAGE_OFFERED;
    send->order = channel->offers_sent++;
    map_put(&channel->offered, send->order, send);
    p2p_open_offers++;
    peer_send_copy(channel->peer, PACKET_OFFER, &offer, sizeof offer, NULL, 0);
}

void on_answer(struct peer *from, const struct packet *packet)
{
    const struct answer *header = packet->header;
    struct transfer *send = map_remove(&channel_of(from)->offered, header->offer_number);
    if (!send)
        return;
    p2p_open_offers--;
    send->stage = STAGE_UNDER_WAY;
    if (header->bytes > 0) {
        parcel_address(&send->parcel, PACKET_DATA, &header->offer_number, sizeof header->offer_number);
        send_payload(send, smaller(header->bytes, send->buffer.bytes));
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
                    ((const struct transfer *)requests[i])->stage == STAGE_OFFERED;
    shm_set_attending(included == p2p_open_offers);
}

void p2p_stop_attending(void)
{
    shm_set_attending(false);
}

// ---- The receiver

static bool read_from_sender(const struct transfer *receive, const struct offer *offer, int64_t bytes)
{
    struct peer *peer = receive->channel->peer;
    const struct transport *transport = peer->transport;
    if (!transport->read_remote || !offer->address || receive->buffer.layout || bytes < READ_BYTES_MIN)
        return false;
    if (transport->prefers_sending && transport->prefers_sending(peer, offer->attended, p2p_open_offers > 0))
        return false;
    return transport->read_remote(peer, receive->buffer.base, offer->address, (size_t)bytes);
}

void rendezvous_accept(struct transfer *receive, const struct offer *offer, uint64_t number)
{
    struct channel *channel = receive->channel;
    int64_t bytes = receive->request.status.bytes;
    if (channel->peer->failure) {
        receive_complete(receive, channel->peer->failure);
    } else if (bytes == 0 || read_from_sender(receive, offer, bytes)) {
        answer(channel, number, ANSWER_TAKEN);
        receive_complete(receive, OK);
    } else {
        list_append(&channel->awaiting_data, &receive->entry.link);
        answer(channel, number, bytes);
    }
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
