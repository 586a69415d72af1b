#include "mpirun/tree/branch.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/tree/token.h"

#include <signal.h>
#include <string.h>

struct tree_node tree_node;

// A proxy that adopts has no setup at first.
const char *branch_name(const struct daemon_branch *branch)
{
    return tree_node.setup->names ? tree_node.setup->names[branch->first] : "another host";
}

bool branch_is_awaited(const struct daemon_branch *branch)
{
    return branch->link.socket < 0 && !branch->link.cipher && !branch->link.closed;
}

static void remove_token_if_unneeded(void)
{
    if (token_file() && !branches_are_awaited())
        token_remove_file();
}

void branch_close(struct daemon_branch *branch, bool stop)
{
    link_close(&branch->link);
    if (stop && branch->process.id)
        kill(branch->process.id, branch->is_own_host ? SIGKILL : SIGTERM);
    remove_token_if_unneeded();
}

void branch_report(const struct daemon_branch *branch, enum tree_packet_kind kind, int value,
                   const char *format, ...)
{
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    tree_node.deliver(&(struct tree_packet){
        .kind = kind, .host = branch->first, .value = value, .data = text, .bytes = (uint32_t)strlen(text)});
}

void branch_lose(struct daemon_branch *branch, const char *format, ...)
{
    if (branch->lost || tree_node.is_closing)
        return;
    branch->lost = true;
    bool others_need_process = settings.fault_tolerance && branch->shares_process;
    branch_close(branch, !others_need_process || branch_is_awaited(branch));
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    branch_report(branch, PACKET_HOSTS_LOST, branch->end, "%s", text);
}

struct daemon_branch *branch_of(int host)
{
    for (struct daemon_branch *branch = tree_node.branches; branch < tree_node.end; branch++)
        if (branch->first == host && !branch->is_own_host)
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
        if (packet->kind == PACKET_ATTACHED && packet->host == branch->first)
            branch->end = (int)smaller(larger(packet->value, branch->end), tree_node.setup->host_count);
        tree_node.deliver(packet);
    }
}

static void on_broken(struct link *link, const char *how)
{
    struct daemon_branch *branch = container_of(link, struct daemon_branch, link);
    // For our own daemon, SIGCHLD follows, and its wait status makes a better report.
    if (!branch->is_own_host && !branch->is_invited)
        branch_lose(branch, "lost the daemon on %s: %s", branch_name(branch), how);
}

static void on_silence(struct link *link, bool silent)
{
    const struct daemon_branch *branch = container_of(link, struct daemon_branch, link);
    if (silent)
        branch_report(
            branch, PACKET_WARNING, 0,
            "%s has not answered for %d s; the job waits for up to %d s (the setting silence_timeout)",
            branch_name(branch), SILENCE_WARNING_SECONDS, (int)settings.silence_timeout);
    else
        branch_report(branch, PACKET_WARNING, 0, "%s answers again", branch_name(branch));
}

struct daemon_branch *branch_add(int first, int end, void (*ended)(struct process *process, int wait_status))
{
    struct daemon_branch *branch = tree_node.end++;
    *branch = (struct daemon_branch){
        .link = {.received = on_packet, .broken = on_broken, .silence_changed = on_silence},
        .first = first,
        .end = end,
        .process.ended = ended};
    link_init(&branch->link);
    return branch;
}

// Accepts a proxy that has lost its parent, and that may have been this node's guest. NULL if there is no
// room, and it then tries the next ancestor.
static struct daemon_branch *take_in_orphan(int host, struct daemon_branch *branch)
{
    if (branch)
        link_start_over(&branch->link);
    else if (tree_node.end < tree_node.limit && host >= 0 && host < tree_node.setup->host_count)
        branch = branch_add(host, host + 1, NULL);
    else
        return NULL;
    branch->is_guest = branch->is_invited = false;
    link_send(&branch->link,
              &(struct tree_packet){PACKET_PAUSE, ALL_HOSTS, .value = tree_node.paused_streams});
    return branch;
}

void branch_connect(int host, int socket)
{
    struct daemon_branch *branch = branch_of(host);
    if (settings.fault_tolerance && !tree_node.is_closing &&
        (!branch || (branch->is_invited && branch->link.closed && !branch->lost)))
        branch = take_in_orphan(host, branch);
    if (branch)
        link_attach_remote(&branch->link, socket);
    else
        link_refuse(socket);
    remove_token_if_unneeded();
}

void branches_send(const struct tree_packet *packet)
{
    for (struct daemon_branch *branch = tree_node.branches; branch < tree_node.end; branch++)
        if (!branch->is_guest &&
            (packet->host == ALL_HOSTS || (packet->host >= branch->first && packet->host < branch->end)))
            link_send(&branch->link, packet);
}

bool branches_are_awaited(void)
{
    for (struct daemon_branch *branch = tree_node.branches; branch < tree_node.end; branch++)
        if (branch_is_awaited(branch))
            return true;
    return false;
}

void branches_stop_awaiting(void)
{
    for (struct daemon_branch *branch = tree_node.branches; branch < tree_node.end; branch++)
        if (branch_is_awaited(branch))
            branch_lose(branch, "the daemon on %s had not started", branch_name(branch));
}
