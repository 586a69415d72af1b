// Noticing that a peer's host has gone.
//
// Keepalives watch an idle connection, and this watches one with data to deliver. TCP_USER_TIMEOUT would
// not do: it also ends a connection whose peer is alive but does not read.
#include "base/clock.h"
#include "base/settings.h"
#include "transport/tcp/connection.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

static struct list unconfirmed = EMPTY_LIST(unconfirmed);

static void check_for_silence(struct task *task);
static struct task silence_check = {.run = check_for_silence, .on_any_thread = true};

static void check_connection(struct connection *connection, int64_t now)
{
    struct tcp_info info = {0};
    socklen_t length = sizeof info;
    int queued = 0;
    if (ioctl(connection->watch.descriptor, SIOCOUTQ, &queued) != 0 || queued == 0) {
        list_remove(&connection->unconfirmed_link);
        connection->unconfirmed = false;
        connection->silent_since = 0;
        return;
    }
    getsockopt(connection->watch.descriptor, IPPROTO_TCP, TCP_INFO, &info, &length);
    // Probes of a closed window may be minutes apart, so one lost probe proves nothing.
    if (info.tcpi_retransmits == 0 && info.tcpi_probes < 2)
        connection->silent_since = 0;
    else if (connection->silent_since <= now - info.tcpi_last_ack_recv * MILLISECOND)
        connection->silent_since = now;
    else if (now - connection->silent_since >= (settings.silence_timeout - 1) * SECOND)
        connection_lose(connection, strerror(ETIMEDOUT));
}

static void check_for_silence(struct task *task)
{
    int64_t now = clock_now();
    list_each_safely(link, &unconfirmed)
        check_connection(container_of(link, struct connection, unconfirmed_link), now);
    if (!list_is_empty(&unconfirmed))
        engine_queue_at(task, now + SECOND);
}

void connection_start_confirming(struct connection *connection)
{
    if (list_is_empty(&unconfirmed))
        engine_queue_at(&silence_check, clock_now() + SECOND);
    list_append(&unconfirmed, &connection->unconfirmed_link);
    connection->unconfirmed = true;
}
