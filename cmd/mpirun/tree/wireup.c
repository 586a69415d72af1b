#include "mpirun/tree/wireup.h"

#include "base/text.h"
#include "mpirun/loop.h"
#include "mpirun/protocol/link.h"

// A proxy's identity is its host's number.
#define PARENT_IDENTITY UINT32_MAX

// A refused connection is tried for only this long, since the parent may have been killed, and its job must
// not linger.
enum { REFUSAL_SECONDS = 3 };

static struct wireup_end {
    struct connection_manager *manager;
    struct trigger ready;
    wireup_success *on_success;
    wireup_failure *on_failure;
} to_parent, to_children;

static struct tcp_address parent;

static const uint8_t *key_for(UNUSED void *owner, UNUSED uint64_t client, UNUSED uint32_t key_id)
{
    return launch_token;
}

static void on_connected(void *end, uint64_t peer, int socket)
{
    ((struct wireup_end *)end)->on_success(peer <= INT32_MAX ? (int)peer : -1, socket);
}

static void on_connect_failed(void *end, UNUSED uint64_t peer, status failure)
{
    ((struct wireup_end *)end)->on_failure(status_message(failure));
}

static void poll_manager(struct trigger *trigger)
{
    struct wireup_end *end = container_of(trigger, struct wireup_end, ready);
    status result = connection_manager_poll(end->manager);
    if (result == OK)
        return;
    trigger_cancel(trigger);
    connection_manager_close(end->manager);
    end->on_failure(status_message(result));
}

status wireup_choose_ports(struct connection_manager_options *options)
{
    int first = (int)settings.tcp_port_min, last;
    SCOPED_STRINGS ends = text_split(settings.launch_ports, "-:");
    options->port_count = (int)settings.tcp_port_range;
    if (ends.count) {
        if (ends.count > 2 || !text_to_int(ends.items[0], 1, UINT16_MAX, &first) ||
            !text_to_int(ends.items[ends.count - 1], first, UINT16_MAX, &last))
            return fail(MPI_ERR_ARG, "launch_ports is \"%s\", and should be a range such as 50000-50099",
                        settings.launch_ports);
        options->port_count = last - first + 1;
    }
    options->first_port = first;
    return OK;
}

static status start(struct wireup_end *end, struct connection_manager_options options,
                    wireup_success *connected, wireup_failure *failed)
{
    *end = (struct wireup_end){.ready.run = poll_manager, .on_success = connected, .on_failure = failed};
    options.owner = end;
    options.key_for = key_for;
    options.connected = on_connected;
    options.connect_failed = on_connect_failed;
    TRY(connection_manager_open(&options, &end->manager));
    trigger_when_readable(&end->ready, connection_manager_descriptor(end->manager));
    return OK;
}

status wireup_listen(int expected, wireup_success *connected, wireup_failure *failed)
{
    struct connection_manager_options options = {.identity = PARENT_IDENTITY,
                                                 .include = settings.launch_if_include,
                                                 .exclude = settings.launch_if_exclude,
                                                 .clients = expected};
    TRY(wireup_choose_ports(&options));
    return start(&to_children, options, connected, failed);
}

status wireup_connect(int host, const char *parent_address, wireup_success *connected, wireup_failure *failed)
{
    TRY(start(&to_parent,
              (struct connection_manager_options){.identity = (uint64_t)host, .client_only = true}, connected,
              failed));
    return wireup_change_parent(parent_address);
}

status wireup_change_parent(const char *parent_address)
{
    if (!tcp_address_parse(&parent, parent_address))
        return fail(MPI_ERR_ARG, "it was given no address");
    // A proxy that gives up before its parent does can say why.
    int64_t seconds = smaller(settings.silence_timeout, settings.launch_timeout * 3 / 4 + 1);
    connection_manager_connect(to_parent.manager, PARENT_IDENTITY, &parent, 0, launch_token,
                               (struct connect_limits){seconds, REFUSAL_SECONDS});
    return OK;
}

void wireup_try_ancestor(const struct tcp_address *ancestor)
{
    enum { SECONDS_FOR_ANCESTOR = 5 };
    parent = *ancestor;
    connection_manager_cancel(to_parent.manager, PARENT_IDENTITY);
    connection_manager_connect(to_parent.manager, PARENT_IDENTITY, &parent, 0, launch_token,
                               (struct connect_limits){SECONDS_FOR_ANCESTOR, 0});
}

const struct tcp_address *wireup_parent(void)
{
    return &parent;
}

void wireup_describe(char address[TCP_ADDRESS_TEXT_BYTES])
{
    tcp_address_format(connection_manager_address(to_children.manager), address, TCP_ADDRESS_TEXT_BYTES);
}

void wireup_reconnect(void)
{
    connection_manager_connect(to_parent.manager, PARENT_IDENTITY, &parent, 0, launch_token,
                               (struct connect_limits){settings.silence_timeout, REFUSAL_SECONDS});
}
