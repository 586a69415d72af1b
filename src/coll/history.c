#include "coll/history.h"

#include "base/memory.h"
#include "coll/leftovers.h"
#include "coll/schedule.h"
#include "coll/shm/shm.h"
#include "comm/errhandler.h"

uint32_t sparing_kinds;
bool some_failure_returned;
static struct map histories;

// An intercommunicator is also found by the messages that it sends over its local communicator.
static uint64_t history_key(uint64_t context, int tag)
{
    return context + (tag & TAG_OWN_SIDE ? 1 : 0);
}

static void history_destroy(struct comm_part *part)
{
    struct history *history = (struct history *)part;
    if (history->shm)
        history->shm->destroy(history->shm);
    if (history->offload)
        history->offload->destroy(history->offload);
    list_each_safely(link, &history->schedules)
        schedule_release(container_of(link, struct schedule, link));
    map_remove(&histories, history->comm->context);
    if (history->own_side_key)
        map_remove(&histories, history->own_side_key);
    free(history);
}

struct history *history_new(struct comm *comm)
{
    struct history *history = allocate_zeroed(1, sizeof *history);
    history->part.destroy = history_destroy;
    history->comm = comm;
    list_init(&history->schedules);
    map_put(&histories, comm->context, history);
    if (comm_is_inter(comm)) {
        history->own_side_key = history_key(comm->local->context, TAG_OWN_SIDE);
        map_put(&histories, history->own_side_key, history);
    }
    comm->collectives = &history->part;
    return history;
}

struct history *history_find(uint64_t context, int tag)
{
    return map_get(&histories, history_key(context, tag));
}

void history_hide_since(struct comm *comm, uint32_t first)
{
    struct lane *lane = lane_of(comm, first);
    lane->first_hidden = first;
    lane->hidden_count = lane->calls - first;
}

uint32_t collective_number(const struct comm *comm, uint32_t sequence)
{
    const struct lane *lane = lane_of(comm, sequence);
    int64_t number = sequence % LANE_LENGTH + 1;
    return (uint32_t)(number - smaller(larger(number - lane->first_hidden, 0), lane->hidden_count));
}

struct signature history_signature(const struct history *history, int tag)
{
    return lane_of(history->comm, (uint32_t)tag)->recent[tag % HISTORY_LENGTH];
}

int history_age(const struct history *history, int tag)
{
    int age = (int)((lane_of(history->comm, (uint32_t)tag)->calls - 1 - (uint32_t)tag) % LANE_LENGTH);
    return age < LANE_LENGTH / 2 ? age : -1;
}

bool history_is_recent(const struct history *history, int tag)
{
    int age = history_age(history, tag);
    return age >= 0 && age < HISTORY_LENGTH;
}

bool history_has_failed(const struct history *history, int tag)
{
    return history_is_recent(history, tag) && *marks_of(history->comm, (uint32_t)tag) & MARK_FAILED;
}

void history_mark_failed(struct history *history, int tag, status failure)
{
    // UCC cannot withdraw a collective, and its next would meet what this one left behind.
    if (history->is_offloaded)
        boot_abort(1, status_message(failure));
    if (history_is_recent(history, tag))
        *marks_of(history->comm, (uint32_t)tag) |= MARK_FAILED;
    history->failure = failure;
    coll_shm_note_failure(history, tag);
    leftovers_discard();
}

void history_note_failure(struct comm *comm, int tag, status failure, bool tell_others)
{
    history_mark_failed(history_of(comm), tag, failure);
    some_failure_returned = true;
    if (tell_others && !errhandler_is_fatal(&comm->object))
        news_tell_failure(comm, tag, failure, true);
}

status history_give_up(struct comm *comm, uint32_t sequence, status failure)
{
    int tag = tag_of(sequence);
    bool all_know = history_has_failed(history_of(comm), tag) && some_failure_returned;
    history_note_failure(comm, tag, failure, !all_know);
    return failure;
}
