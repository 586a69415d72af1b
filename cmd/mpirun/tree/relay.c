#include "mpirun/tree/relay.h"

#include "base/text.h"
#include "mpirun/tree/tree.h"

#include <signal.h>
#include <sodium/utils.h>
#include <string.h>
#include <unistd.h>

enum { VERSION_ARGUMENT, HOST_ARGUMENT, CONTACT_ARGUMENT, SILENCE_ARGUMENT, ARGUMENT_COUNT };
enum { SECRET_DIGITS = 2 * JOB_SECRET_BYTES };

static char own_name[256];
static int own_number;
static struct setup setup;
static struct switchboard *board;
static struct link uplink;
static bool told_to_pause;

void relay_add_arguments(struct words *command, int host, const struct contact *parent)
{
    char contact[CONTACT_TEXT_BYTES];
    contact_format(parent, contact, sizeof contact);
    words_add(command, RELAY_OPTION);
    words_add(command, DUNLIN_VERSION);
    words_add(command, "%d", host);
    words_add(command, "%s", contact);
    words_add(command, "%d", (int)settings.silence_timeout);
}

void relay_write_secret(int descriptor)
{
    char digits[SECRET_DIGITS + 1];
    dprintf(descriptor, "%s\n", sodium_bin2hex(digits, sizeof digits, job_secret, sizeof job_secret));
}

static bool read_secret(FILE *from)
{
    char digits[SECRET_DIGITS];
    return fread(digits, sizeof digits, 1, from) == 1 &&
           sodium_hex2bin(job_secret, sizeof job_secret, digits, sizeof digits, NULL, NULL, NULL) == 0;
}

static void pass_up(const struct packet *packet)
{
    link_send(&uplink, packet);
}

static void update_pause(UNUSED struct link *link)
{
    tree_send(&(struct packet){
        .kind = PACKET_PAUSE, .host = ALL_HOSTS, .value = told_to_pause || uplink.congested});
}

static void take_setup(const struct packet *packet)
{
    if (setup.storage || !setup_unpack(&setup, packet->data, packet->bytes) || packet->host != own_number ||
        packet->value <= own_number || packet->value > setup.host_count)
        die("on %s: the list of hosts is malformed", own_name);
    setup_apply_settings(&setup);
    tree_grow(&setup, own_number, packet->value, pass_up);
}

static void on_packet(struct link *link, const struct packet *packet)
{
    if (packet->kind == PACKET_SETUP) {
        take_setup(packet);
    } else if (packet->kind == PACKET_PAUSE) {
        told_to_pause = packet->value;
        update_pause(link);
    } else {
        tree_send(packet);
        if (packet->kind == PACKET_END)
            tree_stop_growing();
    }
}

static void leave(void)
{
    _exit(0);
}

// This is also how a job ends in order. If it did not, mpirun says why, if it still can.
static void on_broken(UNUSED struct link *link, UNUSED const char *how)
{
    tree_close(leave);
}

static void on_signal(int number)
{
    if (!signal_asks_to_end(number))
        return;
    if (uplink.socket < 0)
        _exit(128 + number);
    char text[512];
    snprintf(text, sizeof text, "the daemon on %s got %s", own_name, describe_signal(number));
    pass_up(&(struct packet){.kind = PACKET_FAILURE,
                             .host = own_number,
                             .value = 128 + number,
                             .data = text,
                             .bytes = (uint32_t)strlen(text)});
}

static void on_connected(UNUSED void *owner, UNUSED uint64_t parent, int socket)
{
    link_attach(&uplink, socket);
    link_watch_silence(&uplink);
}

static void on_call_failed(UNUSED void *owner, UNUSED uint64_t parent, status failure)
{
    die("the daemon on %s cannot connect back to the host that started it: %s\n"
        "  if a firewall is in the way, see the settings launch_if_include and launch_ports",
        own_name, status_message(failure));
}

static void poll_board(struct trigger *trigger)
{
    status result = switchboard_poll(board);
    if (result)
        on_call_failed(NULL, PARENT_IDENTITY, result);
    if (uplink.socket >= 0) {
        trigger_cancel(trigger);
        switchboard_close(board);
    }
}

static void call_parent(const struct contact *parent)
{
    static struct trigger board_ready = {.run = poll_board};
    uplink = (struct link){.received = on_packet, .broken = on_broken, .congestion_changed = update_pause};
    link_init(&uplink);
    status result =
        switchboard_open(&(struct switchboard_options){.identity = (uint64_t)own_number,
                                                       .only_calls = true,
                                                       .silence_seconds = (int)settings.silence_timeout,
                                                       .patient = true,
                                                       .connected = on_connected,
                                                       .call_failed = on_call_failed},
                         &board);
    if (result)
        on_call_failed(NULL, PARENT_IDENTITY, result);
    switchboard_call(board, PARENT_IDENTITY, parent, 0, job_secret);
    trigger_when_readable(&board_ready, switchboard_descriptor(board));
    poll_board(&board_ready);
}

void relay_run(int count, char **arguments)
{
    gethostname(own_name, sizeof own_name - 1);
    if (count > VERSION_ARGUMENT && strcmp(arguments[VERSION_ARGUMENT], DUNLIN_VERSION) != 0)
        die("%s has Dunlin " DUNLIN_VERSION
            ", but mpirun is Dunlin %s; install the same version, or give --prefix",
            own_name, arguments[VERSION_ARGUMENT]);
    struct contact parent;
    int silence;
    if (count != ARGUMENT_COUNT || !text_to_int(arguments[HOST_ARGUMENT], 0, INT32_MAX, &own_number) ||
        !contact_parse(&parent, arguments[CONTACT_ARGUMENT]) ||
        !text_to_int(arguments[SILENCE_ARGUMENT], 1, INT32_MAX, &silence))
        die(RELAY_OPTION " is only for mpirun's own use");
    settings.silence_timeout = silence;
    if (!read_secret(stdin))
        die("the daemon on %s got no secret: the remote shell must pass its standard input on (ssh without "
            "-n)",
            own_name);

    loop_hold_signals();
    tree_fork_daemon();
    loop_start(on_signal);
    call_parent(&parent);
    loop_run();
}
