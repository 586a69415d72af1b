#include "rma/rdma.h"

#include "base/memory.h"
#include "rma/origin.h"

struct rdma_target {
    uint64_t reply; // the key has arrived once `outgoing.replied` reaches this
    struct memory_key key;
    struct rdma_region *memory;
};

static void ask_for_key(struct window_member *target)
{
    struct rdma_target *rdma = target->rdma = allocate_zeroed(1, sizeof *rdma);
    rdma->reply = UINT64_MAX; // origin_send may wait, and let other threads in
    struct rma_message message = {.header = rma_header_for(target->window, RMA_KEY),
                                  .result = buffer_of_bytes(&rdma->key, sizeof rdma->key)};
    message.header.bytes = message.result.bytes;
    origin_send(target, &message);
    rdma->reply = target->outgoing.asked;
}

struct rdma_region *rdma_reach(struct window_member *target)
{
    struct peer *peer = member_peer(target);
    if (target->window->flavor == MPI_WIN_FLAVOR_DYNAMIC || !rdma_reaches(peer))
        return NULL;
    if (!target->rdma)
        ask_for_key(target);
    struct rdma_target *rdma = target->rdma;
    if (target->outgoing.replied >= rdma->reply && rdma->key.data_bytes > 0) {
        rdma->memory = rdma_region_open(peer, &rdma->key);
        rdma->key.data_bytes = 0;
    }
    return rdma->memory;
}

const struct memory_key *rdma_own_key(struct window *window)
{
    if (!window->exposed && window->bytes > 0)
        window->exposed = rdma_export(window->base, window->bytes, true);
    return window->exposed ? rdma_export_key(window->exposed) : NULL;
}

void rdma_forget(struct window_member *target)
{
    if (target->rdma && target->rdma->memory)
        rdma_region_close(target->rdma->memory);
    free(target->rdma);
}

void rdma_withdraw(struct window *window)
{
    if (window->exposed)
        rdma_export_free(window->exposed);
}
