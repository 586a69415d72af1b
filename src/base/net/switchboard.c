#include "base/net/switchboard.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/net/socket.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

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

// ---- Lines

static void watch(struct switchboard *board, int operation, int descriptor, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = descriptor};
    if (epoll_ctl(board->epoll, operation, descriptor, &event) != 0)
        die("cannot watch a socket: %s", strerror(errno));
}

// 0 stops the ticks.
static void set_period(struct switchboard *board, int64_t period)
{
    struct timespec time = {period / SECOND, period % SECOND};
    if (board->period != period)
        timerfd_settime(board->timer, 0, &(struct itimerspec){time, time}, NULL);
    board->period = period;
}

static void line_open(struct switchboard *board, struct line *line, int socket, enum stage stage)
{
    line->socket = socket;
    line->stage = stage;
    line->received = 0;
    map_put(&board->lines, (uint64_t)socket, line);
    watch(board, EPOLL_CTL_ADD, socket, stage == CONNECTING ? EPOLLOUT : EPOLLIN);
}

static int line_release(struct switchboard *board, struct line *line)
{
    map_remove(&board->lines, (uint64_t)line->socket);
    watch(board, EPOLL_CTL_DEL, line->socket, 0);
    line->stage = RESTING;
    return line->socket;
}

// These two return 0 once the whole message has passed, and otherwise an errno, which may be EAGAIN.
static int line_read(struct line *line, void *message, size_t bytes)
{
    ssize_t got = recv(line->socket, (char *)message + line->received, bytes - line->received, 0);
    if (got <= 0)
        return got < 0 ? errno : ECONNRESET;
    line->received = (line->received + (size_t)got) % bytes;
    return line->received ? EAGAIN : 0;
}

static int line_write(const struct line *line, const void *message, size_t bytes)
{
    ssize_t sent = send(line->socket, message, bytes, MSG_NOSIGNAL);
    if (sent < 0)
        return errno;
    return (size_t)sent == bytes ? 0 : ENOBUFS;
}

// ---- Calling

static bool call_has_reached(const struct call *call, enum stage stage)
{
    for (int i = 0; i < call->route_count; i++)
        if (call->routes[i].stage >= stage)
            return true;
    return false;
}

static void call_hang_up(struct switchboard *board, struct call *call, const struct line *except)
{
    for (struct line *route = call->routes; route < call->routes + call->route_count; route++)
        if (route != except && route->stage >= CONNECTING)
            close(line_release(board, route));
}

static void call_end(struct switchboard *board, struct call *call)
{
    call_hang_up(board, call, NULL);
    list_remove(&call->link);
    map_remove(&board->calls_by_party, call->other);
    sodium_memzero(call->key, KEY_BYTES);
    free(call);
}

static void route_describe(const struct line *route, FILE *out)
{
    char address[ADDRESS_TEXT_BYTES];
    const char *version = route->handshake.challenge.preamble.version;
    int length = 0;
    while (length < VERSION_BYTES && version[length] > ' ' && version[length] <= '~')
        length++;
    fprintf(out, "%s port %d: ", address_format(&route->address, address), route->call->port);
    if (route->verdict == VERDICT_OTHER_VERSION)
        fprintf(out, "that is Dunlin %.*s, and this is " DUNLIN_VERSION, length, version);
    else if (route->verdict == VERDICT_OTHER_KEY)
        fputs("it has another secret", out);
    else if (route->verdict != VERDICT_GOOD)
        fputs("some other process answered", out);
    else
        fputs(route->error ? socket_error_text(route->error) : "no answer", out);
}

static void call_fail(struct switchboard *board, struct call *call)
{
    char text[CONTACT_TEXT_BYTES] = "it has no address";
    FILE *out = call->route_count ? fmemopen(text, sizeof text - 1, "w") : NULL;
    for (int i = 0; out && i < call->route_count; i++) {
        fputs(i ? "; " : "", out);
        route_describe(&call->routes[i], out);
    }
    if (out)
        fclose(out);
    uint64_t other = call->other;
    status failure = fail(call->fell_silent ? MPI_ERR_PROC_ABORTED : MPI_ERR_OTHER, "%s", text);
    call_end(board, call);
    board->options.call_failed(board->options.owner, other, failure);
}

// An outage may end, and a callee hangs up on a caller that it does not want yet. The rest is final.
static void route_failed(struct switchboard *board, struct line *route, int error)
{
    struct call *call = route->call;
    call->fell_silent |= route->stage >= AWAITING_CHALLENGE && error == ETIMEDOUT;
    if (route->stage >= CONNECTING)
        close(line_release(board, route));
    bool may_mend = error == EHOSTUNREACH || error == ENETUNREACH || error == EHOSTDOWN ||
                    error == ENETDOWN || error == ECONNRESET || error == EPIPE || error == ENOBUFS;
    route->stage = may_mend ? RESTING : GIVEN_UP;
    route->error = error;
    if (error == ECONNREFUSED && route == call->routes) // the process has most likely gone
        call->ticks_left = smaller(call->ticks_left, REFUSED_TICKS);
}

static void call_dial(struct switchboard *board, struct call *call, enum stage at_most)
{
    for (int i = 0; i < call->route_count; i++) {
        struct line *route = &call->routes[call->next_route];
        call->next_route = (call->next_route + 1) % call->route_count;
        if (route->stage > at_most)
            continue;
        int socket = socket_connect(&route->address, call->port, board->options.silence_seconds);
        if (socket >= 0) {
            line_open(board, route, socket, CONNECTING);
            call->last_dialled = board->now;
            return;
        }
        route_failed(board, route, errno);
    }
}

static int route_say_hello(struct switchboard *board, struct line *route)
{
    const struct call *call = route->call;
    handshake_write_hello(&route->handshake, board->options.identity, call->other, call->door, call->key);
    int error = line_write(route, &route->handshake.hello, sizeof route->handshake.hello);
    if (!error) {
        route->stage = AWAITING_CHALLENGE;
        watch(board, EPOLL_CTL_MOD, route->socket, EPOLLIN);
    }
    return error;
}

static void remember_dead_ends(struct switchboard *board, const struct line *winner)
{
    for (const struct line *route = winner->call->routes; route <= winner; route++) {
        struct interface *facing = interfaces_facing(&board->interfaces, &route->address);
        if (facing)
            facing->leads_nowhere = route->stage < AWAITING_CHALLENGE;
    }
}

// Only the route that wins the race responds, so the callee never has two to choose from.
static int route_respond(struct switchboard *board, struct line *route)
{
    struct handshake *handshake = &route->handshake;
    int error = line_read(route, &handshake->challenge, sizeof handshake->challenge);
    if (error)
        return error;
    route->verdict = handshake_respond(handshake, route->call->key);
    if (route->verdict != VERDICT_GOOD)
        return EPROTO;
    remember_dead_ends(board, route);
    call_hang_up(board, route->call, route);
    route->stage = AWAITING_WELCOME;
    return line_write(route, handshake->response, sizeof handshake->response);
}

static int route_await_welcome(struct switchboard *board, struct line *route)
{
    char welcome = 0;
    int error = line_read(route, &welcome, 1);
    if (error)
        return error;
    uint64_t other = route->call->other;
    int socket = line_release(board, route);
    call_end(board, route->call);
    socket_settle(socket);
    board->options.connected(board->options.owner, other, socket);
    return 0;
}

static void route_step(struct switchboard *board, struct line *route)
{
    int error = route->stage == CONNECTING           ? route_say_hello(board, route)
                : route->stage == AWAITING_CHALLENGE ? route_respond(board, route)
                                                     : route_await_welcome(board, route);
    if (error && error != EAGAIN) {
        route_failed(board, route, error);
        call_dial(board, route->call, UNTRIED);
        set_period(board, TICK);
    }
}

// Returns whether the next tick is urgent, as it is not while the callee merely computes.
static bool call_tick(struct switchboard *board, struct call *call)
{
    bool hopeless = true, untried = false;
    for (int i = 0; i < call->route_count; i++) {
        hopeless &= call->routes[i].stage == GIVEN_UP;
        untried |= call->routes[i].stage == UNTRIED;
    }
    bool counting = !board->options.patient || !call_has_reached(call, AWAITING_CHALLENGE);
    if (hopeless || (counting && --call->ticks_left < 0))
        call_fail(board, call);
    else if (board->now > call->last_dialled + 1 && !call_has_reached(call, AWAITING_WELCOME))
        call_dial(board, call, RESTING);
    return hopeless || counting || untried;
}

void switchboard_call(struct switchboard *board, uint64_t other, const struct contact *contact, uint32_t door,
                      const uint8_t key[KEY_BYTES])
{
    struct contact ordered = *contact;
    contact_order(&ordered, &board->interfaces);
    struct call *call = allocate(sizeof *call + ordered.count * sizeof *call->routes);
    *call = (struct call){.other = other,
                          .door = door,
                          .port = ordered.port,
                          .ticks_left = (int64_t)board->options.silence_seconds * TICKS_PER_SECOND,
                          .route_count = ordered.count};
    memcpy(call->key, key, KEY_BYTES);
    for (int i = 0; i < ordered.count; i++)
        call->routes[i] = (struct line){.call = call, .address = ordered.addresses[i]};
    list_append(&board->calls, &call->link);
    map_put(&board->calls_by_party, other, call);
    set_period(board, TICK);
    call_dial(board, call, UNTRIED);
}

// ---- Being called

static uint64_t nonce_of(const struct line *caller)
{
    uint64_t nonce = 0;
    memcpy(&nonce, caller->handshake.hello.nonce, sizeof nonce);
    return nonce;
}

static int caller_release(struct switchboard *board, struct line *caller)
{
    if (caller->stage == AWAITING_HELLO) {
        list_remove(&caller->link);
        board->stranger_count--;
    } else {
        map_remove(&board->vouched, nonce_of(caller));
    }
    int socket = line_release(board, caller);
    free(caller);
    return socket;
}

static const uint8_t *key_of(const struct switchboard *board, const struct hello *hello)
{
    return board->options.key_for(board->options.owner, hello->caller, hello->door);
}

static int caller_challenge(struct switchboard *board, struct line *caller)
{
    struct handshake *handshake = &caller->handshake;
    int error = line_read(caller, &handshake->hello, sizeof handshake->hello);
    if (error)
        return error;
    enum verdict verdict = handshake_screen(handshake, board->options.identity);
    const uint8_t *key = verdict == VERDICT_GOOD ? key_of(board, &handshake->hello) : NULL;
    if (verdict == VERDICT_RUBBISH || (verdict == VERDICT_GOOD && !key) ||
        map_get(&board->vouched, nonce_of(caller)))
        return EPROTO;
    handshake_refuse(handshake, verdict);
    bool good = key && handshake_challenge(handshake, key);
    if (line_write(caller, &handshake->challenge, sizeof handshake->challenge) != 0 || !good)
        return EPROTO;
    list_remove(&caller->link);
    board->stranger_count--;
    map_put(&board->vouched, nonce_of(caller), caller);
    caller->stage = AWAITING_RESPONSE;
    return 0;
}

// Of two calls that cross, the one that has not responded yet gives way. If both have, both parties come
// here, and agree that the lower identity's wins.
static int caller_welcome(struct switchboard *board, struct line *caller)
{
    struct handshake *handshake = &caller->handshake;
    int error = line_read(caller, handshake->response, sizeof handshake->response);
    if (error)
        return error;
    uint64_t other = handshake->hello.caller;
    const uint8_t *key = key_of(board, &handshake->hello);
    struct call *ours = map_get(&board->calls_by_party, other);
    bool ours_wins = ours && call_has_reached(ours, AWAITING_WELCOME) && board->options.identity < other;
    if (!key || !handshake_response_is_good(handshake, key) || ours_wins || line_write(caller, "", 1) != 0)
        return EPROTO;
    if (ours)
        call_end(board, ours);
    board->options.connected(board->options.owner, other, caller_release(board, caller));
    return 0;
}

static void caller_step(struct switchboard *board, struct line *caller)
{
    int error =
        caller->stage == AWAITING_HELLO ? caller_challenge(board, caller) : caller_welcome(board, caller);
    if (error && error != EAGAIN)
        close(caller_release(board, caller));
}

// A true caller that is dropped, because it computed after connecting, calls again.
static bool drop_oldest_stranger(struct switchboard *board, int64_t age)
{
    if (list_is_empty(&board->strangers))
        return false;
    struct line *oldest = container_of(board->strangers.next, struct line, link);
    if (board->now - oldest->born < age)
        return false;
    close(caller_release(board, oldest));
    return true;
}

static void set_deaf(struct switchboard *board, bool deaf)
{
    for (int i = 0; board->deaf != deaf && i < board->listener_count; i++)
        watch(board, EPOLL_CTL_MOD, board->listeners[i], deaf ? 0 : EPOLLIN);
    board->deaf = deaf;
}

// With no room for another, callers wait in the kernel's queue until a stranger has had its time.
static status take_caller(struct switchboard *board, int listener)
{
    bool full = board->stranger_count == STRANGERS_MAX;
    int socket = full ? -1 : socket_accept(listener);
    if (socket >= 0) {
        struct line *caller = allocate_zeroed(1, sizeof *caller);
        caller->born = board->now;
        list_append(&board->strangers, &caller->link);
        board->stranger_count++;
        line_open(board, caller, socket, AWAITING_HELLO);
        caller_step(board, caller);
    } else if (full || errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        if (board->stranger_count == 0)
            return fail(MPI_ERR_OTHER, "cannot take a TCP connection: %s", socket_error_text(errno));
        set_deaf(board, !drop_oldest_stranger(board, 2));
    }
    set_period(board, TICK);
    return OK;
}

// ---- The whole

static void tick(struct switchboard *board)
{
    uint64_t expirations = 0;
    if (read(board->timer, &expirations, sizeof expirations) < 0)
        return;
    board->now++;
    while (drop_oldest_stranger(board, STRANGER_TICKS)) {
    }
    set_deaf(board, false);
    bool urgent = board->stranger_count > 0;
    list_each_safely(link, &board->calls)
        urgent |= call_tick(board, container_of(link, struct call, link));
    set_period(board, urgent ? TICK : list_is_empty(&board->calls) ? 0 : SECOND);
}

static bool is_listener(const struct switchboard *board, int descriptor)
{
    for (int i = 0; i < board->listener_count; i++)
        if (board->listeners[i] == descriptor)
            return true;
    return false;
}

status switchboard_poll(struct switchboard *board)
{
    struct epoll_event events[EVENTS_PER_POLL];
    int count = epoll_wait(board->epoll, events, EVENTS_PER_POLL, 0);
    for (int i = 0; i < count; i++) {
        int descriptor = events[i].data.fd;
        struct line *line = map_get(&board->lines, (uint64_t)descriptor);
        if (line)
            (line->call ? route_step : caller_step)(board, line);
        else if (descriptor == board->timer)
            tick(board);
        else if (is_listener(board, descriptor))
            TRY(take_caller(board, descriptor));
    }
    return OK;
}

// While this process computes, all its callers must fit the kernel's queues, or they would find it silent.
static status start_listening(struct switchboard *board)
{
    const struct switchboard_options *options = &board->options;
    struct contact *contact = &board->contact;
    int listener = -1;
    TRY(socket_listen(options->first_port, options->port_count, options->silence_seconds, &listener,
                      &contact->port));
    for (int i = 0; i < board->interfaces.count; i++)
        contact->addresses[contact->count++] = board->interfaces.all[i].address;
    int64_t wanted = 1 + INT64_C(2) * options->callers * contact->count / socket_queue_length();
    while (listener >= 0) {
        board->listeners[board->listener_count++] = listener;
        watch(board, EPOLL_CTL_ADD, listener, EPOLLIN);
        if (board->listener_count == smaller(wanted, LISTENERS_MAX))
            break;
        listener = socket_listen_again(listener, contact->port, options->silence_seconds);
    }
    return OK;
}

static status start(struct switchboard *board)
{
    board->epoll = epoll_create1(EPOLL_CLOEXEC);
    board->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (board->epoll < 0 || board->timer < 0)
        return fail(MPI_ERR_OTHER, "cannot prepare for TCP connections: %s", socket_error_text(errno));
    if (sodium_init() < 0)
        return fail(MPI_ERR_OTHER, "libsodium cannot start");
    watch(board, EPOLL_CTL_ADD, board->timer, EPOLLIN);
    TRY(interfaces_find(&board->interfaces, &board->options.include, &board->options.exclude));
    return board->options.only_calls ? OK : start_listening(board);
}

status switchboard_open(const struct switchboard_options *options, struct switchboard **opened)
{
    struct switchboard *board = allocate_zeroed(1, sizeof *board);
    board->options = *options;
    list_init(&board->calls);
    list_init(&board->strangers);
    status result = start(board);
    if (result)
        switchboard_close(board);
    *opened = result ? NULL : board;
    return result;
}

void switchboard_close(struct switchboard *board)
{
    list_each_safely(link, &board->calls)
        call_end(board, container_of(link, struct call, link));
    for (size_t i = 0; i < board->lines.capacity; i++) {
        struct line *caller = board->lines.slots[i].value;
        if (caller)
            close(caller->socket);
        free(caller);
    }
    for (int i = 0; i < board->listener_count; i++)
        close(board->listeners[i]);
    close(board->epoll);
    close(board->timer);
    map_clear(&board->lines);
    map_clear(&board->calls_by_party);
    map_clear(&board->vouched);
    free(board);
}

const struct contact *switchboard_contact(const struct switchboard *board)
{
    return &board->contact;
}

int switchboard_descriptor(const struct switchboard *board)
{
    return board->epoll;
}

bool switchboard_is_busy(const struct switchboard *board)
{
    return board->calls_by_party.count > 0 || board->vouched.count > 0;
}
