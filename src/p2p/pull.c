#include "p2p/pull.h"

#include "base/memory.h"

struct pull {
    struct rdma_region *region;
    struct transfer *receive;
    void (*done)(void *receive, status result);
};

const struct memory_key *pull_export(const struct transfer *send)
{
    if (send->buffer.layout || send->buffer.bytes <= EAGER_BYTES_MAX ||
        !rdma_suits_messages(send->channel->peer))
        return NULL;
    struct rdma_export *export = rdma_export(send->buffer.base, send->buffer.bytes, false);
    if (!export)
        return NULL;
    map_put(&send->channel->exports, send->order, export);
    return rdma_export_key(export);
}

void pull_end_export(const struct transfer *send)
{
    struct rdma_export *export = map_remove(&send->channel->exports, send->order);
    if (export)
        rdma_export_free(export);
}

// An incomplete key is dropped. Keys arrive in parts only after a fabric has fallen back to TCP, where they
// are of no use.
void pull_keep_key(struct channel *channel, uint64_t rts_number, const struct packet *packet)
{
    struct memory_key key;
    if (memory_key_read(&key, packet->data, (size_t)packet->present))
        map_put(&channel->keys, rts_number, duplicate(&key, memory_key_bytes(&key)));
}

void pull_forget_key(struct channel *channel, uint64_t rts_number)
{
    free(map_remove(&channel->keys, rts_number));
}

static void on_pulled(void *subject, status result)
{
    SCOPED struct pull *pull = subject;
    rdma_region_close(pull->region);
    pull->done(pull->receive, result);
}

bool pull_start(struct transfer *receive, uint64_t rts_number, void (*done)(void *receive, status result))
{
    SCOPED struct memory_key *key = map_remove(&receive->channel->keys, rts_number);
    int64_t bytes = receive->request.status.bytes;
    struct pull pull = {.receive = receive, .done = done};
    if (key && !receive->buffer.layout && bytes > 0)
        pull.region = rdma_region_open(receive->channel->peer, key);
    if (!pull.region)
        return false;
    receive->order = rts_number;
    rdma_start(pull.region, &(struct rdma_transfer){.local = receive->buffer.base,
                                                    .bytes = bytes,
                                                    .done = on_pulled,
                                                    .subject = duplicate(&pull, sizeof pull)});
    return true;
}

void pull_fail(struct channel *channel)
{
    for (size_t i = 0; i < channel->exports.capacity; i++)
        if (channel->exports.slots[i].value)
            rdma_export_free(channel->exports.slots[i].value);
    for (size_t i = 0; i < channel->keys.capacity; i++)
        free(channel->keys.slots[i].value);
    map_clear(&channel->exports);
    map_clear(&channel->keys);
}
