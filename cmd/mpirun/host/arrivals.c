#include "mpirun/host/arrivals.h"

#include "mpirun/protocol/address_page.h"

#include <string.h>

static int arrived, dead;          // `arrived` counts only living ranks
static struct evbuffer *addresses; // NULL until a rank brings one
static struct page_cursor last_address;

void arrivals_release(const struct tree_packet *release)
{
    for (int i = 0; i < host.rank_count; i++)
        rank_tell(&host.ranks[i],
                  &(struct note){.kind = NOTE_RELEASE, .data = release->data, .bytes = release->bytes});
}

void arrivals_pass_if_full(void)
{
    size_t bytes = addresses ? evbuffer_get_length(addresses) : 0;
    if (arrived < host.rank_count - dead || (arrived == 0 && bytes == 0))
        return;
    arrived = 0;
    for (int i = 0; i < host.rank_count; i++)
        host.ranks[i].has_arrived = false;
    if (host.rank_count == host.launch.facts.rank_count && bytes == 0)
        arrivals_release(&(struct tree_packet){0});
    else
        host_send((struct tree_packet){.kind = PACKET_ARRIVED,
                                       .data = bytes ? (char *)evbuffer_pullup(addresses, -1) : NULL,
                                       .bytes = (uint32_t)bytes});
    if (bytes)
        evbuffer_drain(addresses, bytes);
    last_address = (struct page_cursor){0};
}

void arrivals_take(struct rank *rank, const struct note *note)
{
    if (note->value) {
        struct address_entry entry = {.rank = rank->number, .kind = (uint32_t)note->value};
        size_t bytes = (size_t)smaller((int64_t)note->bytes, sizeof entry.address);
        memcpy(entry.address, note->data, bytes);
        addresses = addresses ? addresses : evbuffer_new();
        page_add(addresses, &last_address, &entry, bytes);
    }
    rank->has_arrived = true;
    arrived++;
    arrivals_pass_if_full();
}

void arrivals_lose(const struct rank *rank)
{
    dead++;
    arrived -= rank->has_arrived;
}
