#include "mpirun/tree/tree.h"

#include "base/memory.h"
#include "base/settings.h"
#include "boot/protocol.h"
#include "mpirun/host/daemon.h"
#include "mpirun/tree/agent.h"
#include "mpirun/tree/remote.h"
#include "mpirun/words.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static const double SECONDS_TO_EXIT = 2;

static const struct setup *setup;
static void (*deliver)(const struct tree_packet *packet);
static struct daemon_branch *branches;
static int branch_count;

static pid_t daemon_id;
static int daemon_socket, own_host;
static bool daemon_exited_cleanly;

static void (*when_closed)(void);

void tree_fork_daemon(int adopting_as)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (daemon_id = fork()) < 0)
        die("cannot start the daemon: %s", describe_errno());
    close(ends[daemon_id ? 1 : 0]);
    if (daemon_id == 0)
        daemon_run(ends[1], adopting_as);
    daemon_socket = ends[0];
    own_host = adopting_as;
    if (adopting_as != NOT_ADOPTING)
        close(PASSED_DESCRIPTOR);
}

static bool is_own_host(const struct daemon_branch *branch)
{
    return daemon_id && branch == branches;
}

// A proxy that adopts has no setup at first.
static const char *branch_name(const struct daemon_branch *branch)
{
    return setup->names ? setup->names[branch->first] : "another host";
}

bool branch_is_awaited(const struct daemon_branch *branch)
{
    return branch->link.socket < 0 && !branch->link.cipher && !branch->link.closed;
}

static void stop_process(const struct daemon_branch *branch, int signal_number)
{
    if (branch->process.id)
        kill(branch->process.id, signal_number);
}

void branch_warn(const struct daemon_branch *branch, const char *text)
{
    deliver(&(struct tree_packet){
        .kind = PACKET_WARNING, .host = branch->first, .data = text, .bytes = (uint32_t)strlen(text)});
}

void branch_lose(struct daemon_branch *branch, const char *format, ...)
{
    if (branch->lost || when_closed)
        return;
    branch->lost = true;
    link_close(&branch->link);
    stop_process(branch, is_own_host(branch) ? SIGKILL : SIGTERM);
    remote_clean_up();
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    deliver(&(struct tree_packet){.kind = PACKET_HOSTS_LOST,
                                  .host = branch->first,
                                  .value = branch->end,
                                  .data = text,
                                  .bytes = (uint32_t)strlen(text)});
}

void branch_invite(const struct daemon_branch *branch, const char *address)
{
    deliver(&(struct tree_packet){.kind = PACKET_INVITATION,
                                  .host = branch->first,
                                  .data = address,
                                  .bytes = (uint32_t)strlen(address)});
}

// NULL unless that host's proxy connects to this node.
static struct daemon_branch *branch_of(int host)
{
    for (struct daemon_branch *branch = branches + (daemon_id != 0); branch < branches + branch_count;
         branch++)
        if (branch->first == host)
            return branch;
    return NULL;
}

static void on_packet(struct link *link, const struct tree_packet *packet)
{
    struct daemon_branch *branch = container_of(link, struct daemon_branch, link);
    struct daemon_branch *guest = packet->kind == PACKET_INVITATION ? branch_of(packet->host) : NULL;
    if (packet->host < branch->first || packet->host >= branch->end) {
        branch_lose(branch, "the daemon on %s sent a malformed packet", branch_name(branch));
    } else if (guest) {
        guest->is_invited = true;
        link_send(&guest->link, packet);
    } else {
        deliver(packet);
    }
}

static void on_broken(struct link *link, const char *how)
{
    struct daemon_branch *branch = container_of(link, struct daemon_branch, link);
    // For our own daemon, SIGCHLD follows, and its wait status makes a better report.
    if (!is_own_host(branch) && !branch->is_invited)
        branch_lose(branch, "lost the daemon on %s: %s", branch_name(branch), how);
}

static void on_silence(struct link *link, bool silent)
{
    const struct daemon_branch *branch = container_of(link, struct daemon_branch, link);
    SCOPED char *text =
        silent ? format_string("%s has not answered for %d s; the job waits for up to %d s (the setting "
                               "silence_timeout)",
                               branch_name(branch), SILENCE_WARNING_SECONDS, (int)settings.silence_timeout)
               : format_string("%s answers again", branch_name(branch));
    branch_warn(branch, text);
}

static void finish_closing(UNUSED struct trigger *trigger)
{
    for (int i = 0; i < branch_count; i++)
        stop_process(&branches[i], SIGKILL);
    if (daemon_id && !daemon_exited_cleanly)
        process_sweep();
    when_closed();
}

static void close_if_all_exited(void)
{
    for (int i = 0; i < branch_count; i++)
        if (branches[i].process.id)
            return;
    finish_closing(NULL);
}

static void on_process_end(struct process *process, int wait_status)
{
    struct daemon_branch *branch = container_of(process, struct daemon_branch, process);
    if (is_own_host(branch)) {
        daemon_exited_cleanly = wait_status == 0;
        link_drain(&branch->link);
        branch_lose(branch, "the daemon on %s %s", branch_name(branch), describe_end(wait_status));
    } else {
        remote_command_ended(branch, wait_status);
    }
    if (when_closed)
        close_if_all_exited();
}

static struct daemon_branch *add_branch(int first, int end)
{
    struct daemon_branch *branch = &branches[branch_count++];
    *branch = (struct daemon_branch){
        .link = {.received = on_packet, .broken = on_broken, .silence_changed = on_silence},
        .first = first,
        .end = end,
        .process.ended = on_process_end};
    link_init(&branch->link);
    return branch;
}

void tree_init(const struct setup *job_setup, int capacity, void (*pass_up)(const struct tree_packet *packet))
{
    setup = job_setup;
    deliver = pass_up;
    branches = allocate_zeroed((size_t)capacity, sizeof *branches);
    if (daemon_id) {
        process_watch(&add_branch(own_host, own_host + 1)->process, daemon_id);
        link_attach(&branches->link, daemon_socket);
    }
}

void tree_add_host(int host)
{
    add_branch(host, host + 1);
}

void tree_connect(int host, int socket)
{
    struct daemon_branch *branch = branch_of(host);
    if (branch)
        link_attach_remote(&branch->link, socket);
    else
        close(socket);
}

static void send_setup(void)
{
    struct tree_packet packet = {.kind = PACKET_SETUP};
    SCOPED char *packed = setup_pack(setup, &packet.bytes);
    packet.data = packed;
    for (struct daemon_branch *branch = branches; branch < branches + branch_count; branch++) {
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
    first += daemon_id != 0;
    int64_t hosts = setup_count_hosts(setup, first, end), count = smaller(hosts, fanout), seen = 0, made = 0;
    struct daemon_branch *head = NULL;
    for (int host = first; host < end; host++) {
        if (!*setup->names[host])
            continue;
        bool is_head = !head || seen >= hosts * made / count;
        seen++;
        struct daemon_branch *branch = setup->starter == STARTED_BY_RANKS ? branch_of(host) : NULL;
        if (!branch && (is_head || has_guests))
            branch = add_branch(host, host + 1);
        if (branch)
            branch->is_guest = !is_head;
        head = is_head ? branch : head;
        made += is_head;
        head->end = host + 1;
    }
    send_setup();
    return branch_count - (daemon_id != 0);
}

static void take_hosts(const struct setup *job_setup, int first, int end,
                       void (*pass_up)(const struct tree_packet *packet))
{
    own_host = first;
    deliver = pass_up;
    if (!branches)
        tree_init(job_setup, end - first, pass_up);
}

void tree_launch(const struct setup *job_setup, int first, int end,
                 void (*pass_up)(const struct tree_packet *packet))
{
    take_hosts(job_setup, first, end, pass_up);
    int count = divide_hosts(first, end, settings.launch_fanout, false);
    if (count)
        (setup->starter == STARTED_BY_PARENTS ? remote_launch
                                              : remote_invite)(setup, &branches[branch_count - count], count);
}

// A host that is lost takes those below it along, so a job that is to outlive that has a flat tree.
void tree_launch_all(struct setup *job_setup, void (*pass_up)(const struct tree_packet *packet))
{
    int hosts = job_setup->host_count;
    if (job_setup->starter == STARTED_BY_PARENTS && hosts > job_setup->first_local &&
        agent_choose(job_setup)->scheduler)
        job_setup->starter = STARTED_BY_MPIRUN;
    take_hosts(job_setup, 0, hosts, pass_up);
    int count = divide_hosts(
        0, hosts, settings.launch_flat || settings.fault_tolerance ? hosts : settings.launch_fanout,
        setup->starter != STARTED_BY_PARENTS);
    if (count && setup->starter != STARTED_BY_RANKS)
        remote_launch(setup, &branches[branch_count - count], count);
}

void tree_send(const struct tree_packet *packet)
{
    for (struct daemon_branch *branch = branches; branch < branches + branch_count; branch++)
        if (!branch->is_guest &&
            (packet->host == ALL_HOSTS || (packet->host >= branch->first && packet->host < branch->end)))
            link_send(&branch->link, packet);
}

bool tree_is_launching(void)
{
    for (int i = 0; i < branch_count; i++)
        if (branch_is_awaited(&branches[i]))
            return true;
    return false;
}

void tree_stop_launching(void)
{
    for (struct daemon_branch *branch = branches; branch < branches + branch_count; branch++)
        if (branch_is_awaited(branch))
            branch_lose(branch, "the daemon on %s had not started", branch_name(branch));
}

void tree_close(void (*closed)(void))
{
    static struct trigger deadline = {.run = finish_closing};
    if (when_closed)
        return;
    when_closed = closed;
    for (struct daemon_branch *branch = branches; branch < branches + branch_count; branch++) {
        if (branch_is_awaited(branch))
            stop_process(branch, is_own_host(branch) ? SIGKILL : SIGTERM);
        link_close(&branch->link);
    }
    remote_clean_up();
    trigger_after(&deadline, SECONDS_TO_EXIT);
    close_if_all_exited();
}
