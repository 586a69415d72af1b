// Keeps what has been written to a socket until the peer's kernel has acknowledged it.
//
// Copying a long payload to keep it would add much to the cost of sending it. So its send descriptor is
// deferred: it leaves the outbox, but is not done yet. The acknowledgement usually comes while the rank is
// receiving. Whatever is still unacknowledged when a poll finds nothing to do is copied then, so no send
// waits for its receiver.
#include "transport/tcp/connection.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

enum {
    DEFERRED_BYTES_MIN = 32 << 10,
    BYTES_PER_POLL = 64 << 10,
    BUSY_POLLS_MAX = 16, // after which the copying starts anyway
};

static struct list deferring = EMPTY_LIST(deferring);
static int busy_polls;

int connection_release(struct tcp_connection *connection)
{
    struct reliable_stream *stream = connection->stream;
    int queued = 0;
    if (ioctl(connection->watch.descriptor, SIOCOUTQ, &queued) != 0 || !connection->writes_stream)
        return queued;
    if ((uint64_t)queued < stream->sent - stream->acknowledged)
        stream->acknowledged = stream->sent - (uint64_t)queued;
    stream_release(stream, stream->acknowledged);
    return queued;
}

void connection_retain(struct tcp_connection *connection, uint64_t position, const char *data, int64_t bytes,
                       bool by_pointer)
{
    if (!stream_has_room(connection->stream, by_pointer ? 0 : (size_t)bytes))
        connection_release(connection);
    stream_retain(connection->stream, position, data, bytes, by_pointer);
}

// A deferred descriptor completes out of order, and perhaps after the receiver has replied. Only the senders
// of PACKET_EAGER and PACKET_DATA allow for that.
static bool is_worth_deferring(const struct send_descriptor *desc)
{
    return (desc->kind == PACKET_EAGER || desc->kind == PACKET_DATA) && !desc->payload.layout &&
           !desc->is_stable && desc->payload.bytes > DEFERRED_BYTES_MIN;
}

void connection_finish_desc(struct tcp_connection *connection)
{
    struct reliable_stream *stream = connection->stream;
    struct send_descriptor *desc = peer_first_desc(connection->peer);
    const struct buffer *payload = &desc->payload;
    char head[HEAD_BYTES_MAX];
    size_t head_bytes = frame_write_head(head, desc->kind, desc->header, desc->header_bytes, payload->bytes);
    uint64_t position = stream->outbox_start + head_bytes;
    connection_retain(connection, stream->outbox_start, head, (int64_t)head_bytes, false);
    if (!is_worth_deferring(desc)) {
        if (!payload->layout)
            connection_retain(connection, position, payload->base, payload->bytes, desc->is_stable);
        stream_finish_desc(stream);
        return;
    }
    if (list_is_empty(&connection->deferred))
        list_append(&deferring, &connection->deferring_link);
    list_remove(&desc->link);
    list_append(&connection->deferred, &desc->link);
    desc->sent = (int64_t)position;
    engine_rouse();
    stream->outbox_start = position + (uint64_t)payload->bytes;
}

// Payloads are copied from their end backwards, since the start will be acknowledged first.
void connection_finish_deferred(struct tcp_connection *connection, int64_t budget)
{
    while (!list_is_empty(&connection->deferred)) {
        struct send_descriptor *desc = container_of(connection->deferred.next, struct send_descriptor, link);
        int64_t acknowledged = larger(0, (int64_t)connection->stream->acknowledged - desc->sent);
        int64_t end = desc->payload.bytes - connection->deferred_tail;
        int64_t bytes = connection->peer->failure ? 0 : larger(0, smaller(end - acknowledged, budget));
        stream_retain(connection->stream, (uint64_t)(desc->sent + end - bytes),
                      desc->payload.base + end - bytes, bytes, false);
        budget -= bytes;
        connection->deferred_tail += bytes;
        if (end - bytes > acknowledged && !connection->peer->failure)
            return;
        connection->deferred_tail = 0;
        list_remove(&desc->link);
        if (list_is_empty(&connection->deferred))
            list_remove(&connection->deferring_link);
        connection->peer->traffic->packets_unsent--;
        desc->done(desc, OK);
    }
}

bool connections_are_deferring(void)
{
    return !list_is_empty(&deferring);
}

// A send descriptor's `done` may change the list, by deferring others or failing a peer. So the list is
// rotated a counted number of times, and not walked.
void connections_advance_deferred(bool poll_was_busy)
{
    if (poll_was_busy && ++busy_polls < BUSY_POLLS_MAX)
        return;
    busy_polls = 0;
    int turns = 0;
    list_each(link, &deferring)
        turns++;
    for (; turns > 0 && !list_is_empty(&deferring); turns--) {
        struct tcp_connection *connection =
            container_of(deferring.next, struct tcp_connection, deferring_link);
        list_remove(&connection->deferring_link);
        list_append(&deferring, &connection->deferring_link);
        connection_release(connection);
        connection_finish_deferred(connection, BYTES_PER_POLL);
    }
}
