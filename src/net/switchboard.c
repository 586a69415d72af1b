#include "base/memory.h"
#include "net/line.h"
#include "net/socket.h"

#include <errno.h>
#include <sodium.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

static void tick(struct switchboard *board)
{
    uint64_t expirations = 0;
    if (read(board->timer, &expirations, sizeof expirations) < 0)
        return;
    board->now++;
    callers_tick(board);
    bool urgent = board->stranger_count > 0;
    list_each_safely(link, &board->calls)
        urgent |= call_tick(board, container_of(link, struct call, link));
    board_set_period(board, urgent ? TICK : list_is_empty(&board->calls) ? 0 : SECOND);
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
            TRY(callers_accept(board, descriptor));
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
        board_watch(board, EPOLL_CTL_ADD, listener, EPOLLIN);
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
    board_watch(board, EPOLL_CTL_ADD, board->timer, EPOLLIN);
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
