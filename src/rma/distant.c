#include "rma/distant.h"

#include "base/memory.h"
#include "rma/origin.h"

struct distant {
    uint64_t answer; // the value of `outgoing.answered` from which the key is here
    struct memory_key key;
    struct distant_memory *memory;
};

static void ask_for_key(struct member *target)
{
    struct distant *distant = target->distant = allocate_zeroed(1, sizeof *distant);
    distant->answer = UINT64_MAX; // for other threads, while this one waits for room
    struct dispatch dispatch = {.header = rma_header_for(target->window, RMA_KEY),
                                .result = buffer_of_bytes(&distant->key, sizeof distant->key)};
    dispatch.header.bytes = dispatch.result.bytes;
    origin_send(target, &dispatch);
    distant->answer = target->outgoing.asked;
}

struct distant_memory *distant_reach(struct member *target)
{
    struct peer *peer = member_peer(target);
    if (target->window->flavor == MPI_WIN_FLAVOR_DYNAMIC || !one_sided_reaches(peer))
        return NULL;
    if (!target->distant)
        ask_for_key(target);
    struct distant *distant = target->distant;
    if (target->outgoing.answered >= distant->answer && distant->key.data_bytes > 0) {
        distant->memory = distant_memory_open(peer, &distant->key);
        distant->key.data_bytes = 0;
    }
    return distant->memory;
}

const struct memory_key *distant_own_key(struct window *window)
{
    if (!window->exposed && window->bytes > 0)
        window->exposed = exposed_memory_new(window->base, window->bytes);
    return window->exposed ? exposed_memory_key(window->exposed) : NULL;
}

void distant_forget(struct member *target)
{
    if (target->distant && target->distant->memory)
        distant_memory_close(target->distant->memory);
    free(target->distant);
}

void distant_withdraw(struct window *window)
{
    if (window->exposed)
        exposed_memory_free(window->exposed);
}
