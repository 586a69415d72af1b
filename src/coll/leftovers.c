#include "coll/leftovers.h"

#include "coll/coll.h"
#include "coll/history.h"
#include "coll/shm/shm.h"

#include <inttypes.h>

// ---- The messages of failed collectives

static bool find_stray(void *subject, const struct unclaimed *message)
{
    if (message->context % CONTEXT_USES != CONTEXT_COLLECTIVE)
        return true;
    const struct history *history = history_find(context_of(message), message->tag);
    if (!history || !history_has_failed(history, message->tag))
        return true;
    struct comm *comm = message->tag & TAG_OWN_SIDE ? history->comm->local : history->comm;
    *(struct address *)subject = (struct address){comm, CONTEXT_COLLECTIVE, message->source, message->tag};
    return false;
}

static void discard_strays(struct task *task);
static struct task sweeper = {.run = discard_strays};
static struct transfer discard = {.request.done = true};

void leftovers_discard(void)
{
    engine_queue(&sweeper);
}

static void stray_discarded(UNUSED struct request *request)
{
    leftovers_discard();
}

// One at a time, each into a receive with no room.
static void discard_strays(UNUSED struct task *task)
{
    struct address stray = {0};
    if (!discard.request.done)
        return;
    if (discard.address.comm)
        object_release(&discard.address.comm->object);
    p2p_each_unclaimed(find_stray, &stray);
    discard.address = stray;
    if (!stray.comm)
        return;
    object_retain(&stray.comm->object);
    transfer_init(&discard, &receive_type, &(struct buffer){0}, stray);
    discard.request.on_done = stray_discarded;
    p2p_start_receive(&discard);
}

// ---- At the end

static status unreturned_failure;

void leftovers_keep_failure(status failure)
{
    unreturned_failure = failure;
}

static bool explain_leftover(void *subject, const struct unclaimed *message)
{
    char call[SIGNATURE_TEXT_BYTES], label[COMM_LABEL_BYTES];
    if (message->context % CONTEXT_USES != CONTEXT_COLLECTIVE ||
        (message->bytes == 0 && may_be_spared(message->signature)))
        return true;
    const struct history *history = history_find(context_of(message), message->tag);
    uint32_t sequence = (uint32_t)message->tag % TAG_SEQUENCES;
    bool called = history && history_age(history, message->tag) >= 0;
    uint32_t number = history ? collective_number(history->comm, sequence) : sequence % LANE_LENGTH + 1;
    const struct comm *comm = history ? history->comm : NULL;
    if (context_of(message) == comm_world.context)
        comm = &comm_world;
    *(status *)subject =
        fail(MPI_ERR_NOT_SAME, "rank %d sent %" PRId64 " bytes for collective %u on %s, %s, but this rank %s",
             message->source, message->bytes, number, comm ? comm_label(comm, label) : "a communicator",
             signature_text(message->signature, call),
             called ? "expected nothing from it in its own call" : "made no call that took them");
    return false;
}

// Once the program has been given an error, it has had its say on what such errors leave behind.
status coll_check_leftovers(void)
{
    status result = unreturned_failure;
    if (!result && p2p_unclaimed_collectives > 0)
        p2p_each_unclaimed(explain_leftover, &result);
    if (!result)
        result = coll_shm_check_leftovers();
    unreturned_failure = OK;
    return some_failure_returned ? OK : result;
}
