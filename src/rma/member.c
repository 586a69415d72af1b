// The other members of a window, and the mapping of their memory.
#include "base/memory.h"
#include "rma/rdma.h"
#include "rma/revocable.h"
#include "rma/target.h"
#include "transport/fabric.h"

struct window_member *window_member(struct window *window, int rank)
{
    if (!window->members[rank]) {
        struct window_member *member = window->members[rank] = allocate_zeroed(1, sizeof *member);
        member->window = window;
        member->rank = rank;
        member->next = window->newest_member;
        window->newest_member = member;
        list_init(&member->outgoing.awaiting_reply);
        list_init(&member->incoming.link);
        list_init(&member->incoming.backlog);
    }
    return window->members[rank];
}

// MPI_Win_allocate_shared uses shared memory even if the user has routed all messages over the network.
bool window_is_local(const struct window *window, int rank)
{
    process_id process = group_process(window->comm->group, rank);
    if (window->flavor != MPI_WIN_FLAVOR_SHARED)
        return fabric_shares_memory(process);
    return process_job(process) == job.id && job.host_of[process_rank(process)] == job.host;
}

static status map_local_member(struct window_member *member, const struct exposure *exposure)
{
    const struct window *window = member->window;
    TRY(shared_map(exposure->control_block.offset, exposure->control_block.bytes, &member->control_block));
    member->control = member->control_block.memory;
    char *block =
        window->flavor == MPI_WIN_FLAVOR_ALLOCATE ? member->control_block.memory : window->whole_block.memory;
    member->direct = block != NULL;
    member->memory = block ? block + exposure->memory_position : NULL;
    return OK;
}

status window_reach(struct window *window, int rank, struct window_member **target)
{
    struct window_member *member = *target = window_member(window, rank);
    if (member->reached)
        return OK;
    struct exposure exposure = exposures_get(&window->exposures, window->comm, rank);
    member->size = exposure.size;
    member->unit = exposure.unit;
    member->address = exposure.address;
    if (member_is_self(member)) {
        member->control = window->control;
        member->memory = window->base;
        member->direct = true;
    } else if (window_is_local(window, rank)) {
        TRY(map_local_member(member, &exposure));
    }
    member->reached = true;
    return OK;
}

void member_free(struct window_member *member)
{
    if (member->control_block.memory)
        shared_unmap(&member->control_block);
    if (member->outgoing.target_type)
        object_release(&member->outgoing.target_type->object);
    revocable_forget(member);
    rdma_forget(member);
    target_forget(member);
    free(member);
}
