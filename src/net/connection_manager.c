#include "base/memory.h"
#include "net/attempt.h"
#include "net/socket.h"

#include <errno.h>
#include <sodium.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { EVENTS_PER_POLL = 64 };

static void tick(struct connection_manager *manager)
{
    uint64_t expirations = 0;
    if (read(manager->timer, &expirations, sizeof expirations) < 0)
        return;
    int64_t elapsed = manager->period;
    manager->now += elapsed;
    accept_tick(manager);
    bool urgent = manager->unauthenticated_count > 0;
    list_each_safely(link, &manager->requests)
        urgent |= connect_tick(manager, container_of(link, struct connect_request, link), elapsed);
    manager_set_period(manager, urgent ? TICK : list_is_empty(&manager->requests) ? 0 : SECOND);
}

static bool is_listener(const struct connection_manager *manager, int descriptor)
{
    for (int i = 0; i < manager->listener_count; i++)
        if (manager->listeners[i] == descriptor)
            return true;
    return false;
}

status connection_manager_poll(struct connection_manager *manager)
{
    struct epoll_event events[EVENTS_PER_POLL];
    int count = epoll_wait(manager->epoll, events, EVENTS_PER_POLL, 0);
    for (int i = 0; i < count; i++) {
        int descriptor = events[i].data.fd;
        struct attempt *attempt = map_get(&manager->attempts, (uint64_t)descriptor);
        if (attempt)
            (attempt->request ? connect_step : accept_step)(manager, attempt);
        else if (descriptor == manager->timer)
            tick(manager);
        else if (is_listener(manager, descriptor))
            TRY(accept_client(manager, descriptor));
    }
    return OK;
}

// While this process computes, all its clients must fit the kernel's queues, or they would time out.
static status start_listening(struct connection_manager *manager)
{
    const struct connection_manager_options *options = &manager->options;
    struct tcp_address *target = &manager->address;
    int listener = -1;
    TRY(socket_listen(options->first_port, options->port_count, &listener, &target->port));
    for (int i = 0; i < manager->interfaces.count; i++)
        target->addresses[target->count++] = manager->interfaces.all[i].address;
    int64_t wanted = 1 + INT64_C(2) * options->clients * target->count / socket_queue_length();
    while (listener >= 0) {
        manager->listeners[manager->listener_count++] = listener;
        manager_watch(manager, EPOLL_CTL_ADD, listener, EPOLLIN);
        if (manager->listener_count == smaller(wanted, LISTENERS_MAX))
            break;
        listener = socket_listen_again(listener, target->port);
    }
    return OK;
}

static status start(struct connection_manager *manager)
{
    manager->epoll = epoll_create1(EPOLL_CLOEXEC);
    manager->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (manager->epoll < 0 || manager->timer < 0)
        return fail(MPI_ERR_OTHER, "cannot prepare for TCP connections: %s", socket_error_text(errno));
    if (sodium_init() < 0)
        return fail(MPI_ERR_OTHER, "libsodium cannot start");
    manager_watch(manager, EPOLL_CTL_ADD, manager->timer, EPOLLIN);
    TRY(interfaces_find(&manager->interfaces, &manager->options.include, &manager->options.exclude));
    if (manager->options.has_rails)
        interfaces_prefer_node(&manager->interfaces, manager->options.numa_node);
    return manager->options.client_only ? OK : start_listening(manager);
}

status connection_manager_open(const struct connection_manager_options *options,
                               struct connection_manager **opened)
{
    struct connection_manager *manager = allocate_zeroed(1, sizeof *manager);
    manager->options = *options;
    list_init(&manager->requests);
    list_init(&manager->unauthenticated);
    status result = start(manager);
    if (result)
        connection_manager_close(manager);
    *opened = result ? NULL : manager;
    return result;
}

void connection_manager_close(struct connection_manager *manager)
{
    list_each_safely(link, &manager->requests)
        connect_end(manager, container_of(link, struct connect_request, link));
    for (size_t i = 0; i < manager->attempts.capacity; i++) {
        struct attempt *client = manager->attempts.slots[i].value;
        if (client)
            close(client->socket);
        free(client);
    }
    for (int i = 0; i < manager->listener_count; i++)
        close(manager->listeners[i]);
    close(manager->epoll);
    close(manager->timer);
    map_clear(&manager->attempts);
    map_clear(&manager->requests_by_peer);
    map_clear(&manager->authenticated);
    map_clear(&manager->connections_made);
    free(manager);
}

const struct tcp_address *connection_manager_address(const struct connection_manager *manager)
{
    return &manager->address;
}

int connection_manager_descriptor(const struct connection_manager *manager)
{
    return manager->epoll;
}

bool connection_manager_was_refused(const struct connection_manager *manager)
{
    return manager->was_refused;
}

bool connection_manager_is_busy(const struct connection_manager *manager)
{
    return manager->requests_by_peer.count > 0 || manager->authenticated.count > 0;
}
