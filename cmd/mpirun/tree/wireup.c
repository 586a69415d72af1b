#include "mpirun/tree/wireup.h"

#include "base/text.h"
#include "mpirun/loop.h"
#include "mpirun/tree/link.h"

// A proxy's identity is its host's number.
#define PARENT_IDENTITY UINT32_MAX

static struct connection_manager *manager;
static bool polling, closed;
static wireup_success *on_success;
static wireup_failure *on_failure;

static const uint8_t *key_for(UNUSED void *owner, UNUSED uint64_t client, UNUSED uint32_t key_id)
{
    return launch_token;
}

static void on_connected(UNUSED void *owner, uint64_t peer, int socket)
{
    on_success(peer <= INT32_MAX ? (int)peer : -1, socket);
}

static void on_connect_failed(UNUSED void *owner, UNUSED uint64_t peer, status failure)
{
    on_failure(status_message(failure));
}

static void poll_manager(UNUSED struct trigger *trigger)
{
    polling = true;
    status result = connection_manager_poll(manager);
    polling = false;
    if (result || closed)
        wireup_close();
    if (result)
        on_failure(status_message(result));
}

static struct trigger manager_ready = {.run = poll_manager};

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

static status start(struct connection_manager_options options, wireup_success *connected,
                    wireup_failure *failed)
{
    options.key_for = key_for;
    options.connected = on_connected;
    options.connect_failed = on_connect_failed;
    on_success = connected;
    on_failure = failed;
    closed = false;
    TRY(connection_manager_open(&options, &manager));
    trigger_when_readable(&manager_ready, connection_manager_descriptor(manager));
    return OK;
}

status wireup_listen(int expected, wireup_success *connected, wireup_failure *failed)
{
    struct connection_manager_options options = {.identity = PARENT_IDENTITY,
                                                 .include = settings.launch_if_include,
                                                 .exclude = settings.launch_if_exclude,
                                                 .clients = expected};
    TRY(wireup_choose_ports(&options));
    return start(options, connected, failed);
}

status wireup_connect(int host, const char *parent_address, wireup_success *connected, wireup_failure *failed)
{
    struct tcp_address parent;
    if (!tcp_address_parse(&parent, parent_address))
        return fail(MPI_ERR_ARG, "it was given no address");
    TRY(start((struct connection_manager_options){.identity = (uint64_t)host, .client_only = true}, connected,
              failed));
    // A proxy that gives up before its parent does can say why.
    int64_t seconds = smaller(settings.silence_timeout, settings.launch_timeout * 3 / 4 + 1);
    connection_manager_connect(manager, PARENT_IDENTITY, &parent, 0, launch_token, (int)seconds);
    return OK;
}

void wireup_describe(char address[TCP_ADDRESS_TEXT_BYTES])
{
    tcp_address_format(connection_manager_address(manager), address, TCP_ADDRESS_TEXT_BYTES);
}

void wireup_close(void)
{
    closed = true;
    if (polling || !manager)
        return;
    trigger_cancel(&manager_ready);
    connection_manager_close(manager);
    manager = NULL;
}
