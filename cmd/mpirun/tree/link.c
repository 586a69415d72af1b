#include "mpirun/tree/link.h"

#include "base/settings.h"
#include "net/socket.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 128 * 1024, CONGESTED_BYTES = 1024 * 1024, KEEPALIVE_PROBES_MAX = 127 };

static void break_link(struct link *link, const char *how)
{
    link_close(link);
    link->broken(link, how);
}

static void deliver(struct link *link)
{
    struct packet packet;
    while (!link->closed &&
           evbuffer_copyout(link->incoming, &packet, PACKET_HEADER_BYTES) == PACKET_HEADER_BYTES) {
        if (packet.kind < 0 || packet.kind >= PACKET_KINDS || packet.bytes > PACKET_BYTES_MAX) {
            break_link(link, "it sent a malformed packet");
            return;
        }
        size_t whole = PACKET_HEADER_BYTES + packet.bytes;
        if (evbuffer_get_length(link->incoming) < whole)
            return;
        packet.data = (char *)evbuffer_pullup(link->incoming, (ssize_t)whole) + PACKET_HEADER_BYTES;
        link->received(link, &packet);
        evbuffer_drain(link->incoming, whole);
    }
}

// Returns whether there may be more.
static bool receive(struct link *link)
{
    static char bytes[READ_BYTES];
    ssize_t got = read(link->socket, bytes, sizeof bytes);
    if (got > 0) {
        evbuffer_add(link->incoming, bytes, (size_t)got);
        deliver(link);
    } else if (got == 0 || errno != EAGAIN) {
        break_link(link, got == 0 || errno == ECONNRESET ? "its connection closed" : strerror(errno));
    }
    return got > 0 && !link->closed;
}

static void on_readable(struct trigger *trigger)
{
    receive(container_of(trigger, struct link, readable));
}

void link_drain(struct link *link)
{
    while (link->socket >= 0 && receive(link))
        continue;
}

static void flush(struct link *link)
{
    if (evbuffer_get_length(link->outgoing) && evbuffer_write(link->outgoing, link->socket) < 0 &&
        errno != EAGAIN)
        evbuffer_drain(link->outgoing, SIZE_MAX);
    if (evbuffer_get_length(link->outgoing) == 0)
        trigger_cancel(&link->writable);
    else if (!link->writable.event)
        trigger_when_writable(&link->writable, link->socket);
}

static void note_congestion(struct link *link)
{
    bool congested = evbuffer_get_length(link->outgoing) > (link->congested ? 0 : CONGESTED_BYTES);
    if (congested != link->congested) {
        link->congested = congested;
        if (link->congestion_changed)
            link->congestion_changed(link);
    }
}

static void on_writable(struct trigger *trigger)
{
    struct link *link = container_of(trigger, struct link, writable);
    flush(link);
    note_congestion(link);
}

void link_send(struct link *link, const struct packet *packet)
{
    if (link->closed)
        return;
    evbuffer_add(link->outgoing, packet, PACKET_HEADER_BYTES);
    if (packet->bytes)
        evbuffer_add(link->outgoing, packet->data, packet->bytes);
    if (link->socket >= 0 && !link->writable.event)
        flush(link);
    note_congestion(link);
}

// It is the other host's kernel that answers keepalive probes, so a job that is merely stopped, on one host
// or on all, is not silent. Nor is a host whose daemon does not read: probes of its full window grow rare,
// but none goes unanswered.
static void check_silence(struct trigger *trigger)
{
    struct link *link = container_of(trigger, struct link, silence_check);
    struct tcp_info facts = {0};
    getsockopt(link->socket, IPPROTO_TCP, TCP_INFO, &facts, &(socklen_t){sizeof facts});
    double quiet = (double)smaller(facts.tcpi_last_ack_recv, facts.tcpi_last_data_recv) / 1000;
    double allowed = (double)settings.silence_timeout;
    if (quiet < allowed || (facts.tcpi_probes < 2 && facts.tcpi_retransmits < 2)) {
        trigger_after(trigger, quiet < allowed - 0.1 ? allowed - quiet : 0.1);
        return;
    }
    char how[128];
    snprintf(how, sizeof how, "the host has been silent for %d s (the setting silence_timeout)",
             (int)settings.silence_timeout);
    break_link(link, how);
}

void link_watch_silence(struct link *link)
{
    int interval = (int)larger(1, settings.silence_timeout / 15);
    socket_set(link->socket, IPPROTO_TCP, TCP_KEEPIDLE, interval);
    socket_set(link->socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    socket_set(link->socket, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES_MAX);
    check_silence(&link->silence_check);
}

void link_init(struct link *link)
{
    link->socket = -1;
    link->incoming = evbuffer_new();
    link->outgoing = evbuffer_new();
    link->readable.run = on_readable;
    link->writable.run = on_writable;
    link->silence_check.run = check_silence;
}

void link_attach(struct link *link, int socket)
{
    link->socket = socket;
    fcntl(socket, F_SETFL, O_NONBLOCK);
    trigger_when_readable(&link->readable, socket);
    flush(link);
}

void link_close(struct link *link)
{
    trigger_cancel(&link->readable);
    trigger_cancel(&link->writable);
    trigger_cancel(&link->silence_check);
    if (link->socket >= 0)
        close(link->socket);
    link->socket = -1;
    link->closed = true;
}
