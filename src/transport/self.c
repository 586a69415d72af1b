#include "transport/self.h"

#include "base/memory.h"

enum { STAGING_BYTES = 8192 };

// Delivery waits for a task, so that no handler runs inside its own send. A short eager message is the
// exception, since its sender keeps no state about it.
struct loopback {
    struct task delivery;
    struct peer *self;
    bool is_delivering;
};

static void deliver(struct peer *self, const struct send_descriptor *desc)
{
    const struct buffer *payload = &desc->payload;
    struct packet packet = {desc->header, desc->header_bytes, payload->base,
                            payload->layout ? 0 : payload->bytes, payload->bytes};
    peer_deliver(self, desc->kind, &packet);
    char staging[STAGING_BYTES];
    for (int64_t done = packet.present; done < payload->bytes; done += STAGING_BYTES) {
        int64_t piece = smaller(STAGING_BYTES, payload->bytes - done);
        buffer_read(payload, done, staging, piece);
        peer_deliver_more(self, staging, piece);
    }
}

static void deliver_all(struct task *task)
{
    struct peer *self = container_of(task, struct loopback, delivery)->self;
    for (struct send_descriptor *desc; (desc = peer_first_desc(self));) {
        deliver(self, desc);
        peer_desc_sent(self);
    }
}

static bool send_now(struct peer *self, enum packet_kind kind, const void *header, size_t header_bytes,
                     const void *data, size_t bytes)
{
    struct loopback *loopback = self->link;
    if (kind != PACKET_EAGER || loopback->is_delivering)
        return false;
    loopback->is_delivering = true;
    peer_count_packet(self);
    peer_deliver(self, kind, &(struct packet){header, header_bytes, data, (int64_t)bytes, (int64_t)bytes});
    loopback->is_delivering = false;
    engine_notify();
    return true;
}

static void push(struct peer *peer)
{
    engine_queue(&((struct loopback *)peer->link)->delivery);
}

static bool read_own(UNUSED struct peer *peer, void *to, uint64_t address, size_t bytes)
{
    move_bytes(to, (const void *)(uintptr_t)address, bytes);
    return true;
}

static bool write_own(UNUSED struct peer *peer, uint64_t address, const void *from, size_t bytes)
{
    move_bytes((void *)(uintptr_t)address, from, bytes);
    return true;
}

void self_attach(struct peer *peer)
{
    static const struct transport transport = {.name = "self",
                                               .send_now = send_now,
                                               .push = push,
                                               .is_local = true,
                                               .read_remote = read_own,
                                               .write_remote = write_own};
    struct loopback *loopback = peer->link = allocate_apart(sizeof *loopback);
    *loopback = (struct loopback){
        {.run = deliver_all, .worker = peer->endpoint->worker, .on_any_thread = true}, peer, false};
    peer->transport = &transport;
}
