// The connection manager's server side. A client is unauthenticated until its hello has proved a key.
#include "base/memory.h"
#include "net/attempt.h"
#include "net/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { UNAUTHENTICATED_MAX = 64, UNAUTHENTICATED_SECONDS = 5 };

static uint64_t nonce_of(const struct attempt *client)
{
    uint64_t nonce = 0;
    memcpy(&nonce, client->handshake.hello.nonce, sizeof nonce);
    return nonce;
}

static int client_release(struct connection_manager *manager, struct attempt *client)
{
    if (client->stage == AWAITING_HELLO) {
        list_remove(&client->link);
        manager->unauthenticated_count--;
    } else {
        map_remove(&manager->authenticated, nonce_of(client));
    }
    int socket = attempt_release(manager, client);
    free(client);
    return socket;
}

static const uint8_t *key_of(const struct connection_manager *manager, const struct hello *hello)
{
    return manager->options.key_for(manager->options.owner, hello->client, hello->key_id);
}

static int client_challenge(struct connection_manager *manager, struct attempt *client)
{
    struct handshake *handshake = &client->handshake;
    int error = attempt_read(client, &handshake->hello, sizeof handshake->hello);
    if (error)
        return error;
    enum handshake_result result = handshake_check_hello(handshake, manager->options.identity);
    const uint8_t *key = result == HANDSHAKE_OK ? key_of(manager, &handshake->hello) : NULL;
    if (result == HANDSHAKE_MALFORMED || (result == HANDSHAKE_OK && !key) ||
        map_get(&manager->authenticated, nonce_of(client)))
        return EPROTO;
    handshake_refuse(handshake, result);
    bool good = key && handshake_challenge(handshake, key);
    if (attempt_write(client, &handshake->challenge, sizeof handshake->challenge) != 0 || !good)
        return EPROTO;
    list_remove(&client->link);
    manager->unauthenticated_count--;
    map_put(&manager->authenticated, nonce_of(client), client);
    client->stage = AWAITING_RESPONSE;
    client->connections_before = manager_connections_made(manager, handshake->hello.client);
    return 0;
}

// When two processes connect to each other, the request that has not sent its response is dropped. If both
// have, the request of the lower identity wins on both sides. The loser's response may be read only
// afterwards.
static int client_welcome(struct connection_manager *manager, struct attempt *client)
{
    struct handshake *handshake = &client->handshake;
    int error = attempt_read(client, handshake->response, sizeof handshake->response);
    if (error)
        return error;
    uint64_t peer = handshake->hello.client;
    const uint8_t *key = key_of(manager, &handshake->hello);
    struct connect_request *ours = map_get(&manager->requests_by_peer, peer);
    bool is_lower = (manager->options.identity | manager_rail_bits(manager, peer)) < peer;
    bool ours_wins = (ours && connect_has_reached(ours, AWAITING_WELCOME) && is_lower) ||
                     client->connections_before != manager_connections_made(manager, peer);
    if (!key || !handshake_response_is_good(handshake, key) || ours_wins || attempt_write(client, "", 1) != 0)
        return EPROTO;
    if (ours)
        connect_end(manager, ours);
    manager_hand_over(manager, peer, client_release(manager, client));
    return 0;
}

void accept_step(struct connection_manager *manager, struct attempt *client)
{
    int error =
        client->stage == AWAITING_HELLO ? client_challenge(manager, client) : client_welcome(manager, client);
    if (error && error != EAGAIN)
        close(client_release(manager, client));
}

// A genuine client may be dropped too, if it computed after connecting. It then connects again.
static bool drop_oldest_unauthenticated(struct connection_manager *manager, int64_t age)
{
    if (list_is_empty(&manager->unauthenticated))
        return false;
    struct attempt *oldest = container_of(manager->unauthenticated.next, struct attempt, link);
    if (manager->now - oldest->accepted_at < age)
        return false;
    close(client_release(manager, oldest));
    return true;
}

static void pause_accepting(struct connection_manager *manager, bool paused)
{
    for (int i = 0; manager->accepting_paused != paused && i < manager->listener_count; i++)
        manager_watch(manager, EPOLL_CTL_MOD, manager->listeners[i], paused ? 0 : EPOLLIN);
    manager->accepting_paused = paused;
}

// At the limit, clients wait in the kernel's queue until an unauthenticated one can be dropped.
status accept_client(struct connection_manager *manager, int listener)
{
    bool full = manager->unauthenticated_count == UNAUTHENTICATED_MAX;
    int socket = full ? -1 : socket_accept(listener);
    if (socket >= 0) {
        struct attempt *client = allocate_zeroed(1, sizeof *client);
        client->accepted_at = manager->now;
        list_append(&manager->unauthenticated, &client->link);
        manager->unauthenticated_count++;
        attempt_open(manager, client, socket, AWAITING_HELLO);
        accept_step(manager, client);
    } else if (full || errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        if (manager->unauthenticated_count == 0)
            return fail(MPI_ERR_OTHER, "cannot take a TCP connection: %s", socket_error_text(errno));
        pause_accepting(manager, !drop_oldest_unauthenticated(manager, 2 * TICK));
    }
    manager_set_period(manager, TICK);
    return OK;
}

void accept_tick(struct connection_manager *manager)
{
    while (drop_oldest_unauthenticated(manager, UNAUTHENTICATED_SECONDS * SECOND)) {
    }
    pause_accepting(manager, false);
}
