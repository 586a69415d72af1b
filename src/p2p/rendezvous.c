// Long and synchronous messages. The sender sends an RTS, and once a receive matches it, one of these
// follows:
//
//   receiver reads      sender sends        each copies half              zero-copy (TCP)
//   RTS -->             RTS -->             RTS -->                       RTS -->
//       (reads)             <-- CTS             <-- CTS: write half           <-- CTS
//       <-- FIN         DATA -->            (writes)  (reads)             DATA -->
//                                               <-- CTS: half taken           <-- FIN
//                                           DATA, empty -->
//
// A short synchronous message travels with its RTS, and needs only the FIN. So may a long one on an
// oversubscribed host, where each packet costs a round of context switches. If no receive awaits that one,
// its data is dropped, and one of the exchanges above follows.
//
// Over RDMA and over several TCP rails the receiver reads too: see pull.h. Between devices of one host, the
// CTS invites the sender to write the data into place, and DATA is empty. If DATA declines the invitation,
// another CTS follows: see device/sharing.h.
#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "device/sharing.h"
#include "p2p/channel.h"
#include "p2p/pull.h"
#include "transport/staging.h"

#include <sys/mman.h>

// The header of PACKET_CTS. Its payload, if any, is a `struct invitation`.
struct cts {
    uint64_t rts_number;
    int64_t bytes;    // how many to send, or a CTS_ value
    uint64_t address; // of the receiver's buffer
};
enum {
    CTS_WRITE_HALF = -1, // another CTS follows
    CTS_HALF_TAKEN = -2, // the sender's DATA is empty if it could write its half
};

// The header of PACKET_DATA.
struct data_header {
    uint64_t rts_number : 62, wants_fin : 1, declines : 1;
};

// The header of PACKET_FIN.
struct fin {
    uint64_t rts_number : 62, is_cancelled : 1, has_read : 1;
};

// Shorter messages would not repay moving their buffers into huge pages.
enum { QUICK_BYTES_MIN = 2 << 20 };

// In place of an address in an RTS.
enum { NONCONTIGUOUS = 0, ON_DEVICE = 1 };

static uint64_t address_for_peer(const struct buffer *buffer)
{
    return !buffer->layout               ? (uintptr_t)buffer->base
           : buffer_is_on_device(buffer) ? ON_DEVICE
                                         : NONCONTIGUOUS;
}

bool p2p_is_quick_to_reach(const struct peer *peer, const struct buffer *buffer)
{
    return !buffer->layout && peer->transport->is_quick_to_reach && buffer->bytes >= QUICK_BYTES_MIN &&
           peer->transport->is_quick_to_reach(buffer->base, buffer->bytes);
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

// The send ends with the receiver's FIN, or with the peer's failure.
static void await_fin(UNUSED struct send_descriptor *desc, UNUSED status result)
{
}

static bool may_bring_long_data(const struct transfer *send)
{
    enum { BYTES_MAX = 768 << 10 };
    return job.oversubscribed && send->channel->peer->transport->choose_copying &&
           (send->mode & (SEND_ATTENDED | SEND_AMONG_MANY)) == SEND_ATTENDED &&
           !buffer_is_on_device(&send->buffer) && send->buffer.bytes > RTS_PAYLOAD_MAX &&
           send->buffer.bytes <= BYTES_MAX;
}

// A receiver that was late for one RTS with `brings_data` will probably be late for the next few too.
static void note_data_was_wanted_later(struct channel *channel, uint64_t rts_number)
{
    if (rts_number + 1 == channel->last_bringing)
        channel->bringing_pause = 7;
}

void rendezvous_start(struct transfer *send)
{
    struct channel *channel = send->channel;
    struct rts rts = {.envelope = envelope_for(send->address, &send->signature),
                      .address = address_for_peer(&send->buffer),
                      .bytes = (uint64_t)send->buffer.bytes,
                      .attended = !!(send->mode & SEND_ATTENDED),
                      .is_quick = p2p_is_quick_to_reach(channel->peer, &send->buffer),
                      .among_many = !!(send->mode & SEND_AMONG_MANY)};
    send->stage = STAGE_AWAITS_CTS;
    send->order = channel->rts_sent++;
    map_put(&channel->rendezvous, send->order, send);
    channel->matcher->rendezvous_sends++;
    if (may_bring_long_data(send) && channel->bringing_pause-- == 0) {
        channel->bringing_pause = 0;
        channel->last_bringing = channel->rts_sent;
        rts.brings_data = true;
        desc_set_header(&send->desc, PACKET_RTS, &rts, sizeof rts);
        send->desc.payload = send->buffer;
        send->desc.done = await_fin;
        peer_send(channel->peer, &send->desc);
        return;
    }
    bool has_data = !send->buffer.layout && send->buffer.bytes <= RTS_PAYLOAD_MAX;
    const struct memory_key *key = channel->peer->transport->is_local ? NULL : pull_export(send);
    if (key)
        peer_send_copy(channel->peer, PACKET_RTS, &rts, sizeof rts, key, memory_key_bytes(key));
    else
        peer_send_copy(channel->peer, PACKET_RTS, &rts, sizeof rts, send->buffer.base,
                       has_data ? (size_t)send->buffer.bytes : 0);
}

static void end_rendezvous(struct transfer *send)
{
    if (send->channel->exports.count > 0)
        pull_end_export(send);
    map_remove(&send->channel->rendezvous, send->order);
    send->channel->matcher->rendezvous_sends--;
    send->stage = STAGE_UNDER_WAY;
}

static void address_data(struct transfer *send, bool wants_fin)
{
    desc_set_header(&send->desc, PACKET_DATA, &(struct data_header){send->order, .wants_fin = wants_fin},
                    sizeof(struct data_header));
}

static void write_half(struct transfer *send, uint64_t address)
{
    struct peer *peer = send->channel->peer;
    struct half half = own_half(peer, send->buffer.bytes);
    if (peer->transport->write_remote &&
        peer->transport->write_remote(peer, address + half.start, send->buffer.base + half.start, half.bytes))
        send->stage = STAGE_HALF_WRITTEN;
}

// A zero-copy send must wait for the FIN. That pays for a very long message, and costs nothing in a one-way
// burst, where later messages fill the wait.
static bool send_zero_copy(struct transfer *send, int64_t bytes)
{
    enum { BURST_MIN = 4 };
    struct peer *peer = send->channel->peer;
    bool is_in_burst = send->channel->rendezvous.count >= BURST_MIN && !channel_is_receiving(send->channel);
    int64_t least = is_in_burst ? UNASKED_BYTES_MAX : ZERO_COPY_BYTES_MIN;
    if (!peer->transport->has_zero_copy || bytes < least || !settings.single_copy || send->buffer.layout)
        return false;
    address_data(send, true);
    send->stage = STAGE_ZERO_COPY;
    send->desc.is_stable = send->desc.is_zero_copy = true;
    send->desc.payload = buffer_of_bytes(send->buffer.base, bytes);
    send->desc.done = await_fin;
    peer_send(peer, &send->desc);
    return true;
}

void on_cts(struct peer *from, const struct packet *packet)
{
    const struct cts *cts = packet->header;
    struct transfer *send = map_get(&channel_of(from)->rendezvous, cts->rts_number);
    if (!send)
        return;
    note_data_was_wanted_later(send->channel, send->order);
    if (cts->bytes == CTS_WRITE_HALF) {
        write_half(send, cts->address);
        return;
    }
    int64_t bytes = smaller(cts->bytes, send->buffer.bytes);
    if (cts->bytes == CTS_HALF_TAKEN)
        bytes = send->stage == STAGE_HALF_WRITTEN ? 0 : send->buffer.bytes;
    if (send_zero_copy(send, bytes))
        return;
    enum invitation_reply reply = peer_accept_invitation(from, packet, &send->buffer, bytes);
    if (reply == INVITATION_DECLINED) {
        struct data_header header = {send->order, .declines = true};
        peer_send_copy(from, PACKET_DATA, &header, sizeof header, NULL, 0);
        return;
    }
    end_rendezvous(send);
    address_data(send, false);
    send_payload(send, reply == INVITATION_WRITTEN ? 0 : bytes);
}

void on_fin(struct peer *from, const struct packet *packet)
{
    const struct fin *fin = packet->header;
    struct transfer *send = map_get(&channel_of(from)->rendezvous, fin->rts_number);
    if (!send)
        return;
    if (fin->has_read)
        note_data_was_wanted_later(send->channel, send->order);
    end_rendezvous(send);
    status refusal = unlikely(fin->is_cancelled) ? send->address.comm->refusal : OK;
    send->request.status.cancelled = fin->is_cancelled && !refusal;
    request_complete(&send->request, refusal);
}

int p2p_count_rendezvous(const struct request *send)
{
    return ((const struct transfer *)send)->stage >= STAGE_AWAITS_CTS;
}

// A long receive is probably one half of an exchange, so waiting for it counts as waiting for all sends.
int p2p_count_rendezvous_of_receive(const struct request *receive)
{
    const struct transfer *transfer = (const void *)receive;
    bool is_long = transfer->buffer.bytes > UNASKED_BYTES_MAX;
    return is_long ? (int)comm_matcher(transfer->address.comm)->rendezvous_sends : 0;
}

static bool includes_every_rendezvous(const struct worker *worker, struct request *const *requests, int count)
{
    int64_t included = 0;
    for (int i = 0; i < count; i++) {
        const struct request *request = requests[i];
        if (request && !request->done && request->object.workers & worker->self &&
            request->type->count_rendezvous)
            included += request->type->count_rendezvous(request);
    }
    return included >= worker->matcher->rendezvous_sends;
}

static ALWAYS_INLINE worker_set attend(struct request *const *requests, int count)
{
    worker_set held = held_workers(), attended = 0;
    each_worker(worker, held) {
        if (worker->matcher->rendezvous_sends && includes_every_rendezvous(worker, requests, count)) {
            worker_set_attending(worker, true);
            attended |= worker->self;
        }
    }
    return attended;
}

static void end_attending(worker_set attended)
{
    each_worker(worker, attended)
        worker_set_attending(worker, false);
}

bool p2p_poll(const struct wait *wait, struct request *const *requests, int count)
{
    worker_set attended = attend(requests, count);
    bool is_over = engine_poll_pending(wait);
    end_attending(attended);
    return is_over;
}

void p2p_wait_for_any(const struct wait *wait, struct request *const *requests, int count)
{
    worker_set attended = attend(requests, count);
    engine_wait(wait);
    end_attending(attended);
}

void p2p_wait_for_all(const struct wait *wait, struct request *const *requests, int count)
{
    for (int i = 0; i < count; i++)
        if (requests[i] && !requests[i]->done)
            requests[i]->awaited = true;
    worker_set held = held_workers();
    each_worker(worker, held)
        worker->waits++;
    p2p_wait_for_any(wait, requests, count);
}

bool p2p_has_rendezvous(const struct request *request)
{
    return worker_in(request->object.workers)->matcher->rendezvous_sends > 0;
}

// ---- The receiver

static void send_fin(struct channel *channel, struct fin fin)
{
    peer_send_copy(channel->peer, PACKET_FIN, &fin, sizeof fin, NULL, 0);
}

// A receive sends no data, so it reuses fields: `desc.header` keeps the RTS, `desc.sent` the time of the
// first attempt to choose a copying method, and `mode` this flag.
enum { QUICK_TO_WRITE = 1 };

static const struct rts *rts_of(const struct transfer *receive)
{
    return (const void *)receive->desc.header;
}

static enum copying choose_copying(const struct transfer *receive, int64_t waited)
{
    struct peer *peer = receive->channel->peer;
    const struct rts *rts = rts_of(receive);
    int64_t bytes = receive->request.status.bytes;
    if (!peer->transport->read_remote || rts->address <= ON_DEVICE || receive->buffer.layout ||
        bytes <= RTS_PAYLOAD_MAX)
        return SENDER_SENDS;
    if (!peer->transport->choose_copying)
        return RECEIVER_READS;
    bool both_ways = receive->channel->matcher->rendezvous_sends > 0;
    return peer->transport->choose_copying(
        peer, (struct long_message){.bytes = bytes,
                                    .among_many = rts->among_many,
                                    .waited = waited,
                                    .attended = rts->attended,
                                    .quick_to_read = rts->is_quick,
                                    .quick_to_write = !both_ways && receive->mode == QUICK_TO_WRITE &&
                                                      bytes == (int64_t)rts->bytes});
}

// Reads what it can from the sender's memory. Returns `bytes` for the CTS, or 0 if no data is missing.
static int64_t fetch(const struct transfer *receive, enum copying copying)
{
    struct peer *peer = receive->channel->peer;
    const struct transport *transport = peer->transport;
    uint64_t address = rts_of(receive)->address;
    char *base = receive->buffer.base;
    int64_t bytes = receive->request.status.bytes;
    if (copying == SENDER_SENDS)
        return bytes;
    if (copying != EACH_COPIES_HALF)
        return (copying == RECEIVER_READS ? transport->read_remote
                                          : transport->stream_remote)(peer, base, address, (size_t)bytes)
                   ? 0
                   : bytes;
    struct cts cts = {receive->order, CTS_WRITE_HALF, (uintptr_t)base};
    peer_send_copy(peer, PACKET_CTS, &cts, sizeof cts, NULL, 0);
    struct half half = own_half(peer, bytes);
    return transport->read_remote(peer, base + half.start, address + half.start, half.bytes) ? CTS_HALF_TAKEN
                                                                                             : bytes;
}

// Programs often receive into memory that they have just allocated. The kernel provides its pages about twice
// as fast in one call as fault by fault (from Linux 5.14). After 31 resident buffers in a row, only every
// 31st is checked.
static void provide_pages(char *base, int64_t bytes)
{
    enum { PAGE = 4096, POPULATE_WRITE = 23, BYTES_MIN = 256 << 10, TRUSTED = 31 };
    char *first = base + -(uintptr_t)base % PAGE;
    size_t length = (size_t)(base + bytes - first) / PAGE * PAGE;
    unsigned char is_resident = 1;
    static THREAD_LOCAL unsigned resident_in_a_row;
    if (bytes < BYTES_MIN || (++resident_in_a_row > TRUSTED && resident_in_a_row % TRUSTED))
        return;
    if (mincore(first + length / 2 / PAGE * PAGE, 1, &is_resident) == 0 && !(is_resident & 1)) {
        resident_in_a_row = 0;
        madvise(first, length, POPULATE_WRITE);
    }
}

static void send_cts(struct transfer *receive, int64_t bytes, bool was_declined)
{
    struct peer *peer = receive->channel->peer;
    struct cts cts = {receive->order, bytes, 0};
    SCOPED struct invitation *invitation =
        rts_of(receive)->address == ON_DEVICE && peer->transport->is_local
            ? device_invite(&receive->buffer, bytes, peer->process, was_declined)
            : NULL;
    list_append(&receive->channel->awaiting_data, &receive->entry.link);
    peer_send_copy(peer, PACKET_CTS, &cts, sizeof cts, invitation,
                   invitation ? invitation_bytes(invitation) : 0);
}

static void reply_to_rts(struct transfer *receive, enum copying copying)
{
    struct channel *channel = receive->channel;
    struct peer *peer = channel->peer;
    int64_t bytes = fetch(receive, copying);
    if (bytes == 0) {
        send_fin(channel, (struct fin){receive->order, .has_read = true});
        receive_complete(receive, OK);
        return;
    }
    int64_t fresh_bytes = receive->buffer.layout ? 0 : bytes;
    char *base = receive->buffer.base;
    send_cts(receive, bytes, false);
    if (fresh_bytes > 0 && !peer->failure)
        provide_pages(base, fresh_bytes);
}

void rendezvous_decide(struct task *task)
{
    struct matcher *matcher = container_of(task, struct matcher, deciding);
    int64_t now = clock_now();
    list_each_safely(link, &matcher->undecided) {
        struct transfer *receive = transfer_at(link);
        struct peer *peer = receive->channel->peer;
        if (!receive->desc.sent)
            receive->desc.sent = now;
        enum copying copying =
            peer->failure ? SENDER_SENDS : choose_copying(receive, now - receive->desc.sent);
        if (copying == UNDECIDED)
            continue;
        list_remove(link);
        if (peer->failure)
            receive_complete(receive, peer->failure);
        else
            reply_to_rts(receive, copying);
    }
    if (!list_is_empty(&matcher->undecided))
        engine_queue(task);
}

static void complete_with_fin(void *subject, status result)
{
    struct transfer *receive = subject;
    send_fin(receive->channel, (struct fin){.rts_number = receive->order});
    receive_complete(receive, result);
}

void rendezvous_take_data(struct transfer *receive, uint64_t number, const struct packet *packet)
{
    receive->order = number;
    if (!receive->buffer.layout)
        provide_pages(receive->buffer.base, receive->request.status.bytes);
    peer_receive_into(receive->channel->peer, packet, &receive->buffer, complete_with_fin, receive);
}

// Within a host, a task chooses the copying method later. The call that posts a nonblocking receive then
// returns at once, and by the time of the choice the program has usually started the rest of its exchange.
void rendezvous_accept(struct transfer *receive, const struct rts *rts, uint64_t number, const void *data)
{
    struct channel *channel = receive->channel;
    struct peer *peer = channel->peer;
    if (peer->failure) {
        receive_complete(receive, peer->failure);
        return;
    }
    if (data) {
        send_fin(channel, (struct fin){.rts_number = number});
        buffer_write(&receive->buffer, 0, data, receive->request.status.bytes);
        receive_complete(receive, OK);
        return;
    }
    if (channel->keys.count > 0 && pull_start(receive, number, complete_with_fin))
        return;
    memcpy(receive->desc.header, rts, sizeof *rts);
    receive->order = number;
    receive->desc.sent = 0;
    receive->mode = 0;
    if (!peer->transport->choose_copying || receive->buffer.layout || job.oversubscribed) {
        reply_to_rts(receive, choose_copying(receive, 0));
        return;
    }
    struct buffer room = buffer_of_bytes(receive->buffer.base, receive->request.status.bytes);
    receive->mode =
        channel->matcher->rendezvous_sends == 0 && p2p_is_quick_to_reach(peer, &room) ? QUICK_TO_WRITE : 0;
    list_append(&channel->matcher->undecided, &receive->entry.link);
    engine_queue(&channel->matcher->deciding);
}

static struct transfer *take_awaiting(struct channel *channel, enum invitation_reply reply)
{
    if (list_is_empty(&channel->awaiting_data))
        return NULL;
    struct transfer *receive = transfer_at(channel->awaiting_data.next);
    list_remove(&receive->entry.link);
    if (buffer_is_on_device(&receive->buffer))
        device_end_invitation(&receive->buffer, reply);
    return receive;
}

void on_data(struct peer *from, const struct packet *packet)
{
    const struct data_header *header = packet->header;
    enum invitation_reply reply = header->declines     ? INVITATION_DECLINED
                                  : packet->bytes == 0 ? INVITATION_WRITTEN
                                                       : INVITATION_UNUSED;
    struct transfer *receive = take_awaiting(channel_of(from), reply);
    if (!receive)
        return;
    if (header->declines) {
        send_cts(receive, receive->request.status.bytes, true);
        return;
    }
    receive->order = header->rts_number;
    peer_receive_into(from, packet, &receive->buffer,
                      header->wants_fin ? complete_with_fin : receive_complete, receive);
}

void rendezvous_cancel(struct channel *channel, uint64_t number)
{
    pull_forget_key(channel, number);
    if (unexpected_cancel_rts(channel, number))
        send_fin(channel, (struct fin){number, .is_cancelled = true});
}

void rendezvous_fail(struct channel *channel)
{
    pull_fail(channel);
    struct map sends = channel->rendezvous;
    channel->rendezvous = (struct map){0};
    channel->matcher->rendezvous_sends -= (int64_t)sends.count;
    for (size_t i = 0; i < sends.capacity; i++)
        if (sends.slots[i].value)
            request_complete(sends.slots[i].value, channel->peer->failure);
    map_clear(&sends);
    for (struct transfer *receive; (receive = take_awaiting(channel, INVITATION_UNUSED));)
        receive_complete(receive, channel->peer->failure);
}
