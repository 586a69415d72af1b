#include "mpirun/host/host.h"

#include "base/memory.h"
#include "base/settings.h"
#include "mpirun/protocol/journal.h"

#include <errno.h>
#include <string.h>

struct host host;

static struct journal journal;
static struct receipt taken = {.broadcasts = BROADCAST_SERIAL};
static size_t bytes_since_receipt;

struct rank *host_rank(int number)
{
    if (number < 0 || number >= host.launch.facts.rank_count || host.launch.ranks[number].host != host.number)
        return NULL;
    struct rank *rank = host.ranks;
    while (rank->number != number)
        rank++;
    return rank;
}

uint32_t rank_job_id(const struct rank *rank)
{
    return host.launch.facts.job_id + (uint32_t)rank->programs - 1;
}

void rank_tell(const struct rank *rank, const struct note *note)
{
    // If the rank has just died, its exit is reported instead.
    if (rank->client && !note_send(rank->client->socket, note) && errno != EPIPE && errno != ECONNRESET)
        die("cannot answer rank %d: %s", rank->number, describe_errno());
}

static void send_up(const struct tree_packet *packet)
{
    link_send(&host.uplink, packet);
}

void host_send(struct tree_packet packet)
{
    packet.host = host.number;
    if (settings.fault_tolerance)
        journal_add(&journal, &packet);
    send_up(&packet);
}

static void send_receipt(uint64_t resync)
{
    taken.resync = resync;
    bytes_since_receipt = 0;
    host_send((struct tree_packet){PACKET_RECEIPT, .data = (char *)&taken, .bytes = sizeof taken});
}

// A resync is answered before any packet is repeated, since mpirun keeps asking until it has the answer.
static void take_receipt(struct receipt receipt)
{
    journal_forget(&journal, receipt.own);
    if (!receipt.resync)
        return;
    send_receipt(receipt.resync);
    journal_repeat(&journal, receipt.own, host.number, send_up);
}

bool host_admit(const struct tree_packet *packet)
{
    if (packet->kind == PACKET_RECEIPT)
        take_receipt(receipt_in(packet));
    if (!packet->serial)
        return packet->kind != PACKET_RECEIPT && packet->kind != PACKET_ANCESTORS &&
               packet->kind != PACKET_CLOSING;
    uint64_t *last = packet->serial & BROADCAST_SERIAL ? &taken.broadcasts : &taken.own;
    if (!journal_is_next(packet, last, &bytes_since_receipt))
        return false;
    if (bytes_since_receipt >= BYTES_PER_RECEIPT)
        send_receipt(0);
    return true;
}

void host_report(enum tree_packet_kind kind, int value, const char *format, ...)
{
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    host_send(
        (struct tree_packet){.kind = kind, .value = value, .data = text, .bytes = (uint32_t)strlen(text)});
}

// Once a failed job's ranks are gone, mpirun's pause is ignored, so that the trace is sent even if nobody
// reads mpirun's output.
int32_t host_paused_streams(void)
{
    return host.uplink.congested ? BOTH_STREAMS : host.finished && host.ending ? 0 : host.told_to_pause;
}

bool host_is_held_back(void)
{
    return host_paused_streams() != 0;
}
