#include "rma/failure.h"

#include "comm/attribute.h"
#include "rma/lock.h"
#include "rma/origin.h"
#include "rma/revocable.h"

#include <stdlib.h>

void window_interrupt(struct window *window)
{
    for (struct window_member *member = window->newest_member; member; member = member->next) {
        member->direct = false; // turns the fast paths off
        origin_lose(member, window->comm->failure);
        lock_forget(member);
    }
}

// Other members may still use this rank's shared blocks, so they are unmapped but never reused.
static void abandon_memory(struct window *window)
{
    if (window->own_block.memory && window->own_block.offset)
        shared_unmap(&window->own_block);
    if (window->whole_block.memory)
        shared_unmap(&window->whole_block);
}

// A packet may be on its way into or out of the window's memory.
static bool is_between_packets(void *subject)
{
    const struct peer *peer = subject;
    return list_is_empty(&peer->outbox) && peer->incoming.received == peer->incoming.expected;
}

status window_free_failed(struct window *window)
{
    window_interrupt(window);
    if (window->control) // NULL if the window's creation failed early
        revocable_close(window);
    for (struct window_member *member = window->newest_member; member; member = member->next) {
        origin_await(member, "for accesses to");
        engine_wait(&(struct wait){.is_over = is_between_packets, .subject = member_peer(member)});
    }
    TRY(attributes_delete_all(&window->object, &window->attributes));
    free(window->started.list);
    free(window->posted.list);
    abandon_memory(window);
    window_dismantle(window);
    return OK;
}
