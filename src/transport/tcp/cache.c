// The cache of open sockets. An idle one is closed without any message: the peer sees a break with nothing
// unacknowledged, and whichever end next has something to send connects again.
#include "base/settings.h"
#include "transport/tcp/connection.h"

#include <sys/resource.h>

static uint64_t bytes_carried(const struct cache_entry *entry)
{
    const struct reliable_stream *stream = container_of(entry, struct tcp_connection, cached)->stream;
    return stream->sent + stream->received;
}

// A socket that has carried nothing yet stays, so that every connection gets some data through.
static void close_if_idle(struct cache_entry *entry)
{
    struct tcp_connection *connection = container_of(entry, struct tcp_connection, cached);
    if ((connection->stands_by || bytes_carried(entry) != connection->bytes_at_open) &&
        connection_may_rest(connection))
        connection_shut(connection);
}

struct connection_cache socket_cache = {
    .entries = EMPTY_LIST(socket_cache.entries), .activity = bytes_carried, .close_if_idle = close_if_idle};

// The program and the handshakes need descriptors too.
static int socket_limit(void)
{
    struct rlimit files;
    bool is_tight =
        getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max / 2 < (rlim_t)settings.connections;
    return is_tight ? (int)(files.rlim_max / 2) : (int)settings.connections;
}

void socket_cache_add(struct tcp_connection *connection)
{
    if (socket_cache.count == 0)
        socket_cache.limit = socket_limit();
    cache_add(&socket_cache, &connection->cached);
    connection->bytes_at_open = bytes_carried(&connection->cached);
}
