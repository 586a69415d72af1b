// A stream of frames gives the same packets wherever it is cut, and a damaged one does no harm.
#include "random.h"
#include "transport/stream/frame.h"

#include <assert.h>
#include <stdlib.h>

enum {
    STREAMS = 2000,
    PACKETS = 12,
    PAYLOAD_BYTES_MAX = 300,
    STREAM_BYTES = PACKETS * (HEAD_BYTES_MAX + PAYLOAD_BYTES_MAX)
};

struct record {
    size_t header_bytes;
    int64_t bytes;
    char header[HEADER_BYTES_MAX], payload[PAYLOAD_BYTES_MAX];
};

static struct record sent[PACKETS], got[PACKETS];
static int started, finished;
static struct endpoint endpoint;

static void scramble(char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bytes[i] = (char)below(256);
}

static void on_done(UNUSED void *subject, status result)
{
    assert(result == OK);
    finished++;
}

static void on_packet(struct peer *from, const struct packet *packet)
{
    assert(started == finished && (uintptr_t)packet->header % 8 == 0);
    assert(packet->header_bytes <= HEADER_BYTES_MAX && packet->present >= 0 &&
           packet->present <= packet->bytes);
    struct record *record = &got[started++ % PACKETS];
    *record = (struct record){.header_bytes = packet->header_bytes, .bytes = packet->bytes};
    memcpy(record->header, packet->header, packet->header_bytes);
    struct buffer buffer = buffer_of_bytes(record->payload, PAYLOAD_BYTES_MAX);
    peer_receive_into(from, packet, &buffer, on_done, NULL);
}

static size_t write_stream(char *stream)
{
    size_t length = 0;
    for (struct record *record = sent; record < sent + PACKETS; record++) {
        *record = (struct record){.header_bytes = below(HEADER_BYTES_MAX + 1),
                                  .bytes = below(3) ? (int64_t)below(PAYLOAD_BYTES_MAX) : 0};
        scramble(record->header, record->header_bytes);
        scramble(record->payload, (size_t)record->bytes);
        length += frame_write_head(stream + length, PACKET_EAGER | (below(2) ? FRAME_IN_BURST : 0),
                                   record->header, record->header_bytes, record->bytes);
        memcpy(stream + length, record->payload, (size_t)record->bytes);
        length += (size_t)record->bytes;
    }
    return length;
}

// Each cut is a block of its own, so that a sanitizer sees a read past it.
static bool read_in_cuts(const char *stream, size_t length)
{
    struct traffic traffic = {0};
    struct peer peer = {.endpoint = &endpoint, .traffic = &traffic};
    struct frame_reader reader = {0};
    size_t longest = 1 + below(below(2) ? 12 : 900);
    bool good = true;
    started = finished = 0;
    for (size_t at = 0, bytes = 0; good && at < length; at += bytes) {
        bytes = 1 + below(longest < length - at ? longest : length - at);
        char *cut = memcpy(malloc(bytes), stream + at, bytes);
        good = frames_read(&reader, &peer, cut, bytes);
        free(cut);
    }
    return good;
}

static void check_padded_head(void)
{
    enum { BYTES = UNPADDED_BYTES_MAX + 1 };
    static char stream[HEAD_BYTES_MAX + BYTES];
    size_t header_bytes = below(HEADER_BYTES_MAX + 1);
    scramble(sent->header, header_bytes);
    assert(frame_write_head(stream, PACKET_EAGER, sent->header, header_bytes, BYTES) == 96);
    scramble(stream + 96, PAYLOAD_BYTES_MAX);
    assert(read_in_cuts(stream, sizeof stream) && finished == 1 && got->bytes == BYTES);
    assert(got->header_bytes == header_bytes && memcmp(got->header, sent->header, header_bytes) == 0);
    assert(memcmp(got->payload, stream + 96, PAYLOAD_BYTES_MAX) == 0);
}

int main(void)
{
    char stream[STREAM_BYTES];
    int refused = 0;
    for (int kind = 0; kind < PACKET_KINDS; kind++)
        endpoint.receiver.handlers[kind] = on_packet;
    for (int i = 0; i < STREAMS; i++) {
        size_t length = write_stream(stream);
        assert(read_in_cuts(stream, length) && finished == PACKETS);
        for (int n = 0; n < PACKETS; n++) {
            assert(got[n].header_bytes == sent[n].header_bytes && got[n].bytes == sent[n].bytes);
            assert(memcmp(got[n].header, sent[n].header, HEADER_BYTES_MAX) == 0);
            assert(memcmp(got[n].payload, sent[n].payload, PAYLOAD_BYTES_MAX) == 0);
        }
        for (size_t damage = 1 + below(60); damage > 0; damage--)
            scramble(stream + below(length), 1);
        refused += !read_in_cuts(stream, length);
    }
    for (int i = 0; i < 50; i++)
        check_padded_head();
    assert(refused > STREAMS / 10);
    return 0;
}
