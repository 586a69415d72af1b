#include "mpirun/job/fence.h"

#include "base/list.h"
#include "base/memory.h"
#include "mpirun/tree/tree.h"

#include <event2/buffer.h>

struct open_fence {
    struct list link;
    int32_t tag;
    int arrived;
    struct evbuffer *data;
};

static struct list open_fences = EMPTY_LIST(open_fences);

static struct open_fence *find_or_open(int32_t tag)
{
    list_each(link, &open_fences)
        if (container_of(link, struct open_fence, link)->tag == tag)
            return container_of(link, struct open_fence, link);
    struct open_fence *fence = allocate(sizeof *fence);
    *fence = (struct open_fence){.tag = tag, .data = evbuffer_new()};
    list_append(&open_fences, &fence->link);
    return fence;
}

void fence_take_part(const struct tree_packet *part)
{
    struct open_fence *fence = find_or_open(part->rank);
    evbuffer_add(fence->data, part->data, part->bytes);
    if (++fence->arrived < part->value)
        return;
    tree_send(&(struct tree_packet){.kind = PACKET_FENCED,
                                    .host = ALL_HOSTS,
                                    .rank = fence->tag,
                                    .data = (char *)evbuffer_pullup(fence->data, -1),
                                    .bytes = (uint32_t)evbuffer_get_length(fence->data)});
    list_remove(&fence->link);
    evbuffer_free(fence->data);
    free(fence);
}
