#include "transport/self.h"

#include "engine/engine.h"

enum { STAGING_BYTES = 8192 };

static struct peer *self;

static void deliver(const struct parcel *parcel)
{
    const struct buffer *payload = &parcel->payload;
    struct packet packet = {parcel->header, parcel->header_bytes, payload->base,
                            payload->layout ? 0 : payload->bytes, payload->bytes};
    peer_deliver(self, parcel->kind, &packet);
    char staging[STAGING_BYTES];
    for (int64_t done = packet.present; done < payload->bytes; done += STAGING_BYTES) {
        int64_t piece = smaller(STAGING_BYTES, payload->bytes - done);
        buffer_read(payload, done, staging, piece);
        peer_deliver_more(self, staging, piece);
    }
}

static void deliver_all(UNUSED struct task *task)
{
    for (struct parcel *parcel; (parcel = peer_first_parcel(self));) {
        deliver(parcel);
        peer_parcel_sent(self);
    }
}

// Delivery waits for a task, so that no handler runs inside its own send.
static void push(struct peer *peer)
{
    static struct task delivery = {.run = deliver_all, .on_any_thread = true};
    self = peer;
    engine_queue(&delivery);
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

const struct transport self_transport = {.name = "self",
                                         .send_now = transport_never_sends_now,
                                         .push = push,
                                         .read_remote = read_own,
                                         .write_remote = write_own};
