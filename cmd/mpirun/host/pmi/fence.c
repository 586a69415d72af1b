#include "mpirun/host/pmi/fence.h"

#include "base/list.h"
#include "base/memory.h"
#include "mpirun/host/host.h"

struct entered_fence {
    struct list link;
    int32_t tag;
    fence_handler *done;
    void *subject;
};

static struct list entered = EMPTY_LIST(entered);

void fence_enter(int32_t tag, int host_count, const void *data, size_t bytes, fence_handler *done,
                 void *subject)
{
    struct entered_fence *fence = allocate(sizeof *fence);
    *fence = (struct entered_fence){.tag = tag, .done = done, .subject = subject};
    list_append(&entered, &fence->link);
    host_send((struct tree_packet){
        .kind = PACKET_FENCE, .rank = tag, .value = host_count, .data = data, .bytes = (uint32_t)bytes});
}

// Hosts that took no part get the result too.
void fence_take_result(const struct tree_packet *result)
{
    list_each(link, &entered) {
        struct entered_fence *fence = container_of(link, struct entered_fence, link);
        if (fence->tag != result->rank)
            continue;
        list_remove(link);
        fence->done(fence->subject, result->data, result->bytes);
        free(fence);
        return;
    }
}
