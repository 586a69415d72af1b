#include "mpirun/tree/tree.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/host/daemon.h"
#include "mpirun/tree/remote.h"

#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static const double SECONDS_TO_LEAVE = 1;

static const struct setup *setup;
static void (*deliver)(const struct packet *packet);
static struct branch *branches;
static int branch_count;

static pid_t daemon_id;
static int daemon_socket;
static bool daemon_left_in_order;

static void (*when_closed)(void);

void tree_fork_daemon(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) || (daemon_id = fork()) < 0)
        die("cannot start the daemon: %s", describe_errno());
    close(ends[daemon_id ? 1 : 0]);
    if (daemon_id == 0)
        daemon_run(ends[1]);
    daemon_socket = ends[0];
}

static bool is_own_host(const struct branch *branch)
{
    return daemon_id && branch == branches;
}

bool branch_is_awaited(const struct branch *branch)
{
    return branch->link.socket < 0 && !branch->link.closed;
}

static void stop_process(const struct branch *branch)
{
    if (branch->process.id)
        kill(branch->process.id, SIGKILL);
}

void branch_lose(struct branch *branch, const char *format, ...)
{
    if (branch->lost || when_closed)
        return;
    branch->lost = true;
    link_close(&branch->link);
    stop_process(branch);

    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    deliver(&(struct packet){.kind = PACKET_HOSTS_LOST,
                             .host = branch->first,
                             .value = branch->end,
                             .data = text,
                             .bytes = (uint32_t)strlen(text)});
}

static void on_packet(struct link *link, const struct packet *packet)
{
    struct branch *branch = container_of(link, struct branch, link);
    if (packet->host >= branch->first && packet->host < branch->end)
        deliver(packet);
    else
        branch_lose(branch, "the daemon on %s sent a malformed packet", setup->names[branch->first]);
}

static void on_broken(struct link *link, const char *how)
{
    struct branch *branch = container_of(link, struct branch, link);
    // How our own daemon ended says more, and we hear of that next.
    if (!is_own_host(branch))
        branch_lose(branch, "lost the daemon on %s: %s", setup->names[branch->first], how);
}

static void finish_closing(UNUSED struct trigger *trigger)
{
    for (int i = 0; i < branch_count; i++)
        stop_process(&branches[i]);
    if (daemon_id && !daemon_left_in_order)
        process_sweep();
    when_closed();
}

static void close_if_all_left(void)
{
    for (int i = 0; i < branch_count; i++)
        if (branches[i].process.id)
            return;
    finish_closing(NULL);
}

static void on_process_end(struct process *process, int wait_status)
{
    struct branch *branch = container_of(process, struct branch, process);
    if (is_own_host(branch)) {
        daemon_left_in_order = wait_status == 0;
        link_drain(&branch->link);
        branch_lose(branch, "the daemon on %s %s", setup->names[branch->first], describe_end(wait_status));
    } else if (branch_is_awaited(branch)) {
        branch_lose(branch, "cannot start the daemon on %s: %s %s", setup->names[branch->first],
                    remote_command_name(), describe_end(wait_status));
    }
    if (when_closed)
        close_if_all_left();
}

static void add_branch(int first, int end, struct packet *setup_packet)
{
    struct branch *branch = &branches[branch_count++];
    *branch = (struct branch){.link = {.received = on_packet, .broken = on_broken},
                              .first = first,
                              .end = end,
                              .process.ended = on_process_end};
    link_init(&branch->link);
    setup_packet->host = first;
    setup_packet->value = end;
    link_send(&branch->link, setup_packet);
}

void tree_grow(const struct setup *given, int first, int end, void (*pass_up)(const struct packet *packet))
{
    setup = given;
    deliver = pass_up;
    branches = allocate_zeroed((size_t)(end - first), sizeof *branches);
    struct packet packet = {.kind = PACKET_SETUP};
    SCOPED char *packed = setup_pack(setup, &packet.bytes);
    packet.data = packed;

    if (daemon_id) {
        add_branch(first, first + 1, &packet);
        process_watch(&branches->process, daemon_id);
        link_attach(&branches->link, daemon_socket);
        first++;
    }
    int64_t hosts = end - first, count = smaller(hosts, remote_fanout(setup));
    struct branch *remote = &branches[branch_count];
    for (int64_t i = 0; i < count; i++)
        add_branch(first + (int)(hosts * i / count), first + (int)(hosts * (i + 1) / count), &packet);
    if (count)
        remote_launch(setup, remote, (int)count);
}

struct branch *tree_awaited_branch(int host)
{
    for (struct branch *branch = branches; branch < branches + branch_count; branch++)
        if (branch->first == host && branch_is_awaited(branch))
            return branch;
    return NULL;
}

void tree_send(const struct packet *packet)
{
    for (struct branch *branch = branches; branch < branches + branch_count; branch++)
        if (packet->host == ALL_HOSTS || (packet->host >= branch->first && packet->host < branch->end))
            link_send(&branch->link, packet);
}

void tree_stop_growing(void)
{
    for (struct branch *branch = branches; branch < branches + branch_count; branch++)
        if (branch_is_awaited(branch))
            branch_lose(branch, "the daemon on %s had not started", setup->names[branch->first]);
}

void tree_close(void (*closed)(void))
{
    static struct trigger deadline = {.run = finish_closing};
    if (when_closed)
        return;
    when_closed = closed;
    for (struct branch *branch = branches; branch < branches + branch_count; branch++) {
        if (branch_is_awaited(branch))
            stop_process(branch);
        link_close(&branch->link);
    }
    trigger_after(&deadline, SECONDS_TO_LEAVE);
    close_if_all_left();
}
