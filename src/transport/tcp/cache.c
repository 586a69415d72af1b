// Bounds the number of open sockets, by closing idle ones in the order of the clock algorithm. Closing one
// needs no message: it is a break at which nothing is outstanding, and whichever end next has something to
// send connects again.
#include "base/clock.h"
#include "base/settings.h"
#include "transport/tcp/connection.h"

#include <sys/resource.h>

// After a search that found too few idle sockets.
static const int64_t RETRY_INTERVAL = 10 * MILLISECOND;

static struct list sockets = EMPTY_LIST(sockets); // the hand is at the first
int sockets_over_limit;

static uint64_t bytes_carried(const struct tcp_connection *connection)
{
    return connection->stream->sent + connection->stream->received;
}

// The program and the handshakes need descriptors too.
static int socket_limit(void)
{
    struct rlimit files;
    bool is_tight =
        getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_max / 2 < (rlim_t)settings.tcp_connections;
    return is_tight ? (int)(files.rlim_max / 2) : (int)settings.tcp_connections;
}

void cache_add(struct tcp_connection *connection)
{
    if (list_is_empty(&sockets))
        sockets_over_limit = -socket_limit();
    sockets_over_limit++;
    list_append(&sockets, &connection->cache_link);
    connection->bytes_seen = bytes_carried(connection);
    connection->was_used = false;
}

void cache_remove(struct tcp_connection *connection)
{
    sockets_over_limit--;
    list_remove(&connection->cache_link);
}

// A socket that has carried nothing yet stays, so that every connection gets some data through.
static bool has_been_idle(struct tcp_connection *connection)
{
    uint64_t before = connection->bytes_seen;
    connection->bytes_seen = bytes_carried(connection);
    connection->was_used |= connection->bytes_seen != before;
    return connection->was_used && connection->bytes_seen == before && connection_may_rest(connection);
}

void cache_trim(void)
{
    static int64_t next_try;
    if (clock_now() < next_try)
        return;
    for (int steps = 2 * (sockets_over_limit + socket_limit()); sockets_over_limit > 0 && steps > 0;
         steps--) {
        struct tcp_connection *connection = container_of(sockets.next, struct tcp_connection, cache_link);
        list_remove(&connection->cache_link);
        list_append(&sockets, &connection->cache_link);
        if (has_been_idle(connection))
            connection_shut(connection);
    }
    next_try = sockets_over_limit > 0 ? clock_now() + RETRY_INTERVAL : 0;
}
