// The relays' life: their pieces, progress, failure and end.
#include "transport/netmod/start.h"

#include "base/clock.h"
#include "base/memory.h"
#include "device/queue.h"
#include "engine/engine.h"
#include "transport/netmod/connection.h"

#include <sys/epoll.h>
#include <unistd.h>

#define NAP (2 * MILLISECOND)

const struct netmod *netmod;
static struct list busy = EMPTY_LIST(busy), spare_pieces = EMPTY_LIST(spare_pieces);
static struct map relays; // by process
struct transport relay_transport;

static struct netmod_connection *relay_of(struct netmod_peer *endpoint)
{
    return container_of(endpoint, struct netmod_connection, endpoint);
}

void relay_mark_busy(struct netmod_connection *relay)
{
    if (relay->busy)
        return;
    list_append(&busy, &relay->busy_link);
    relay->busy = true;
}

struct netmod_peer *relay_endpoint(struct peer *peer)
{
    struct netmod_connection *relay = peer->link;
    return peer->transport == &relay_transport && relay_is_connected(relay) ? &relay->endpoint : NULL;
}

// A netmod may be in the middle of anything, so these two leave the rest to the next poll.
void netmod_fail(struct netmod_peer *endpoint, const char *cause)
{
    struct netmod_connection *relay = relay_of(endpoint);
    if (!relay_is_broken(relay))
        relay->cause = duplicate_string(cause);
    relay_mark_busy(relay);
}

void netmod_done(struct network_operation *operation)
{
    operation->pending--;
    relay_mark_busy(relay_of(operation->endpoint));
}

bool relay_went_well(struct netmod_connection *relay, status result)
{
    if (unlikely(result))
        netmod_fail(&relay->endpoint, status_message(result));
    return result == OK;
}

// ---- Pieces

struct fragment *piece_new(struct netmod_connection *relay, uint32_t sequence)
{
    struct fragment *piece = NULL;
    void *message_region = NULL;
    if (list_is_empty(&spare_pieces)) {
        piece = allocate(sizeof *piece + netmod->message_bytes);
    } else {
        piece = container_of(spare_pieces.previous, struct fragment, link);
        list_remove(&piece->link);
        message_region = piece->operation.message_region;
    }
    *piece = (struct fragment){.operation = {.endpoint = &relay->endpoint,
                                             .sequence = sequence,
                                             .message = piece->message,
                                             .message_region = message_region}};
    return piece;
}

static void piece_release_bulk(struct fragment *piece)
{
    netmod_withdraw(&piece->operation.bulk_region);
    if (piece->holds_key)
        netmod->close_key(&piece->operation.place);
    piece->holds_key = false;
}

void piece_free(struct fragment *piece)
{
    piece_release_bulk(piece);
    if (piece->owns_bulk)
        free(piece->operation.bulk);
    list_append(&spare_pieces, &piece->link);
}

bool operation_load_in_place(struct network_operation *operation, const struct buffer *buffer, int64_t offset)
{
    if (!buffer->layout)
        operation->bulk = buffer->base + offset;
    else if (netmod->device_kind == device_kind)
        operation->bulk = device_hand_over(buffer, offset, operation->bulk_bytes);
    operation->bulk_is_on_device = operation->bulk && buffer->layout;
    return operation->bulk;
}

// ---- Progress

static bool advance(struct netmod_connection *relay, bool receiving)
{
    bool any = false;
    relay->advancing = true;
    while (receiving && !relay_is_broken(relay) && relay_advance_receiving(relay))
        any = true;
    while (!relay_is_broken(relay)) {
        relay_post_pieces(relay);
        if (!relay_retire_pieces(relay))
            break;
        any = true;
    }
    relay->advancing = false;
    return any;
}

static void push(struct peer *peer)
{
    struct netmod_connection *relay = peer->link;
    if (!relay->advancing)
        advance(relay, false);
    if (relay->piece_count == 0)
        return;
    relay_mark_busy(relay);
    engine_rouse();
}

static bool poll_relays(UNUSED struct source *polled)
{
    bool any = netmod->progress();
    any |= rdma_poll();
    list_each_safely(link, &busy) {
        struct netmod_connection *relay = container_of(link, struct netmod_connection, busy_link);
        any |= advance(relay, true);
        if (unlikely(relay->cause && !relay->endpoint.peer->failure)) {
            fabric_lose(relay->endpoint.peer, netmod->name, relay->cause);
            any = true;
        }
        if (relay_is_broken(relay) || (relay->piece_count == 0 && list_is_empty(&relay->fetches))) {
            list_remove(link);
            relay->busy = false;
        }
    }
    return any;
}

// The library may never give the pieces of a failed peer back, so they are not used again.
static void on_peer_failed(struct peer *peer)
{
    struct netmod_connection *relay = map_get(&relays, peer->process);
    if (!relay)
        return;
    rdma_lose(peer);
    list_each(link, &relay->fetches) {
        struct fragment *fetch = container_of(link, struct fragment, link);
        if (fetch->operation.pending)
            netmod->cancel(&fetch->operation);
        piece_release_bulk(fetch);
        if (fetch->incoming.done)
            fetch->incoming.done(fetch->incoming.subject, peer->failure);
    }
    if (!relay->address && netmod->disconnect)
        netmod->disconnect(&relay->endpoint);
    list_each(link, &relay->pieces)
        piece_release_bulk(container_of(link, struct fragment, link));
}

// ---- Sleeping

static void on_wake(UNUSED struct watch *watch, UNUSED uint32_t events)
{
}

static struct watch wake = {.ready = on_wake};
static bool armed;

// No library wakes a sleeper for an operation that it had no room for, and some never do at all.
static bool arm(UNUSED struct source *polled)
{
    if (netmod->arm && !netmod->arm())
        return false;
    armed = netmod->arm;
    if (armed)
        engine_watch(&wake, EPOLLIN);
    if (!armed || !list_is_empty(&busy) || rdma_is_busy())
        engine_limit_sleep(NAP);
    return true;
}

// Unless it is armed, the descriptor may stay readable for ever.
static void disarm(UNUSED struct source *polled)
{
    if (armed)
        engine_unwatch(&wake);
    armed = false;
}

// ---- Starting and ending

static struct source source = {.poll = poll_relays, .arm = arm, .disarm = disarm};
static pid_t owner;

// The libraries' own exit handlers complain of, or crash on, what is left open.
__attribute__((destructor)) static void stop(void)
{
    if (getpid() != owner || !engine_lock_at_exit())
        return;
    owner = 0;
    engine_remove_source(&source);
    for (size_t i = 0; i < relays.capacity; i++) {
        struct netmod_connection *relay = relays.slots[i].value;
        if (relay)
            peer_fail(relay->endpoint.peer, fail(MPI_ERR_OTHER, "this process is exiting"));
    }
    list_each(link, &spare_pieces)
        netmod_withdraw(&container_of(link, struct fragment, link)->operation.message_region);
    rdma_stop();
    netmod->close();
    engine_unlock();
}

// An exit handler is sure to run before the libraries' destructors. But one that the program registered
// earlier runs later, and may still communicate and call MPI_Finalize.
static void stop_unless_in_use(void)
{
    if (!boot_is_in_use())
        stop();
}

void netmod_start(const struct netmod *chosen)
{
    static struct failure_listener listener = {.peer_failed = on_peer_failed};
    netmod = chosen;
    relay_transport = (struct transport){
        .name = netmod->name, .send_now = relay_send_now, .push = push, .pushes_all = true};
    wake.descriptor = netmod->descriptor;
    engine_add_source(main_worker, &source);
    peer_listen_for_failures(&listener);
    owner = getpid();
    atexit(stop_unless_in_use);
}

void netmod_attach(struct peer *peer, const void *address)
{
    struct netmod_connection *relay = allocate(sizeof *relay);
    *relay = (struct netmod_connection){.endpoint.peer = peer, .address = address};
    list_init(&relay->pieces);
    list_init(&relay->fetches);
    map_put(&relays, peer->process, relay);
    peer->link = relay;
    peer->transport = &relay_transport;
}
