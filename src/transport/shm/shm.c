// Setting the transport up, and its links.
#include "transport/shm/shm.h"

#include "base/memory.h"
#include "engine/engine.h"
#include "transport/deaths.h"
#include "transport/shm/deaths.h"
#include "transport/shm/huge_pages.h"
#include "transport/shm/link.h"

static bool arm(struct source *source)
{
    struct shm_endpoint *shm = container_of(source, struct shm_endpoint, source);
    doorbell_arm(shm->endpoint->worker->self);
    list_each(entry, &shm->blocked_links) {
        struct ring *ring = container_of(entry, struct shm_link, in_blocked)->writer.ring;
        atomic_fetch_or(&ring->sleeping_writers, UINT64_C(1) << job.local_rank % 64);
    }
    return true;
}

static void disarm(UNUSED struct source *source)
{
    doorbell_disarm();
}

void shm_attach(struct peer *peer)
{
    static const struct transport transport = {.name = "shm",
                                               .send_now = shm_send_now,
                                               .push = shm_push,
                                               .eager_bytes = UNASKED_BYTES_MAX,
                                               .is_local = true,
                                               .receive_now = shm_receive_now,
                                               .choose_copying = shm_choose_copying,
                                               .is_quick_to_reach = huge_pages_carry,
                                               .read_remote = shm_read_remote,
                                               .stream_remote = shm_stream_remote,
                                               .write_remote = shm_write_remote,
                                               .duplicate_file = shm_duplicate_file};
    struct shm_link *link = allocate_apart(sizeof *link);
    link->local_rank = job.local_rank_of[process_rank(peer->process)];
    link->shm = peer->endpoint->shm;
    link->worker = peer->endpoint->worker->self;
    link->bytes = &peer->endpoint->bytes[TRANSPORT_SHM];
    link_reset(link);
    link->peer = peer;
    list_init(&link->in_blocked);
    peer->transport = &transport;
    peer->link = link;
    link->shm->links[link->local_rank] = link;
}

bool shm_open_endpoint(struct endpoint *endpoint)
{
    if (job.local_size == 1)
        return true;
    struct mailbox *mailboxes = segment_mailboxes((int)(endpoint->worker - workers));
    if (!mailboxes)
        return false;
    struct shm_endpoint *shm =
        allocate_apart(sizeof *shm + (size_t)job.local_size * sizeof(struct shm_link *));
    shm->source = (struct source){.poll = shm_poll, .arm = arm, .disarm = disarm};
    shm->inbox.ring = &mailboxes[job.local_rank].inbox;
    list_init(&shm->blocked_links);
    shm->endpoint = endpoint;
    shm->mailboxes = mailboxes;
    endpoint->shm = shm;
    if (deaths_handled)
        shm_repair_inbox(shm);
    endpoint->worker->attending = &mailboxes[job.local_rank].attending;
    engine_add_source(endpoint->worker, &shm->source);
    return true;
}

uint64_t shm_inbox_records(const struct endpoint *endpoint)
{
    return endpoint->shm ? endpoint->shm->inbox_records : 0;
}

int shm_worker_limit(int rank)
{
    return local_processes[job.local_rank_of[rank]].worker_limit;
}

status shm_start(int worker_limit)
{
    TRY(segment_start());
    local_processes[job.local_rank].worker_limit = worker_limit;
    if (job.local_size > 1) {
        TRY(doorbell_start());
        remote_start();
    }
    shm_open_endpoint(&main_endpoint);
    return OK;
}
