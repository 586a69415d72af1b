#include "mpirun/host/host.h"

#include "base/memory.h"

#include <string.h>

struct host host;

struct rank *host_rank(int number)
{
    if (number < 0 || number >= host.launch.facts.rank_count || host.launch.ranks[number].host != host.number)
        return NULL;
    struct rank *rank = host.ranks;
    while (rank->number != number)
        rank++;
    return rank;
}

void host_send(struct tree_packet packet)
{
    packet.host = host.number;
    link_send(&host.uplink, &packet);
}

void host_report(enum tree_packet_kind kind, int value, const char *format, ...)
{
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    host_send(
        (struct tree_packet){.kind = kind, .value = value, .data = text, .bytes = (uint32_t)strlen(text)});
}

// A reader that has stopped reading the output must not cost a failed job its trace.
bool host_is_held_back(void)
{
    return (host.told_to_pause && !(host.finished && host.ending)) || host.uplink.congested;
}
