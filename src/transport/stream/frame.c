#include "transport/stream/frame.h"

void frame_read(const struct send_descriptor *desc, int64_t offset, char *to, int64_t bytes)
{
    char head[HEAD_BYTES_MAX];
    int64_t head_bytes =
        (int64_t)frame_write_head(head, desc->kind, desc->header, desc->header_bytes, desc->payload.bytes);
    int64_t of_head = larger(0, smaller(head_bytes - offset, bytes));
    if (of_head > 0)
        memcpy(to, head + offset, (size_t)of_head);
    buffer_read(&desc->payload, offset + of_head - head_bytes, to + of_head, bytes - of_head);
}

struct input {
    const char *data;
    int64_t bytes;
};

static const char *take(struct input *input, int64_t bytes)
{
    input->data += bytes;
    input->bytes -= bytes;
    return input->data - bytes;
}

static bool gather_head(struct frame_reader *reader, struct input *input, int64_t wanted)
{
    int64_t bytes = smaller(wanted - reader->head_bytes, input->bytes);
    if (bytes > 0) {
        memcpy(reader->head + reader->head_bytes, take(input, bytes), (size_t)bytes);
        reader->head_bytes += (uint8_t)bytes;
    }
    return reader->head_bytes >= wanted;
}

static bool read_frame(struct frame_reader *reader, struct peer *peer, struct input *input)
{
    if (!gather_head(reader, input, PREFIX_BYTES))
        return true;
    uint64_t prefix = 0;
    memcpy(&prefix, reader->head, PREFIX_BYTES);
    unsigned kind = prefix & (FRAME_IN_BURST - 1);
    struct packet packet = {reader->head + PREFIX_BYTES, prefix >> 8 & 0xff,
                            .bytes = (int64_t)(prefix >> 16)};
    if (unlikely(kind >= PACKET_KINDS || packet.header_bytes > HEADER_BYTES_MAX))
        return false;
    reader->kind = (uint8_t)kind;
    reader->in_burst = prefix & FRAME_IN_BURST;
    if (!gather_head(reader, input, (int64_t)frame_head_bytes(packet.header_bytes, packet.bytes)))
        return true;
    reader->head_bytes = 0;
    packet.present = smaller(packet.bytes, input->bytes);
    packet.data = take(input, packet.present);
    peer_deliver(peer, kind, &packet);
    return true;
}

bool frames_read(struct frame_reader *reader, struct peer *peer, const char *data, size_t bytes)
{
    struct input input = {data, (int64_t)bytes};
    while (input.bytes > 0 && !peer->failure) {
        int64_t owed = smaller(peer->incoming.expected - peer->incoming.received, input.bytes);
        if (owed > 0)
            peer_deliver_more(peer, take(&input, owed), owed);
        else if (!read_frame(reader, peer, &input))
            return false;
    }
    return true;
}
