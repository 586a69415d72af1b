// Those who call the switchboard. A caller is a stranger until its hello has proved a key.
#include "base/memory.h"
#include "net/line.h"
#include "net/socket.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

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

void caller_step(struct switchboard *board, struct line *caller)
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
        board_watch(board, EPOLL_CTL_MOD, board->listeners[i], deaf ? 0 : EPOLLIN);
    board->deaf = deaf;
}

// With no room for another, callers wait in the kernel's queue until a stranger has had its time.
status callers_accept(struct switchboard *board, int listener)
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
    board_set_period(board, TICK);
    return OK;
}

void callers_tick(struct switchboard *board)
{
    while (drop_oldest_stranger(board, STRANGER_TICKS)) {
    }
    set_deaf(board, false);
}
