#include "transport/staging.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "device/stager.h"

struct staged_desc {
    struct stager stager;
    void (*done)(struct send_descriptor *desc, status result);
};

static void on_desc_done(struct send_descriptor *desc, status result)
{
    struct staged_desc *staged = (struct staged_desc *)desc->payload.layout;
    stager_close(&staged->stager);
    desc->payload = staged->stager.data;
    desc->done = staged->done;
    free(staged);
    desc->done(desc, result);
}

void desc_stage(struct send_descriptor *desc)
{
    struct staged_desc *staged = allocate(sizeof *staged);
    staged->done = desc->done;
    desc->payload = stager_open(&staged->stager, &desc->payload);
    desc->done = on_desc_done;
}

struct staged_incoming {
    struct stager stager;
    struct receive_stream original;
};

static void on_incoming_done(void *subject, status result)
{
    SCOPED struct staged_incoming *staged = subject;
    stager_close(&staged->stager);
    staged->original.done(staged->original.subject, result);
}

void incoming_stage(struct receive_stream *incoming)
{
    struct staged_incoming *staged = allocate(sizeof *staged);
    staged->original = *incoming;
    incoming->buffer = stager_open(&staged->stager, &incoming->buffer);
    incoming->done = on_incoming_done;
    incoming->subject = staged;
}

static int64_t unmap_time(void)
{
    return (int64_t)(settings.gpu_unmap_time * SECOND);
}

static void unmap_idle(struct task *task)
{
    if (device_unmap_idle(clock_now() - unmap_time()))
        engine_queue_at(task, clock_now() + unmap_time() / 4);
}

static NOINLINE enum invitation_reply accept_with_own_files(struct peer *peer, const struct packet *packet,
                                                            const struct buffer *data, int64_t bytes)
{
    struct invitation invitation;
    memcpy(&invitation, packet->data, (size_t)packet->present);
    bool is_own = peer->process == process_in_job(job.id, job.rank);
    for (int64_t i = 0; i < invitation.count; i++) {
        int *file = &invitation.regions[i].file;
        *file =
            *file >= 0 && peer->transport->duplicate_file ? peer->transport->duplicate_file(peer, *file) : -1;
    }
    enum invitation_reply reply = device_accept(&invitation, is_own ? 0 : peer->process, data, bytes);
    invitation_close_files(&invitation);
    return reply;
}

enum invitation_reply peer_accept_invitation(struct peer *peer, const struct packet *packet,
                                             const struct buffer *data, int64_t bytes)
{
    static struct task unmapping[WORKERS_MAX];
    if (packet->bytes == 0 || packet->present != packet->bytes ||
        (size_t)packet->bytes > sizeof(struct invitation))
        return INVITATION_UNUSED;
    struct worker *worker = peer->endpoint->worker;
    struct task *task = &unmapping[worker - workers];
    if (!task->run)
        *task = (struct task){.run = unmap_idle, .worker = worker, .on_any_thread = true};
    engine_queue_at(task, clock_now() + unmap_time());
    return accept_with_own_files(peer, packet, data, bytes);
}
