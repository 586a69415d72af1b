#include "check/announce.h"

#include "base/memory.h"
#include "base/settings.h"

void announce(struct comm *comm, int rank, struct announcement *announcement)
{
    announcement->source = comm->rank;
    announcement->context = comm->context;
    peer_send_copy(comm_peer(comm, rank), PACKET_CHECK, &(uint64_t){0}, sizeof(uint64_t), announcement,
                   sizeof *announcement);
}

static void dispatch(void *subject, status result)
{
    static announcement_handler *const handlers[ANNOUNCEMENT_KINDS] = {
        on_message_announced, on_message_withdrawn, on_collective_announced, on_arrival_announced,
        on_access_announced};
    struct announcement *announcement = subject;
    if (result || (unsigned)announcement->kind >= ANNOUNCEMENT_KINDS)
        free(announcement);
    else
        handlers[announcement->kind](announcement);
}

void announcement_on_packet(struct peer *from, const struct packet *packet)
{
    if (!settings.check || packet->bytes != sizeof(struct announcement))
        return;
    struct announcement *announcement = allocate(sizeof *announcement);
    struct buffer room = buffer_of_bytes(announcement, sizeof *announcement);
    peer_receive_into(from, packet, &room, dispatch, announcement);
}
