#include "mpirun/tree/proxy.h"

#include "base/memory.h"
#include "base/text.h"
#include "mpirun/plan/host_names.h"
#include "mpirun/tree/merge.h"
#include "mpirun/tree/token.h"
#include "mpirun/tree/tree.h"
#include "mpirun/tree/wireup.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { VERSION_ARGUMENT, HOST_ARGUMENT, ADDRESS_ARGUMENT, SILENCE_ARGUMENT, LAUNCH_ARGUMENT, FILE_ARGUMENT };

// Where ranks are adopted, a proxy makes its branches before it knows how many hosts are below it. It leaves
// room for the children of this many lost proxies.
enum { LOSSES_PER_PROXY = 4 };

static int own_number, end_of_own_hosts;
static struct setup setup;
static struct link uplink;
static bool adopts, has_moved, is_orphan;
static int32_t told_to_pause;

// The nodes above the parent, nearest first, which this proxy tries if it loses its parent. See
// protocol/journal.h.
static struct tcp_address *ancestors;
static size_t ancestor_count;

static void pass_up(const struct tree_packet *packet)
{
    link_send(&uplink, packet);
}

static void update_pause(UNUSED struct link *link)
{
    tree_send(&(struct tree_packet){
        .kind = PACKET_PAUSE, .host = ALL_HOSTS, .value = uplink.congested ? BOTH_STREAMS : told_to_pause});
}

static void announce_ancestors(void)
{
    size_t bytes = (1 + ancestor_count) * sizeof *ancestors;
    SCOPED struct tcp_address *all = allocate(bytes);
    all[0] = *wireup_parent();
    for (size_t i = 0; i < ancestor_count; i++)
        all[1 + i] = ancestors[i];
    tree_send(
        &(struct tree_packet){PACKET_ANCESTORS, ALL_HOSTS, .data = (char *)all, .bytes = (uint32_t)bytes});
}

static void take_ancestors(const struct tree_packet *packet)
{
    free(ancestors);
    ancestors = duplicate(packet->data, packet->bytes);
    ancestor_count = packet->bytes / sizeof *ancestors;
    announce_ancestors();
}

static void take_setup(const struct tree_packet *packet)
{
    if (setup.storage || !setup_unpack(&setup, packet->data, packet->bytes) || packet->host != own_number ||
        packet->value <= own_number || packet->value > setup.host_count)
        die("on %s: the list of hosts is malformed", host_own_name());
    if (!adopts)
        setup_apply_settings(&setup);
    merge_init(own_number, setup_count_hosts(&setup, own_number, packet->value), pass_up);
    tree_launch(&setup, own_number, packet->value, merge_pass_up);
    end_of_own_hosts = packet->value;
    if (settings.fault_tolerance)
        announce_ancestors();
}

static void move_to_parent(const struct tree_packet *invitation)
{
    SCOPED char *address = format_string("%.*s", (int)invitation->bytes, invitation->data);
    has_moved = true;
    link_start_over(&uplink);
    status result = wireup_change_parent(address);
    if (result)
        die("on %s: %s", host_own_name(), status_message(result));
}

static void on_packet(struct link *link, const struct tree_packet *packet)
{
    if (packet->kind == PACKET_SETUP) {
        take_setup(packet);
    } else if (packet->kind == PACKET_INVITATION) {
        move_to_parent(packet);
    } else if (packet->kind == PACKET_ANCESTORS) {
        take_ancestors(packet);
    } else if (packet->kind == PACKET_CLOSING) {
        ancestor_count = 0;
        tree_send_closing();
    } else if (packet->kind == PACKET_PAUSE) {
        told_to_pause = packet->value;
        update_pause(link);
    } else {
        merge_pass_down(packet);
        if (packet->kind == PACKET_END)
            branches_stop_awaiting();
    }
}

static void leave(UNUSED struct trigger *trigger)
{
    _exit(0);
}

static void try_next_ancestor(UNUSED struct trigger *trigger)
{
    link_start_over(&uplink);
    wireup_try_ancestor(ancestors);
    memmove(ancestors, ancestors + 1, --ancestor_count * sizeof *ancestors);
    pass_up(&(struct tree_packet){PACKET_ATTACHED, own_number, .value = end_of_own_hosts});
    merge_ask_new_parent();
    told_to_pause = BOTH_STREAMS;
    update_pause(&uplink);
}

// The parent also closes the link at the normal end of a job. After a failure, mpirun reports the cause.
static void on_broken(UNUSED struct link *link, UNUSED const char *how)
{
    static struct trigger soon = {.run = try_next_ancestor}, closed = {.run = leave};
    if (ancestor_count) {
        is_orphan = true;
        trigger_after(&soon, 0);
        return;
    }
    tree_close(&closed);
}

static void on_signal(int number)
{
    if (!signal_asks_to_end(number))
        return;
    if (uplink.socket < 0)
        _exit(128 + number);
    char text[512];
    snprintf(text, sizeof text, "the daemon on %s got %s", host_own_name(), describe_signal(number));
    pass_up(&(struct tree_packet){.kind = PACKET_FAILURE,
                                  .host = own_number,
                                  .value = 128 + number,
                                  .data = text,
                                  .bytes = (uint32_t)strlen(text)});
}

static void on_connected(UNUSED int parent, int socket)
{
    link_attach_remote(&uplink, socket);
}

static void reconnect(UNUSED struct link *link)
{
    wireup_reconnect();
}

static void on_connect_failed(const char *why)
{
    if (ancestor_count || is_orphan) {
        link_close(&uplink);
        on_broken(&uplink, why);
        return;
    }
    if (uplink.is_reconnecting) {
        link_reconnect_failed(&uplink);
        return;
    }
    die("the daemon on %s cannot connect back to the host that started it: %s\n"
        "  if a firewall is in the way, see the settings launch_if_include and launch_ports%s",
        host_own_name(), why, has_moved ? ", or set launch_flat" : "");
}

void proxy_serve(int host, const char *parent_address, bool adopting)
{
    own_number = host;
    adopts = adopting;
    dup2(null_device(), STDIN_FILENO);
    tree_fork_daemon(adopting ? host : NOT_ADOPTING);
    loop_start(on_signal);
    uplink = (struct link){.received = on_packet,
                           .broken = on_broken,
                           .congestion_changed = update_pause,
                           .reconnect = reconnect};
    link_init(&uplink);
    status result = wireup_connect(host, parent_address, on_connected, on_connect_failed);
    if (result)
        on_connect_failed(status_message(result));
    if (adopting)
        tree_init(&setup,
                  1 + (int)settings.launch_fanout * (settings.fault_tolerance ? 1 + LOSSES_PER_PROXY : 1),
                  pass_up);
    loop_run();
}

void proxy_check_version(int count, char *const *arguments)
{
    if (count > VERSION_ARGUMENT && strcmp(arguments[VERSION_ARGUMENT], DUNLIN_VERSION) != 0)
        die("%s has Dunlin " DUNLIN_VERSION
            ", but the job runs Dunlin %s; install the same version, or give --prefix",
            host_own_name(), arguments[VERSION_ARGUMENT]);
}

void proxy_run(int count, char **arguments)
{
    proxy_check_version(count, arguments);
    int host, silence, launch, task = 0;
    bool by_task = count > HOST_ARGUMENT && arguments[HOST_ARGUMENT][0] == '+';
    const char *task_text = getenv("SLURM_PROCID");
    if (count < FILE_ARGUMENT || !text_to_int(arguments[HOST_ARGUMENT] + by_task, 0, INT32_MAX, &host) ||
        !text_to_int(arguments[SILENCE_ARGUMENT], 1, INT32_MAX, &silence) ||
        !text_to_int(arguments[LAUNCH_ARGUMENT], 1, INT32_MAX, &launch) ||
        (by_task && !(task_text && text_to_int(task_text, 0, INT32_MAX - host, &task))))
        die(PROXY_OPTION " is only for Dunlin's own use");
    settings.silence_timeout = silence;
    settings.launch_timeout = launch;
    token_read(arguments[FILE_ARGUMENT]);
    loop_hold_signals();
    proxy_serve(host + task, arguments[ADDRESS_ARGUMENT], false);
}
