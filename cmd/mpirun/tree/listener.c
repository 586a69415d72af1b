#include "mpirun/tree/listener.h"

#include "base/text.h"
#include "mpirun/loop.h"
#include "mpirun/tree/link.h"

static struct connection_manager *manager;
static bool polling, closed;
static void (*on_arrival)(int host, int socket), (*on_failure)(const char *why);

static const uint8_t *key_for(UNUSED void *owner, UNUSED uint64_t client, UNUSED uint32_t key_id)
{
    return launch_token;
}

static void on_connected(UNUSED void *owner, uint64_t client, int socket)
{
    on_arrival(client <= INT32_MAX ? (int)client : -1, socket);
}

static void poll_manager(UNUSED struct trigger *trigger)
{
    polling = true;
    status result = connection_manager_poll(manager);
    polling = false;
    if (result || closed)
        listener_close();
    if (result)
        on_failure(status_message(result));
}

static struct trigger manager_ready = {.run = poll_manager};

status listener_choose_ports(struct connection_manager_options *options)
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

status listener_open(int expected, void (*arrived)(int host, int socket), void (*failed)(const char *why))
{
    struct connection_manager_options options = {.identity = LISTENER_IDENTITY,
                                                 .include = settings.launch_if_include,
                                                 .exclude = settings.launch_if_exclude,
                                                 .clients = expected,
                                                 .key_for = key_for,
                                                 .connected = on_connected};
    on_arrival = arrived;
    on_failure = failed;
    TRY(listener_choose_ports(&options));
    TRY(connection_manager_open(&options, &manager));
    trigger_when_readable(&manager_ready, connection_manager_descriptor(manager));
    return OK;
}

void listener_describe(char address[TCP_ADDRESS_TEXT_BYTES])
{
    tcp_address_format(connection_manager_address(manager), address, TCP_ADDRESS_TEXT_BYTES);
}

void listener_close(void)
{
    closed = true;
    if (polling || !manager)
        return;
    trigger_cancel(&manager_ready);
    connection_manager_close(manager);
    manager = NULL;
}
