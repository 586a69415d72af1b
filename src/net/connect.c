// The connection manager's client side. Of the server's addresses, the first to answer wins.
#include "base/memory.h"
#include "net/attempt.h"
#include "net/socket.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

// How long the other addresses are tried once the likeliest has refused, a sign that the process has gone.
enum { REFUSED_SECONDS = 2 };

bool connect_has_reached(const struct connect_request *request, enum handshake_stage stage)
{
    for (int i = 0; i < request->attempt_count; i++)
        if (request->attempts[i].stage >= stage)
            return true;
    return false;
}

static void close_attempts(struct connection_manager *manager, struct connect_request *request,
                           const struct attempt *except)
{
    for (struct attempt *attempt = request->attempts; attempt < request->attempts + request->attempt_count;
         attempt++)
        if (attempt != except && attempt->stage >= CONNECTING)
            close(attempt_release(manager, attempt));
}

void connect_end(struct connection_manager *manager, struct connect_request *request)
{
    close_attempts(manager, request, NULL);
    list_remove(&request->link);
    map_remove(&manager->requests_by_peer, request->peer);
    sodium_memzero(request->key, KEY_BYTES);
    free(request);
}

static void attempt_describe(const struct attempt *attempt, FILE *out)
{
    char address[ADDRESS_TEXT_BYTES];
    const char *version = attempt->handshake.challenge.preamble.version;
    int length = 0;
    while (length < VERSION_BYTES && version[length] > ' ' && version[length] <= '~')
        length++;
    fprintf(out, "%s port %d: ", address_format(&attempt->address, address), attempt->request->port);
    if (attempt->result == HANDSHAKE_WRONG_VERSION)
        fprintf(out, "that is Dunlin %.*s, and this is " DUNLIN_VERSION, length, version);
    else if (attempt->result == HANDSHAKE_WRONG_KEY)
        fputs("it has another secret", out);
    else if (attempt->result != HANDSHAKE_OK)
        fputs("some other process answered", out);
    else
        fputs(attempt->error ? socket_error_text(attempt->error) : "no answer", out);
}

static void report(struct connection_manager *manager, struct connect_request *request, bool failed)
{
    char text[TCP_ADDRESS_TEXT_BYTES] = "it has no address";
    FILE *out = request->attempt_count ? fmemopen(text, sizeof text - 1, "w") : NULL;
    for (int i = 0; out && i < request->attempt_count; i++) {
        fputs(i ? "; " : "", out);
        attempt_describe(&request->attempts[i], out);
    }
    if (out)
        fclose(out);
    const struct connection_manager_options *options = &manager->options;
    uint64_t peer = request->peer;
    if (failed) {
        status failure = fail(request->fell_silent ? MPI_ERR_PROC_ABORTED : MPI_ERR_OTHER, "%s", text);
        connect_end(manager, request);
        options->connect_failed(options->owner, peer, failure);
    } else if (!request->warned && options->connect_delayed) {
        request->warned = true;
        options->connect_delayed(options->owner, peer, text);
    }
}

// Errors from an outage are retried, and so are resets, since a server closes a connection that it does not
// want yet. Other errors are final.
static void attempt_failed(struct connection_manager *manager, struct attempt *attempt, int error)
{
    struct connect_request *request = attempt->request;
    request->fell_silent |= attempt->stage >= AWAITING_CHALLENGE && error == ETIMEDOUT;
    bool may_mend = error == EHOSTUNREACH || error == ENETUNREACH || error == EHOSTDOWN ||
                    error == ENETDOWN || error == ECONNRESET || error == EPIPE || error == ENOBUFS ||
                    error == ECONNABORTED ||
                    (error == ECONNREFUSED && request->unanswered_for < request->refusal_limit) ||
                    (error == ETIMEDOUT && attempt->stage == CONNECTING);
    if (attempt->stage >= CONNECTING)
        close(attempt_release(manager, attempt));
    attempt->stage = may_mend ? TO_RETRY : GIVEN_UP;
    attempt->error = error;
    manager->was_refused |= error == ECONNREFUSED;
    if (error == ECONNREFUSED && !may_mend && attempt == request->attempts)
        request->limit = smaller(request->limit, request->unanswered_for + REFUSED_SECONDS * SECOND);
}

static void start_attempt(struct connection_manager *manager, struct connect_request *request,
                          enum handshake_stage at_most)
{
    for (int i = 0; i < request->attempt_count; i++) {
        struct attempt *attempt = &request->attempts[request->next_attempt];
        request->next_attempt = (request->next_attempt + 1) % request->attempt_count;
        if (attempt->stage > at_most)
            continue;
        int socket = socket_connect(&attempt->address, request->port);
        if (socket >= 0) {
            attempt->silence = (struct silence){0};
            attempt_open(manager, attempt, socket, CONNECTING);
            request->last_started = manager->now;
            return;
        }
        attempt_failed(manager, attempt, errno);
    }
}

static int attempt_say_hello(struct connection_manager *manager, struct attempt *attempt)
{
    const struct connect_request *request = attempt->request;
    uint64_t rail_bits = manager_rail_bits(manager, request->peer);
    handshake_write_hello(&attempt->handshake, manager->options.identity | rail_bits,
                          request->peer & ~rail_bits, request->key_id, request->key);
    int error = attempt_write(attempt, &attempt->handshake.hello, sizeof attempt->handshake.hello);
    if (!error) {
        attempt->stage = AWAITING_CHALLENGE;
        manager_watch(manager, EPOLL_CTL_MOD, attempt->socket, EPOLLIN);
    }
    return error;
}

static void remember_unreachable(struct connection_manager *manager, const struct attempt *winner)
{
    for (const struct attempt *attempt = winner->request->attempts; attempt <= winner; attempt++) {
        struct interface *facing = interfaces_facing(&manager->interfaces, &attempt->address);
        if (facing)
            facing->unreachable = attempt->stage < AWAITING_CHALLENGE;
    }
}

// Only the attempt that wins the race responds, so the server never has two to choose from.
static int attempt_respond(struct connection_manager *manager, struct attempt *attempt)
{
    struct handshake *handshake = &attempt->handshake;
    int error = attempt_read(attempt, &handshake->challenge, sizeof handshake->challenge);
    if (error)
        return error;
    attempt->result = handshake_respond(handshake, attempt->request->key);
    if (attempt->result != HANDSHAKE_OK)
        return EPROTO;
    remember_unreachable(manager, attempt);
    close_attempts(manager, attempt->request, attempt);
    attempt->stage = AWAITING_WELCOME;
    return attempt_write(attempt, handshake->response, sizeof handshake->response);
}

static int attempt_await_welcome(struct connection_manager *manager, struct attempt *attempt)
{
    char welcome = 0;
    int error = attempt_read(attempt, &welcome, 1);
    if (error)
        return error;
    uint64_t peer = attempt->request->peer;
    int socket = attempt_release(manager, attempt);
    connect_end(manager, attempt->request);
    manager_hand_over(manager, peer, socket);
    return 0;
}

void connect_step(struct connection_manager *manager, struct attempt *attempt)
{
    int error = attempt->stage == CONNECTING           ? attempt_say_hello(manager, attempt)
                : attempt->stage == AWAITING_CHALLENGE ? attempt_respond(manager, attempt)
                                                       : attempt_await_welcome(manager, attempt);
    if (error && error != EAGAIN) {
        attempt_failed(manager, attempt, error);
        start_attempt(manager, attempt->request, UNTRIED);
        manager_set_period(manager, TICK);
    }
}

bool connect_tick(struct connection_manager *manager, struct connect_request *request, int64_t elapsed)
{
    bool hopeless = true, untried = false, delayed = false;
    for (struct attempt *each = request->attempts; each < request->attempts + request->attempt_count;
         each++) {
        enum silence_event event = each->stage >= AWAITING_CHALLENGE
                                       ? silence_check(&each->silence, each->socket)
                                       : SILENCE_NO_CHANGE;
        if (event == SILENCE_LOST)
            attempt_failed(manager, each, ETIMEDOUT);
        delayed |= event == SILENCE_WARNING;
        hopeless &= each->stage == GIVEN_UP;
        untried |= each->stage == UNTRIED;
    }
    bool reached = connect_has_reached(request, AWAITING_CHALLENGE);
    request->unanswered_for += reached ? 0 : elapsed;
    if (hopeless || request->unanswered_for > request->limit) {
        report(manager, request, true);
        return true;
    }
    delayed |= request->unanswered_for > SILENCE_WARNING_SECONDS * SECOND;
    if (delayed)
        report(manager, request, false);
    if (manager->now > request->last_started + TICK && !connect_has_reached(request, AWAITING_WELCOME))
        start_attempt(manager, request, TO_RETRY);
    return untried || !(reached || delayed);
}

// Each end lists its nearest interface first. Both must number their rails alike, so the lower one's order
// holds.
static struct tcp_address in_order(struct connection_manager *manager, uint64_t peer,
                                   struct tcp_address target)
{
    const struct connection_manager_options *options = &manager->options;
    tcp_address_order(&target, &manager->interfaces,
                      options->has_rails && options->identity < (peer & ~RAIL_BITS));
    return target;
}

int connection_manager_count_rails(struct connection_manager *manager, uint64_t peer,
                                   const struct tcp_address *target)
{
    struct tcp_address ordered = in_order(manager, peer, *target);
    int indexes[RAILS_MAX];
    return tcp_address_find_rails(&ordered, &manager->interfaces, indexes);
}

static void put_rail_first(struct connection_manager *manager, struct tcp_address *ordered, int rail)
{
    int indexes[RAILS_MAX];
    if (rail == 0 || rail >= tcp_address_find_rails(ordered, &manager->interfaces, indexes))
        return;
    struct ip_address first = ordered->addresses[indexes[rail]];
    memmove(ordered->addresses + 1, ordered->addresses, (size_t)indexes[rail] * sizeof first);
    ordered->addresses[0] = first;
}

void connection_manager_connect(struct connection_manager *manager, uint64_t peer,
                                const struct tcp_address *target, uint32_t key_id,
                                const uint8_t key[KEY_BYTES], struct connect_limits limits)
{
    struct tcp_address ordered = in_order(manager, peer, *target);
    put_rail_first(manager, &ordered, (int)(manager_rail_bits(manager, peer) >> RAIL_SHIFT));
    struct connect_request *request = allocate(sizeof *request + ordered.count * sizeof *request->attempts);
    *request = (struct connect_request){.peer = peer,
                                        .key_id = key_id,
                                        .port = ordered.port,
                                        .limit = limits.seconds * SECOND,
                                        .refusal_limit = limits.refusal_seconds * SECOND,
                                        .attempt_count = ordered.count};
    memcpy(request->key, key, KEY_BYTES);
    for (int i = 0; i < ordered.count; i++)
        request->attempts[i] = (struct attempt){.request = request, .address = ordered.addresses[i]};
    list_append(&manager->requests, &request->link);
    map_put(&manager->requests_by_peer, peer, request);
    manager_set_period(manager, TICK);
    start_attempt(manager, request, UNTRIED);
}

void connection_manager_cancel(struct connection_manager *manager, uint64_t peer)
{
    struct connect_request *request = map_get(&manager->requests_by_peer, peer);
    if (request)
        connect_end(manager, request);
}
