#include "mpirun/tree/link.h"

#include "base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 128 * 1024, CONGESTED_BYTES = 1024 * 1024 };

uint8_t launch_token[TOKEN_BYTES];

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

static void flush(struct link *link)
{
    if (link->cipher)
        cipher_encrypt(link->cipher, link->outgoing);
    else
        evbuffer_add_buffer(link->wire, link->outgoing);
    if (evbuffer_get_length(link->wire) && evbuffer_write(link->wire, link->socket) < 0 && errno != EAGAIN)
        evbuffer_drain(link->wire, SIZE_MAX);
    if (evbuffer_get_length(link->wire) == 0)
        trigger_cancel(&link->writable);
    else if (!link->writable.event)
        trigger_when_writable(&link->writable, link->socket);
}

// Returns whether there may be more.
static bool receive(struct link *link)
{
    static char bytes[READ_BYTES];
    ssize_t got = read(link->socket, bytes, sizeof bytes);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            break_link(link, got == 0 || errno == ECONNRESET ? "its connection closed" : strerror(errno));
        return false;
    }
    if (!link->cipher)
        evbuffer_add(link->incoming, bytes, (size_t)got);
    else if (!cipher_decrypt(link->cipher, bytes, (size_t)got, link->incoming))
        break_link(link, "its data was altered on the way");
    else if (evbuffer_get_length(link->wire)) // the key exchange has queued its header
        trigger_when_writable(&link->writable, link->socket);
    deliver(link);
    return !link->closed;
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

static void note_congestion(struct link *link)
{
    size_t waiting = evbuffer_get_length(link->outgoing) + evbuffer_get_length(link->wire);
    bool congested = waiting > (link->congested ? 0 : CONGESTED_BYTES);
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

static void check_silence(struct trigger *trigger)
{
    struct link *link = container_of(trigger, struct link, silence_timer);
    trigger_after(trigger, 1);
    enum silence_event event = silence_check(&link->silence, link->socket);
    if (event == SILENCE_LOST) {
        char how[128];
        snprintf(how, sizeof how, "the host has been silent for %d s (the setting silence_timeout)",
                 (int)settings.silence_timeout);
        break_link(link, how);
    } else if (event != SILENCE_NO_CHANGE && link->silence_changed) {
        link->silence_changed(link, event == SILENCE_WARNING);
    }
}

void link_init(struct link *link)
{
    link->socket = -1;
    link->incoming = evbuffer_new();
    link->outgoing = evbuffer_new();
    link->wire = evbuffer_new();
    link->readable.run = on_readable;
    link->writable.run = on_writable;
    link->silence_timer.run = check_silence;
}

void link_attach(struct link *link, int socket)
{
    link->socket = socket;
    fcntl(socket, F_SETFL, O_NONBLOCK);
    trigger_when_readable(&link->readable, socket);
    flush(link);
}

void link_attach_remote(struct link *link, int socket)
{
    link->cipher = cipher_new(launch_token, link->wire);
    link_attach(link, socket);
    trigger_after(&link->silence_timer, 1);
}

void link_close(struct link *link)
{
    trigger_cancel(&link->readable);
    trigger_cancel(&link->writable);
    trigger_cancel(&link->silence_timer);
    if (link->socket >= 0)
        close(link->socket);
    cipher_free(link->cipher);
    link->cipher = NULL;
    link->socket = -1;
    link->closed = true;
}
