#include "mpirun/tree/receipts.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/protocol/journal.h"
#include "mpirun/tree/branch.h"

#include <string.h>

// A proxy may notice its parent's silence some seconds after the grandparent, and may have to pass over other
// silent ancestors. Ranks wait longer than this for a verdict: see boot/deaths.c.
enum { SECONDS_TO_ANSWER = 25 };
static const double SECONDS_BETWEEN_REQUESTS = 0.5;

static struct journal broadcasts = {.last = BROADCAST_SERIAL};

static struct host_contact {
    struct journal journal;
    uint64_t received, broadcasts_confirmed;
    size_t bytes_since_receipt;
    uint64_t resync; // the one that the host has yet to answer, or 0
    int64_t deadline;
    bool is_dead;
} * contacts; // by host

static bool is_living(int host)
{
    return *tree_node.setup->names[host] && !contacts[host].is_dead;
}

void receipts_send(const struct tree_packet *packet)
{
    struct tree_packet numbered = *packet;
    if (contacts && packet->host == ALL_HOSTS)
        journal_add(&broadcasts, &numbered);
    else if (contacts && !contacts[packet->host].is_dead)
        journal_add(&contacts[packet->host].journal, &numbered);
    branches_send(&numbered);
}

static void send_receipt(int host)
{
    struct receipt receipt = {.own = contacts[host].received, .resync = contacts[host].resync};
    contacts[host].bytes_since_receipt = 0;
    receipts_send(
        &(struct tree_packet){PACKET_RECEIPT, host, .data = (char *)&receipt, .bytes = sizeof receipt});
}

// ---- Resyncs

static void give_up_on(int host)
{
    SCOPED char *text = format_string(
        "lost the daemon on %s: it has not answered for %d s since a host between it and mpirun was lost",
        tree_node.setup->names[host], SECONDS_TO_ANSWER);
    contacts[host].resync = 0;
    tree_node.deliver(&(struct tree_packet){PACKET_HOSTS_LOST, host, .value = host + 1, .data = text,
                                            .bytes = (uint32_t)strlen(text)});
}

static void repeat_resync(struct trigger *trigger)
{
    for (int host = 0; host < tree_node.setup->host_count; host++) {
        if (!contacts[host].resync || !is_living(host))
            continue;
        if (clock_now() > contacts[host].deadline) {
            give_up_on(host);
        } else {
            send_receipt(host);
            trigger_after(trigger, SECONDS_BETWEEN_REQUESTS);
        }
    }
}

// A host that comes back after it was given up must end its ranks.
static void begin_resync(int first, int end)
{
    static struct trigger repetition = {.run = repeat_resync};
    static uint64_t resyncs;
    resyncs++;
    for (int host = first; host < smaller(end, tree_node.setup->host_count); host++) {
        contacts[host].resync = resyncs;
        contacts[host].deadline = clock_now() + SECONDS_TO_ANSWER * SECOND;
        if (contacts[host].is_dead)
            receipts_send(&(struct tree_packet){PACKET_DEAD_HOST, host, .value = host});
    }
    trigger_after(&repetition, 0);
}

bool receipts_outlive(const struct tree_packet *loss)
{
    bool is_new = !contacts[loss->host].is_dead;
    contacts[loss->host].is_dead = true;
    if (is_new)
        receipts_send(&(struct tree_packet){PACKET_DEAD_HOST, ALL_HOSTS, .value = loss->host});
    begin_resync(loss->host + 1, loss->value);
    return is_new;
}

// ---- What comes up

static void forget_broadcasts(void)
{
    uint64_t least = UINT64_MAX;
    for (int host = 0; host < tree_node.setup->host_count; host++)
        if (is_living(host) && contacts[host].broadcasts_confirmed < least)
            least = contacts[host].broadcasts_confirmed;
    journal_forget(&broadcasts, least);
}

static void take_receipt(int host, struct receipt receipt)
{
    struct host_contact *contact = &contacts[host];
    contact->broadcasts_confirmed = receipt.broadcasts;
    journal_forget(&contact->journal, receipt.own);
    if (!receipt.resync) {
        forget_broadcasts();
    } else if (receipt.resync == contact->resync) {
        contact->resync = 0;
        journal_repeat(&broadcasts, receipt.broadcasts, host, branches_send);
        journal_repeat(&contact->journal, receipt.own, host, branches_send);
    }
}

bool receipts_admit(const struct tree_packet *packet)
{
    if (!contacts)
        return true;
    struct host_contact *contact = &contacts[packet->host];
    if (packet->kind == PACKET_ATTACHED)
        begin_resync(packet->host, packet->value);
    if (packet->kind == PACKET_RECEIPT && !contact->is_dead)
        take_receipt(packet->host, receipt_in(packet));
    if (!packet->serial)
        return packet->kind != PACKET_ATTACHED && packet->kind != PACKET_RECEIPT;
    if (contact->is_dead || !journal_is_next(packet, &contact->received, &contact->bytes_since_receipt))
        return false;
    if (contact->bytes_since_receipt >= BYTES_PER_RECEIPT)
        send_receipt(packet->host);
    return true;
}

void receipts_start(int host_count)
{
    if (settings.fault_tolerance)
        contacts = allocate_zeroed((size_t)host_count, sizeof *contacts);
}
