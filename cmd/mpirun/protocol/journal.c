#include "mpirun/protocol/journal.h"

#include <event2/buffer.h>
#include <string.h>

static bool is_numbered(enum tree_packet_kind kind)
{
    switch (kind) {
    case PACKET_ADDRESSES:
    case PACKET_WANT_PAGE:
    case PACKET_QUERY:
    case PACKET_REPLY:
    case PACKET_PAUSE:
    case PACKET_RECEIPT:
    case PACKET_CLOSING: return false;
    default: return true;
    }
}

void journal_add(struct journal *journal, struct tree_packet *packet)
{
    if (!is_numbered(packet->kind))
        return;
    if (!journal->kept)
        journal->kept = evbuffer_new();
    packet->serial = ++journal->last;
    evbuffer_add(journal->kept, packet, PACKET_HEADER_BYTES);
    if (packet->bytes)
        evbuffer_add(journal->kept, packet->data, packet->bytes);
}

void journal_forget(struct journal *journal, uint64_t received)
{
    struct tree_packet packet;
    while (journal->kept && evbuffer_copyout(journal->kept, &packet, PACKET_HEADER_BYTES) > 0 &&
           packet.serial <= received)
        evbuffer_drain(journal->kept, PACKET_HEADER_BYTES + packet.bytes);
}

void journal_repeat(const struct journal *journal, uint64_t received, int host,
                    void (*send)(const struct tree_packet *packet))
{
    size_t bytes = journal->kept ? evbuffer_get_length(journal->kept) : 0;
    const char *all = bytes ? (char *)evbuffer_pullup(journal->kept, -1) : NULL;
    struct tree_packet packet;
    for (size_t at = 0; at < bytes; at += PACKET_HEADER_BYTES + packet.bytes) {
        memcpy(&packet, all + at, PACKET_HEADER_BYTES);
        packet.data = all + at + PACKET_HEADER_BYTES;
        packet.host = host;
        if (packet.serial > received)
            send(&packet);
    }
}

bool journal_is_next(const struct tree_packet *packet, uint64_t *last, size_t *unconfirmed_bytes)
{
    if (packet->serial != *last + 1)
        return false;
    ++*last;
    *unconfirmed_bytes += PACKET_HEADER_BYTES + packet->bytes;
    return true;
}

struct receipt receipt_in(const struct tree_packet *packet)
{
    struct receipt receipt = {0};
    if (packet->bytes == sizeof receipt)
        memcpy(&receipt, packet->data, sizeof receipt);
    return receipt;
}
