// The switchboard's calls to others. Each address of the callee is a route, and the routes race.
#include "base/memory.h"
#include "net/line.h"
#include "net/socket.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

bool call_has_reached(const struct call *call, enum stage stage)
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

void call_end(struct switchboard *board, struct call *call)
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
        board_watch(board, EPOLL_CTL_MOD, route->socket, EPOLLIN);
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

void route_step(struct switchboard *board, struct line *route)
{
    int error = route->stage == CONNECTING           ? route_say_hello(board, route)
                : route->stage == AWAITING_CHALLENGE ? route_respond(board, route)
                                                     : route_await_welcome(board, route);
    if (error && error != EAGAIN) {
        route_failed(board, route, error);
        call_dial(board, route->call, UNTRIED);
        board_set_period(board, TICK);
    }
}

bool call_tick(struct switchboard *board, struct call *call)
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
    board_set_period(board, TICK);
    call_dial(board, call, UNTRIED);
}
