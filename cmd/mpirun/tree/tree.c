#include "mpirun/tree/tree.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/supervisor.h"
#include "boot/protocol.h"
#include "mpirun/tree/agent.h"
#include "mpirun/tree/receipts.h"
#include "mpirun/tree/remote.h"

#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static const double SECONDS_TO_EXIT = 2;

static pid_t daemon_id;
static int daemon_socket, own_host;
static int last_words; // the socket on which the daemon reports a fatal error
static bool daemon_exited_cleanly;

static struct trigger *all_closed;

void tree_fork_daemon(int adopting_as)
{
    int ends[2], notes[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, notes) || (daemon_id = fork()) < 0)
        die("cannot start the daemon: %s", describe_errno());
    close(ends[daemon_id ? 1 : 0]);
    close(notes[daemon_id ? 1 : 0]);
    if (daemon_id == 0) {
        supervisor.socket = notes[1];
        daemon_run(ends[1], adopting_as);
    }
    daemon_socket = ends[0];
    last_words = notes[0];
    own_host = adopting_as;
    if (adopting_as != NOT_ADOPTING)
        close(PASSED_DESCRIPTOR);
}

static void finish_closing(UNUSED struct trigger *trigger)
{
    for (struct daemon_branch *branch = tree_node.branches; branch < tree_node.end; branch++)
        if (branch->process.id)
            kill(branch->process.id, SIGKILL);
    if (daemon_id && !daemon_exited_cleanly)
        process_sweep();
    all_closed->run(all_closed);
}

static void close_if_all_exited(void)
{
    for (struct daemon_branch *branch = tree_node.branches; branch < tree_node.end; branch++)
        if (branch->process.id)
            return;
    finish_closing(NULL);
}

static void on_process_end(struct process *process, int wait_status)
{
    struct daemon_branch *branch = container_of(process, struct daemon_branch, process);
    if (branch->is_own_host) {
        daemon_exited_cleanly = wait_status == 0;
        link_drain(&branch->link);
        struct note note;
        if (note_receive(last_words, &note) == RECEIVED)
            branch_report(branch, PACKET_FAILURE, note.value, "on %s: %s", branch_name(branch),
                          (const char *)note.data);
        branch_lose(branch, "the daemon on %s %s", branch_name(branch), describe_end(wait_status));
    } else {
        remote_command_ended(branch, wait_status);
    }
    if (tree_node.is_closing)
        close_if_all_exited();
}

void tree_init(const struct setup *job_setup, int capacity, void (*pass_up)(const struct tree_packet *packet))
{
    tree_node.setup = job_setup;
    tree_node.deliver = pass_up;
    tree_node.end = tree_node.branches = allocate_zeroed((size_t)capacity, sizeof *tree_node.branches);
    tree_node.limit = tree_node.branches + capacity;
    if (daemon_id) {
        struct daemon_branch *own = branch_add(own_host, own_host + 1, on_process_end);
        own->is_own_host = true;
        process_watch(&own->process, daemon_id);
        link_attach(&own->link, daemon_socket);
    }
}

void tree_add_host(int host)
{
    branch_add(host, host + 1, on_process_end);
}

static void send_setup(void)
{
    struct tree_packet packet = {.kind = PACKET_SETUP};
    SCOPED char *packed = setup_pack(tree_node.setup, &packet.bytes);
    packet.data = packed;
    for (struct daemon_branch *branch = tree_node.branches; branch < tree_node.end; branch++) {
        packet.host = branch->first;
        packet.value = branch->end;
        if (!branch->is_guest)
            link_send(&branch->link, &packet);
    }
}

// Shares the hosts evenly among at most `fanout` branches, and returns how many this node then has on other
// hosts.
static int divide_hosts(int first, int end, int64_t fanout, bool has_guests)
{
    const struct setup *setup = tree_node.setup;
    first += daemon_id != 0;
    int64_t hosts = setup_count_hosts(setup, first, end), count = smaller(hosts, fanout), seen = 0, made = 0;
    struct daemon_branch *head = NULL;
    for (int host = first; host < end; host++) {
        if (!*setup->names[host])
            continue;
        bool is_head = !head || seen >= hosts * made / count;
        seen++;
        struct daemon_branch *branch = setup->starter == STARTED_BY_RANKS ? branch_of(host) : NULL;
        if (is_head)
            head = branch ? branch : branch_add(host, host + 1, on_process_end);
        else if (branch || has_guests)
            (branch ? branch : branch_add(host, host + 1, on_process_end))->is_guest = true;
        made += is_head;
        head->end = host + 1;
    }
    send_setup();
    return (int)(tree_node.end - tree_node.branches) - (daemon_id != 0);
}

static void take_hosts(const struct setup *job_setup, int first, int end,
                       void (*pass_up)(const struct tree_packet *packet))
{
    own_host = first;
    tree_node.deliver = pass_up;
    if (!tree_node.branches)
        tree_init(job_setup, end - first, pass_up);
}

void tree_launch(const struct setup *job_setup, int first, int end,
                 void (*pass_up)(const struct tree_packet *packet))
{
    take_hosts(job_setup, first, end, pass_up);
    int count = divide_hosts(first, end, settings.launch_fanout, false);
    const struct setup *setup = tree_node.setup;
    if (count)
        (setup->starter == STARTED_BY_PARENTS ? remote_launch : remote_invite)(setup, tree_node.end - count,
                                                                               count);
}

void tree_launch_all(struct setup *job_setup, void (*pass_up)(const struct tree_packet *packet))
{
    int hosts = job_setup->host_count;
    if (job_setup->starter == STARTED_BY_PARENTS && hosts > job_setup->first_local &&
        agent_choose(job_setup)->scheduler)
        job_setup->starter = STARTED_BY_MPIRUN;
    take_hosts(job_setup, 0, hosts, pass_up);
    const struct setup *setup = tree_node.setup;
    int count = divide_hosts(0, hosts, settings.launch_flat ? hosts : settings.launch_fanout,
                             setup->starter != STARTED_BY_PARENTS);
    if (count && setup->starter != STARTED_BY_RANKS)
        remote_launch(setup, tree_node.end - count, count);
}

void tree_send(const struct tree_packet *packet)
{
    if (packet->kind == PACKET_PAUSE)
        tree_node.paused_streams = packet->value;
    (packet->serial ? branches_send : receipts_send)(packet);
}

void tree_send_closing(void)
{
    if (settings.fault_tolerance)
        tree_send(&(struct tree_packet){PACKET_CLOSING, .host = ALL_HOSTS});
}

void tree_close(struct trigger *closed)
{
    static struct trigger deadline = {.run = finish_closing};
    if (tree_node.is_closing)
        return;
    all_closed = closed;
    tree_node.is_closing = true;
    for (struct daemon_branch *branch = tree_node.branches; branch < tree_node.end; branch++)
        branch_close(branch, branch_is_awaited(branch));
    trigger_after(&deadline, SECONDS_TO_EXIT);
    close_if_all_exited();
}
