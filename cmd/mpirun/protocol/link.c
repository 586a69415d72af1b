#include "mpirun/protocol/link.h"

#include "base/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_BYTES = 128 * 1024, CONGESTED_BYTES = 1024 * 1024, PARTS_PER_WRITE = 64 };

// An idle child learns of a reset only from its next keepalive.
enum { SECONDS_TO_RECONNECT = 20 };

uint8_t launch_token[TOKEN_BYTES];

static void break_link(struct link *link, const char *how)
{
    link_close(link);
    link->broken(link, how);
}

static void deliver(struct link *link)
{
    struct tree_packet packet;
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

// ---- Writing

static void forget_before(struct link *link, uint64_t position)
{
    uint64_t first = link->sent - evbuffer_get_length(link->unacknowledged);
    if ((int64_t)(position - first) > 0)
        evbuffer_drain(link->unacknowledged, position - first);
}

// After an error the socket is readable, and the reader deals with it.
static void write_wire(struct link *link)
{
    struct iovec parts[PARTS_PER_WRITE];
    int count = evbuffer_peek(link->wire, -1, NULL, parts, PARTS_PER_WRITE), queued = 0;
    ssize_t sent =
        sendmsg(link->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = (size_t)count}, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) {
        link->send_error = errno;
        link->may_write = false;
    } else if (sent > 0 && !link->cipher) {
        evbuffer_drain(link->wire, (size_t)sent);
    } else if (sent > 0) {
        evbuffer_remove_buffer(link->wire, link->unacknowledged, (size_t)sent);
        link->sent += (uint64_t)sent;
        if (ioctl(link->socket, SIOCOUTQ, &queued) == 0)
            forget_before(link, link->sent - (uint64_t)queued);
    }
}

static void flush(struct link *link)
{
    if (link->cipher)
        cipher_encrypt(link->cipher, link->outgoing);
    else
        evbuffer_add_buffer(link->wire, link->outgoing);
    if (link->may_write && evbuffer_get_length(link->wire))
        write_wire(link);
    if (!link->may_write || evbuffer_get_length(link->wire) == 0)
        trigger_cancel(&link->writable);
    else if (!link->writable.event)
        trigger_when_writable(&link->writable, link->socket);
}

// ---- Between two sockets

static void close_socket(struct link *link)
{
    trigger_cancel(&link->readable);
    trigger_cancel(&link->writable);
    if (link->socket >= 0)
        close(link->socket);
    link->socket = -1;
    link->may_write = false;
    link->send_error = link->seconds_without_socket = 0;
}

static void reconnect(struct link *link)
{
    if (!link->reconnect || link->is_reconnecting)
        return;
    link->is_reconnecting = true;
    link->reconnect(link);
}

void link_reconnect_failed(struct link *link)
{
    link->is_reconnecting = false;
    if (link->socket < 0 && !link->closed)
        break_link(link, "its connection was reset");
}

// A reset leads to a new socket. An orderly close ends the link, unless that socket is already being
// replaced.
static void on_end_of_socket(struct link *link, int error)
{
    bool is_reset = error == ECONNRESET || error == ECONNABORTED;
    if (link->cipher && (is_reset || link->is_reconnecting)) {
        close_socket(link);
        reconnect(link);
    } else {
        break_link(link,
                   error == 0 || error == EPIPE || is_reset ? "its connection closed" : strerror(error));
    }
}

static void resume(struct link *link)
{
    if (link->may_write || link->send_error)
        return;
    if (link->sent - link->resume_at > evbuffer_get_length(link->unacknowledged)) {
        break_link(link, "its connection was reset, and data was lost on the way");
        return;
    }
    forget_before(link, link->resume_at);
    evbuffer_prepend_buffer(link->wire, link->unacknowledged);
    link->sent = link->resume_at;
    link->may_write = true;
    trigger_when_writable(&link->writable, link->socket);
}

// ---- Reading

// Returns whether there may be more.
static bool receive(struct link *link)
{
    static char bytes[READ_BYTES];
    size_t missing = link->cipher ? sizeof link->resume_at - link->resume_bytes : 0;
    ssize_t got = missing ? read(link->socket, (char *)&link->resume_at + link->resume_bytes, missing)
                          : read(link->socket, bytes, sizeof bytes);
    if (got <= 0) {
        if (got == 0 || errno != EAGAIN)
            on_end_of_socket(link, got ? errno : link->send_error);
        return false;
    }
    if (missing) {
        link->resume_bytes += (size_t)got;
        if (link->resume_bytes == sizeof link->resume_at)
            resume(link);
        return !link->closed;
    }
    link->arrived += (uint64_t)got;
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

void link_send(struct link *link, const struct tree_packet *packet)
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
    if (link->socket < 0) {
        if (!link->reconnect &&
            ++link->seconds_without_socket > smaller(settings.silence_timeout, SECONDS_TO_RECONNECT))
            break_link(link, "its connection was reset, and it has not connected again");
        return;
    }
    enum silence_event event = silence_check(&link->silence, link->socket);
    if (silence_calls_for_new_socket(&link->silence))
        reconnect(link);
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
    link->unacknowledged = evbuffer_new();
    link->readable.run = on_readable;
    link->writable.run = on_writable;
    link->silence_timer.run = check_silence;
}

static void watch_socket(struct link *link, int socket)
{
    link->socket = socket;
    fcntl(socket, F_SETFL, O_NONBLOCK);
    trigger_when_readable(&link->readable, socket);
    flush(link);
}

void link_attach(struct link *link, int socket)
{
    link->may_write = true;
    watch_socket(link, socket);
}

// After shutdown the kernel acknowledges no more data, so reading finds all that it has acknowledged.
static void drain_old_socket(struct link *link)
{
    link->is_reconnecting = true;
    if (link->socket >= 0)
        shutdown(link->socket, SHUT_RDWR);
    link_drain(link);
    close_socket(link);
    link->is_reconnecting = false;
}

void link_refuse(int socket)
{
    shutdown(socket, SHUT_WR);
    close(socket);
}

void link_attach_remote(struct link *link, int socket)
{
    drain_old_socket(link);
    if (link->closed) {
        link_refuse(socket);
        return;
    }
    bool was_silent = link->silence.warned;
    link->silence = (struct silence){0};
    link->resume_bytes = 0;
    if (send(socket, &link->arrived, sizeof link->arrived, MSG_NOSIGNAL) < 0)
        link->send_error = errno;
    link->may_write = !link->cipher && !link->send_error;
    if (!link->cipher)
        link->cipher = cipher_new(launch_token, link->wire);
    watch_socket(link, socket);
    trigger_after(&link->silence_timer, 1);
    if (was_silent && link->silence_changed)
        link->silence_changed(link, false);
}

// With unread data, closing alone would send a reset, and the other end would wait for a new socket.
void link_close(struct link *link)
{
    if (link->cipher && link->socket >= 0)
        shutdown(link->socket, SHUT_WR);
    close_socket(link);
    trigger_cancel(&link->silence_timer);
    cipher_free(link->cipher);
    link->cipher = NULL;
    link->closed = true;
}

void link_start_over(struct link *link)
{
    link_close(link);
    evbuffer_free(link->incoming);
    evbuffer_free(link->outgoing);
    evbuffer_free(link->wire);
    evbuffer_free(link->unacknowledged);
    *link = (struct link){link->received, link->broken, link->congestion_changed, link->silence_changed,
                          .reconnect = link->reconnect};
    link_init(link);
}
