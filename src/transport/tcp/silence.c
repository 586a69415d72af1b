// Checks the connections that have unacknowledged data for silence. Keepalives cover the idle ones, because a
// running timer here would hold up deadlock detection.
#include "base/clock.h"
#include "base/memory.h"
#include "net/socket.h"
#include "transport/tcp/connection.h"

#include <errno.h>

static struct list unconfirmed = EMPTY_LIST(unconfirmed);

static void check_for_silence(struct task *task);
static struct task next_check = {.run = check_for_silence, .on_any_thread = true};

void connection_warn_of_silence(const struct tcp_connection *connection, const char *detail)
{
    char name[PEER_NAME_BYTES];
    SCOPED char *text = format_string("%s has not answered over TCP for %d s (%s); the job waits for up to "
                                      "%d s (the setting silence_timeout)",
                                      peer_name(connection->peer, name), SILENCE_WARNING_SECONDS, detail,
                                      (int)settings.silence_timeout);
    boot_warn_once(WARNING_OUTAGE, text);
}

static void check_connection(struct tcp_connection *connection)
{
    int queued = connection_release(connection);
    enum silence_event event = silence_check(&connection->silence, connection->watch.descriptor);
    if (event == SILENCE_LOST) {
        SCOPED char *cause = format_string("%s on %s", strerror(ETIMEDOUT),
                                           socket_interface(connection->watch.descriptor).text);
        connection_lose(connection, cause);
    } else if (event == SILENCE_WARNING) {
        connection_warn_of_silence(connection, "data is unacknowledged");
    } else if (silence_calls_for_new_socket(&connection->silence)) {
        connection_seek_other_path(connection);
    } else if (queued == 0 && !connection->silence.since) {
        list_remove(&connection->unconfirmed_link);
        connection->unconfirmed = false;
    }
}

static void check_for_silence(struct task *task)
{
    // Losing one connection may close others, so no link is held across a check.
    struct list unchecked = EMPTY_LIST(unchecked);
    list_each_safely(link, &unconfirmed) {
        list_remove(link);
        list_append(&unchecked, link);
    }
    while (!list_is_empty(&unchecked)) {
        struct list *link = unchecked.next;
        list_remove(link);
        list_append(&unconfirmed, link);
        check_connection(container_of(link, struct tcp_connection, unconfirmed_link));
    }
    if (!list_is_empty(&unconfirmed))
        engine_queue_at(task, clock_now() + SECOND);
}

void connection_start_confirming(struct tcp_connection *connection)
{
    if (list_is_empty(&unconfirmed))
        engine_queue_at(&next_check, clock_now() + SECOND);
    list_append(&unconfirmed, &connection->unconfirmed_link);
    connection->unconfirmed = true;
}
