#include "mpirun/tree/listener.h"

#include "base/text.h"
#include "mpirun/loop.h"
#include "mpirun/tree/description.h"

static struct switchboard *board;
static bool polling, closed;
static void (*on_arrival)(int host, int socket), (*on_failure)(const char *why);

static const uint8_t *key_for(UNUSED void *owner, UNUSED uint64_t caller, UNUSED uint32_t door)
{
    return job_secret;
}

static void on_connected(UNUSED void *owner, uint64_t caller, int socket)
{
    on_arrival(caller <= INT32_MAX ? (int)caller : -1, socket);
}

static void poll_board(UNUSED struct trigger *trigger)
{
    polling = true;
    status result = switchboard_poll(board);
    polling = false;
    if (result || closed)
        listener_close();
    if (result)
        on_failure(status_message(result));
}

static struct trigger board_ready = {.run = poll_board};

status listener_choose_ports(struct switchboard_options *options)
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
    struct switchboard_options options = {.identity = LISTENER_IDENTITY,
                                          .include = settings.launch_if_include,
                                          .exclude = settings.launch_if_exclude,
                                          .silence_seconds = (int)settings.silence_timeout,
                                          .callers = expected,
                                          .key_for = key_for,
                                          .connected = on_connected};
    on_arrival = arrived;
    on_failure = failed;
    TRY(listener_choose_ports(&options));
    TRY(switchboard_open(&options, &board));
    trigger_when_readable(&board_ready, switchboard_descriptor(board));
    return OK;
}

void listener_describe(char contact[CONTACT_TEXT_BYTES])
{
    contact_format(switchboard_contact(board), contact, CONTACT_TEXT_BYTES);
}

void listener_close(void)
{
    closed = true;
    if (polling || !board)
        return;
    trigger_cancel(&board_ready);
    switchboard_close(board);
    board = NULL;
}
