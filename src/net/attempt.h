// The connection manager's state, shared by its client side (connect.c) and its server side (accept.c).
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"
#include "net/connection_manager.h"
#include "net/silence.h"

enum { LISTENERS_MAX = 64 };

// The timer's period while a handshake is urgent.
static const int64_t TICK = SECOND / 10;

enum handshake_stage {
    // A client's stages. The last three have a socket, and the last two have reached a listener.
    UNTRIED,
    TO_RETRY,
    GIVEN_UP,
    CONNECTING,
    AWAITING_CHALLENGE,
    AWAITING_WELCOME,
    // A server's stages.
    AWAITING_HELLO,
    AWAITING_RESPONSE,
};

// One socket on its way through the handshake.
struct attempt {
    enum handshake_stage stage;
    int socket;
    size_t received; // of the awaited message
    struct handshake handshake;

    // On the client side
    struct connect_request *request;
    struct ip_address address;
    struct silence silence;
    int error;
    enum handshake_result result;

    // On the server side
    struct list link;
    int64_t accepted_at;
    uint64_t connections_before; // connections made with that process before its hello came
};

// A connection to one peer, with an attempt for each of its addresses.
struct connect_request {
    struct list link;
    uint64_t peer;
    uint32_t key_id;
    uint16_t port;
    uint8_t key[KEY_BYTES];
    int64_t last_started, unanswered_for, limit, refusal_limit;
    int attempt_count, next_attempt;
    bool warned, fell_silent;
    struct attempt attempts[];
};

struct connection_manager {
    struct connection_manager_options options;
    struct interfaces interfaces;
    struct tcp_address address;
    int epoll, timer, listeners[LISTENERS_MAX], listener_count;
    bool accepting_paused, was_refused;
    int64_t now,
        period;          // `now` counts only polled ticks, so it stops while the process computes
    struct map attempts; // by socket, so that a stale event finds nothing
    struct list requests;
    struct map requests_by_peer;
    struct map connections_made; // by peer: a count, stored as the pointer
    struct list unauthenticated; // clients whose hello has not come, the oldest first
    int unauthenticated_count;
    struct map authenticated; // the other clients, by their hello's nonce, so that a replay is refused
};

// ---- attempt.c

void manager_watch(struct connection_manager *manager, int operation, int descriptor, uint32_t events);

// 0 stops the timer.
void manager_set_period(struct connection_manager *manager, int64_t period);

static inline uint64_t manager_rail_bits(const struct connection_manager *manager, uint64_t peer)
{
    return manager->options.has_rails ? peer & RAIL_BITS : 0;
}

uint64_t manager_connections_made(const struct connection_manager *manager, uint64_t peer);
void manager_hand_over(struct connection_manager *manager, uint64_t peer, int socket);

void attempt_open(struct connection_manager *manager, struct attempt *attempt, int socket,
                  enum handshake_stage stage);

// Stops watching the attempt's socket, and returns it, still open.
int attempt_release(struct connection_manager *manager, struct attempt *attempt);

// These two return 0 once the whole message has passed, and otherwise an errno, which may be EAGAIN.
int attempt_read(struct attempt *attempt, void *message, size_t bytes);
int attempt_write(const struct attempt *attempt, const void *message, size_t bytes);

// ---- connect.c

void connect_step(struct connection_manager *manager, struct attempt *attempt);
bool connect_has_reached(const struct connect_request *request, enum handshake_stage stage);
void connect_end(struct connection_manager *manager, struct connect_request *request);

// Returns whether the next tick is urgent. It is not during a long outage, or while the server computes.
bool connect_tick(struct connection_manager *manager, struct connect_request *request, int64_t elapsed);

// ---- accept.c

status accept_client(struct connection_manager *manager, int listener);
void accept_step(struct connection_manager *manager, struct attempt *client);
void accept_tick(struct connection_manager *manager);
