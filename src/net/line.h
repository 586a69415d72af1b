// What the parts of the switchboard share.
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"
#include "net/switchboard.h"

// Time is counted in the ticks that a poll saw, so none passes while the process computes or is stopped.
enum {
    TICKS_PER_SECOND = 10,
    STRANGER_TICKS = 5 * TICKS_PER_SECOND,
    REFUSED_TICKS = 2 * TICKS_PER_SECOND,
    STRANGERS_MAX = 64,
    LISTENERS_MAX = 64,
    EVENTS_PER_POLL = 64,
};

static const int64_t TICK = SECOND / TICKS_PER_SECOND;

enum stage {
    // Of a call's routes. The last three have a socket, and the last two have reached some listener.
    UNTRIED,
    RESTING,
    GIVEN_UP,
    CONNECTING,
    AWAITING_CHALLENGE,
    AWAITING_WELCOME,
    // Of callers.
    AWAITING_HELLO,
    AWAITING_RESPONSE,
};

// One socket on its way through the handshake.
struct line {
    enum stage stage;
    int socket;
    size_t received; // of the awaited message
    struct handshake handshake;

    struct call *call; // a route's
    struct ip_address address;
    int error;
    enum verdict verdict;

    struct list link; // a caller's
    int64_t born;
};

struct call {
    struct list link;
    uint64_t other;
    uint32_t door;
    uint16_t port;
    uint8_t key[KEY_BYTES];
    int64_t last_dialled, ticks_left;
    int route_count, next_route;
    bool fell_silent; // after a listener had been reached
    struct line routes[];
};

struct switchboard {
    struct switchboard_options options;
    struct interfaces interfaces;
    struct contact contact;
    int epoll, timer, listeners[LISTENERS_MAX], listener_count;
    bool deaf;
    int64_t now, period;
    struct map lines; // by socket, so that a stale event finds nothing
    struct list calls;
    struct map calls_by_party;
    struct list strangers; // callers that have proved nothing yet, the oldest first
    int stranger_count;
    struct map vouched; // the other callers, by their hello's nonce: a replayed hello takes no second place
};

// ---- line.c

void board_watch(struct switchboard *board, int operation, int descriptor, uint32_t events);

// 0 stops the ticks.
void board_set_period(struct switchboard *board, int64_t period);

void line_open(struct switchboard *board, struct line *line, int socket, enum stage stage);

// Returns its socket, which is still open.
int line_release(struct switchboard *board, struct line *line);

// These two return 0 once the whole message has passed, and otherwise an errno, which may be EAGAIN.
int line_read(struct line *line, void *message, size_t bytes);
int line_write(const struct line *line, const void *message, size_t bytes);

// ---- calls.c

void route_step(struct switchboard *board, struct line *route);
bool call_has_reached(const struct call *call, enum stage stage);
void call_end(struct switchboard *board, struct call *call);

// Returns whether the next tick is urgent, as it is not while the callee merely computes.
bool call_tick(struct switchboard *board, struct call *call);

// ---- callers.c

status callers_accept(struct switchboard *board, int listener);
void caller_step(struct switchboard *board, struct line *caller);
void callers_tick(struct switchboard *board);
