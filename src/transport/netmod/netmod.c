// The connections' life: progress, sleep and the end.
#include "base/clock.h"
#include "base/memory.h"
#include "device/queue.h"
#include "transport/idle_polls.h"
#include "transport/netmod/connection.h"
#include "transport/tcp/tcp.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#define NAP (2 * MILLISECOND)
#define BURST_PAUSE (15 * MICROSECOND)
enum { BURST_MESSAGES = 8 };

const struct netmod *netmod;
struct transport netmod_transport;
enum transport_kind netmod_kind;
struct burst netmod_burst;

static bool poll_connections(struct source *polled), arm(struct source *polled);
static void disarm(struct source *polled), on_wake(struct watch *watch, uint32_t events);

static struct {
    struct map connections; // by process
    struct list busy;
    struct source source;
    struct idle_polls idle_polls;
    int64_t paused_until;
    struct watch wake;
    bool is_armed;
    pid_t owner;

    // UCX needs a current context for as long as it has device memory, in whichever thread calls it.
    void *device_context;
    int device_registrations;
} shared = {.busy = EMPTY_LIST(shared.busy),
            .source = {.poll = poll_connections, .arm = arm, .disarm = disarm},
            .wake.ready = on_wake};

struct netmod_connection *netmod_connection_of(const struct peer *peer)
{
    struct netmod_connection *connection = map_get(&shared.connections, peer->process);
    return connection && connection->to.peer == peer ? connection : NULL;
}

// Walks a copy of the map, because `visit` may complete requests whose owners then send to new peers.
void netmod_each_connection(void (*visit)(struct netmod_connection *connection))
{
    size_t capacity = shared.connections.capacity;
    SCOPED struct map_slot *slots =
        capacity ? duplicate(shared.connections.slots, capacity * sizeof *slots) : NULL;
    for (size_t i = 0; i < capacity; i++)
        if (slots[i].value)
            visit(slots[i].value);
}

void connection_mark_busy(struct netmod_connection *connection)
{
    if (connection->busy)
        return;
    list_append(&shared.busy, &connection->busy_link);
    connection->busy = true;
}

// netmod_fail and netmod_done run inside the library's calls, so they leave the real work to the next poll.
void netmod_fail(struct netmod_peer *to, const char *cause)
{
    struct netmod_connection *connection = container_of(to, struct netmod_connection, to);
    if (connection->state != CONNECTION_ACTIVE || connection->may_close) // the peer has closed its end
        return;
    connection->state = CONNECTION_BROKEN;
    connection->cause = duplicate_string(cause);
    connection_mark_busy(connection);
}

void operation_fail(struct network_operation *operation, const char *cause)
{
    operation->has_failed = true;
    netmod_fail(operation->to, cause);
}

void netmod_done(struct network_operation *operation)
{
    operation->pending--;
    connection_mark_busy(container_of(operation->to, struct netmod_connection, to));
}

bool connection_went_well(struct netmod_connection *connection, status result)
{
    if (unlikely(result))
        netmod_fail(&connection->to, status_message(result));
    return result == OK;
}

// ---- Operations and their memory

static void enter_context(void *device_context)
{
    if (unlikely(device_context))
        device_kind->push_context(device_context);
}

static void leave_context(const void *device_context)
{
    if (unlikely(device_context))
        device_kind->pop_context();
}

bool operation_post(struct network_operation *operation, operation_starter *start)
{
    if (operation->posted)
        return true;
    if (!connection_is_usable(container_of(operation->to, struct netmod_connection, to)))
        return false;
    enter_context(operation->memory.device_context);
    operation->posted = start(operation);
    leave_context(operation->memory.device_context);
    return operation->posted;
}

bool memory_in_place(struct netmod_memory *memory, const struct buffer *buffer, int64_t offset, int64_t bytes)
{
    struct allocation allocation;
    *memory = (struct netmod_memory){.bytes = bytes};
    if (!buffer->layout) {
        memory->start = buffer->base + offset;
        return true;
    }
    memory->start =
        device_kind && netmod->device_kind == device_kind ? device_hand_over(buffer, offset, bytes) : NULL;
    if (!memory->start || !device_find(memory->start, &allocation))
        return false;
    memory->device_context = allocation.context;
    memory->device_ordinal = allocation.ordinal;
    return true;
}

// Without a limit, the memory is probably read-only, which is no fault.
static COLD void warn_if_limited(const struct netmod_memory *memory)
{
    struct rlimit lockable = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_MEMLOCK, &lockable);
    if (lockable.rlim_cur == RLIM_INFINITY)
        return;
    SCOPED char *text =
        format_string("%s cannot register %lld bytes, so data takes a slower path; ulimit -l is "
                      "%lld KB, and should be unlimited",
                      netmod->name, (long long)memory->bytes, (long long)lockable.rlim_cur >> 10);
    boot_warn_once(WARNING_LOCKED_MEMORY, text);
}

status memory_register(struct netmod_memory *memory, enum memory_use use, struct memory_key *key)
{
    if (memory->device_context) {
        shared.device_context = memory->device_context;
        shared.device_registrations++;
    }
    enter_context(memory->device_context);
    status result = netmod->register_memory(memory, use, key);
    leave_context(memory->device_context);
    if (unlikely(result) && netmod->has_adapter)
        warn_if_limited(memory);
    return result;
}

void memory_release(struct netmod_memory *memory)
{
    if (memory->registration)
        netmod->deregister(memory->registration);
    if (memory->device_context && --shared.device_registrations == 0)
        shared.device_context = NULL;
    memory->registration = memory->device_context = NULL;
}

void connection_each_operation(struct netmod_connection *connection, operation_visitor *visit, void *subject)
{
    if (connection->arriving)
        visit(&connection->arriving->operation, subject);
    sending_each_operation(connection, visit, subject);
    rdma_each_operation(connection, visit, subject);
}

static void cancel(struct network_operation *operation, UNUSED void *subject)
{
    if (operation->pending)
        netmod->cancel(operation);
}

void connection_disconnect(struct netmod_connection *connection)
{
    connection_each_operation(connection, cancel, NULL);
    handshake_stop(connection);
    if (connection->phase != PHASE_CLOSED && netmod->disconnect)
        netmod->disconnect(&connection->to);
}

static void release(struct network_operation *operation, UNUSED void *subject)
{
    memory_release(&operation->memory);
}

void connection_release_memory(struct netmod_connection *connection)
{
    connection_each_operation(connection, release, NULL);
    receiving_stop(connection);
    rdma_close_keys(connection);
}

// ---- Progress

static bool is_waiting_for_library(const struct netmod_connection *connection)
{
    return connection->state == CONNECTION_ACTIVE &&
           (connection->fragment_count > 0 || connection->arriving ||
            !list_is_empty(&connection->transfers) || connection->owes_ack || connection->wants_ack ||
            handshake_is_due(connection));
}

static void push(struct peer *peer)
{
    struct netmod_connection *connection = peer->link;
    sending_advance(connection);
    if (!is_waiting_for_library(connection))
        return;
    connection_mark_busy(connection);
    engine_rouse();
}

static bool advance(struct netmod_connection *connection)
{
    bool any = false;
    if (unlikely(handshake_is_due(connection)))
        handshake_advance(connection);
    while (receiving_advance(connection))
        any = true;
    any |= sending_advance(connection);
    if (!list_is_empty(&connection->transfers) && connection->state == CONNECTION_ACTIVE)
        any |= rdma_advance(connection);
    sending_acknowledge(connection);
    if (unlikely(connection->state != CONNECTION_ACTIVE))
        failover_advance(connection);
    return any;
}

// A receiver that takes each message of a burst as it comes makes the kernel signal and acknowledge each,
// which slows the sender. So a receiver that has caught up pauses for BURST_PAUSE, to let a few gather.
static bool poll_software(void)
{
    if (unlikely(shared.paused_until) && clock_now() < shared.paused_until)
        return false;
    bool any = netmod->progress();
    shared.paused_until = 0;
    if (unlikely(netmod_burst.messages >= BURST_MESSAGES) && !any) {
        shared.paused_until = clock_now() + BURST_PAUSE;
        netmod_burst.messages = BURST_MESSAGES - 1;
    }
    return any;
}

static bool poll_connections(UNUSED struct source *polled)
{
    if (unlikely(!netmod))
        return false;
    void *device_context = shared.device_context;
    enter_context(device_context);
    bool any = netmod->has_adapter ? netmod->progress() : poll_unless_idle(&shared.idle_polls, poll_software);
    leave_context(device_context);
    list_each_safely(link, &shared.busy) {
        struct netmod_connection *connection = container_of(link, struct netmod_connection, busy_link);
        any |= advance(connection);
        if (!is_waiting_for_library(connection)) {
            list_remove(link);
            connection->busy = false;
        }
    }
    cache_trim(&netmod_cache);
    cache_trim(&socket_cache);
    return any;
}

void netmod_detach(struct peer *peer)
{
    struct netmod_connection *connection = netmod_connection_of(peer);
    if (!connection)
        return;
    enum connection_state state = connection->state;
    connection->state = CONNECTION_LOST;
    if (state < CONNECTION_DRAINING)
        connection_disconnect(connection);
    if (state < CONNECTION_ON_TCP)
        connection_release_memory(connection);
    if (connection->fragment_count == 0)
        stream_release(&connection->stream, UINT64_MAX);
    sending_dismiss_thread(connection);
    rdma_fail(connection, peer->failure);
    failover_unwatch_if_idle(connection);
}

// ---- Sleeping

static void on_wake(UNUSED struct watch *watch, UNUSED uint32_t events)
{
}

// If the library cannot wake a sleeper, a waiting rank that has a core of its own stays awake. No library
// wakes one when room for an operation frees up, so sleeps are short while a connection is busy.
static bool arm(UNUSED struct source *polled)
{
    if (!netmod)
        return true;
    if (netmod->arm ? !netmod->arm() : !job.oversubscribed && main_worker->waiting_threads > 0)
        return false;
    shared.is_armed = netmod->arm;
    if (shared.is_armed)
        engine_watch(&shared.wake, EPOLLIN);
    if (!shared.is_armed || !list_is_empty(&shared.busy))
        engine_limit_sleep(NAP);
    return true;
}

// The descriptor is watched only while armed, since it may otherwise stay readable for ever.
static void disarm(UNUSED struct source *polled)
{
    if (shared.is_armed)
        engine_unwatch(&shared.wake);
    shared.is_armed = false;
}

// ---- Starting and ending

void netmod_close(void)
{
    disarm(NULL);
    if (netmod->stop)
        netmod->stop();
    streams_deregister_all();
    rdma_deregister_exports();
    netmod->close();
    netmod = NULL;
}

// Sends a last acknowledgement. Without it the peer would stall, and try to reach this process over TCP.
static void say_goodbye(struct netmod_connection *connection)
{
    connection->owes_ack =
        connection->reported != connection->stream.received && connection->phase == PHASE_OPEN;
    sending_acknowledge(connection);
    if (connection->state != CONNECTION_ON_TCP)
        peer_fail(connection->to.peer, fail(MPI_ERR_OTHER, "this process is exiting"));
}

// Closes the library, whose own exit handlers would complain of, or crash on, what is left open. This
// destructor runs after boot's, so that the launcher hears of an exit before the peers do.
__attribute__((destructor(101))) static void stop(void)
{
    if (getpid() != shared.owner || !engine_lock_at_exit())
        return;
    shared.owner = 0;
    bool lingers = tcp_lingers && !boot_is_in_use();
    if (lingers)
        failover_await_delivery();
    if (netmod) {
        netmod_each_connection(say_goodbye);
        netmod_close();
    }
    // Under another launcher this process waits for its peers to exit, so lingering peers must see its
    // sockets close now.
    if (lingers)
        tcp_stop();
    engine_unlock();
}

// As an exit handler, this is sure to run before the libraries' destructors. But a handler that the program
// registered earlier runs later, and may still communicate and call MPI_Finalize.
static void stop_unless_in_use(void)
{
    if (!boot_is_in_use())
        stop();
}

void netmod_start(const struct netmod *chosen)
{
    netmod = chosen;
    netmod_kind = chosen->kind;
    netmod_transport = (struct transport){.name = netmod->name,
                                          .send_now = netmod_send_now,
                                          .push = push,
                                          .pushes_all = true,
                                          .is_netmod = true};
    // A tagged transfer over TCP has a round trip of its own, and a rendezvous would add a second.
    if (!netmod->has_adapter && !netmod->gets_messages)
        netmod_transport.eager_bytes = UNASKED_BYTES_MAX;
    shared.wake.descriptor = netmod->descriptor;
    engine_add_source(main_worker, &shared.source);
    shared.owner = getpid();
    atexit(stop_unless_in_use);
}

void netmod_attach(struct peer *peer, const void *address)
{
    if (!netmod) {
        tcp_attach(peer);
        return;
    }
    struct netmod_connection *connection = allocate(sizeof *connection);
    *connection = (struct netmod_connection){.to.peer = peer, .address = address};
    stream_init(&connection->stream, peer);
    list_init(&connection->fragments);
    list_init(&connection->regions);
    list_init(&connection->transfers);
    map_put(&shared.connections, peer->process, connection);
    peer->link = connection;
    peer->transport = &netmod_transport;
    failover_attach(connection);
}

status netmod_open_with_defaults(struct variable_default *defaults, size_t count,
                                 status (*open)(void *subject), void *subject)
{
    for (size_t i = 0; i < count; i++) {
        if (getenv(defaults[i].name))
            defaults[i].value = NULL;
        if (defaults[i].value)
            setenv(defaults[i].name, defaults[i].value, true);
    }
    status result = open(subject);
    for (size_t i = 0; i < count; i++)
        if (defaults[i].value)
            unsetenv(defaults[i].name);
    return result;
}
