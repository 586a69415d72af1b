// A transport to the ranks of simulated hosts. It fetches their addresses as a network would, and counts and
// drops what is sent to them. They answer every receive at once, with data that changes no maximum, so each
// collective ends with what the real host gave it.
#include "base/memory.h"
#include "boot/addresses.h"
#include "coll/oob.h"
#include "job.h"
#include "p2p/channel.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void __real_fabric_attach(struct peer *peer);
void __real_boot_publish_address(const void *address, size_t bytes, uint32_t kind);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

struct simulated_traffic simulated_traffic;
static struct peer **peers;

static void push(struct peer *peer)
{
    for (const struct send_descriptor *desc; (desc = peer_first_desc(peer)); peer_desc_sent(peer)) {
        simulated_traffic.packets++;
        simulated_traffic.bytes += desc->header_bytes + desc->payload.bytes;
    }
}

// A message of coll_oob_max starts with signed values. The counts of a sparse exchange are shorter.
static void answer(struct peer *peer, const struct transfer *receive)
{
    int64_t bytes = receive->buffer.bytes;
    SCOPED int64_t *data = allocate_zeroed((size_t)bytes, 1);
    for (int i = 0;
         receive->address.use == CONTEXT_SETUP && bytes > (int64_t)sizeof *data && i < OOB_VALUES_MAX; i++)
        data[i] = INT64_MIN;
    struct envelope envelope = {address_context(receive->address), receive->address.rank,
                                receive->address.tag, receive->signature};
    peer_deliver(peer, PACKET_EAGER,
                 &(struct packet){&envelope, envelope_bytes(envelope.context), data, bytes, bytes});
}

static bool poll_peers(UNUSED struct source *source)
{
    bool has_answered = false;
    for (int64_t i = 0; i < simulated_traffic.peers; i++) {
        struct channel *channel = channel_of(peers[i]);
        has_answered |= channel->asked_for_credit || !queue_is_empty(&channel->posted);
        if (channel->asked_for_credit)
            credit_on_granted(channel, INT32_MAX);
        if (!queue_is_empty(&channel->posted))
            answer(peers[i], transfer_at(channel->posted.entries.next));
    }
    return has_answered;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __wrap_fabric_attach(struct peer *peer)
{
    static const struct transport transport = {"simulated", transport_never_sends_now, push,
                                               .eager_bytes = INT32_MAX};
    static struct source source = {.poll = poll_peers};
    int32_t rank = process_rank(peer->process);
    if (job.host_of[rank] == job.host) {
        __real_fabric_attach(peer);
        return;
    }
    const void *address = boot_address_of(rank);
    if (!address || memcmp(address, &rank, sizeof rank) != 0)
        die("the launcher gave a wrong address for rank %d", rank);
    if (!peers)
        engine_add_source(main_worker, &source);
    peers = room_for_one_more(peers, simulated_traffic.peers, sizeof(struct peer *));
    peers[simulated_traffic.peers++] = peer;
    peer->transport = &transport;
}

// The real ranks' address is then the one sample, and no simulated one is taken for a network's.
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __wrap_boot_publish_address(const void *address, size_t bytes, UNUSED uint32_t kind)
{
    __real_boot_publish_address(address, bytes, ADDRESS_KIND);
}
