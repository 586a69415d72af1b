#include "coll/history.h"

#include "base/memory.h"
#include "coll/coll.h"
#include "coll/run.h"
#include "coll/shm.h"
#include "comm/errhandler.h"

#include <inttypes.h>

// What another rank has said of one collective: its signature, or that the collective has failed.
struct news {
    struct news *next;
    int rank;      // as in struct disagreement
    bool returned; // the failure reaches the program there, as a call's error
    struct signature signature;
    status failure;
};

struct map early_news;
static struct map histories;

// A disagreement that is found only when both calls have returned has no call to fail, but MPI_Finalize.
static status unreturned_failure;
static bool some_failure_returned;

// An intercommunicator is also found by the messages that it sends over its local communicator.
static uint64_t history_key(uint64_t context, int tag)
{
    return context + (tag & TAG_OWN_SIDE ? 1 : 0);
}

static uint64_t news_key(uint64_t context, uint32_t sequence)
{
    return hash_mix(context, sequence % TAG_SEQUENCES);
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
    free(history->hosts);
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

static int lane_of(int tag)
{
    return tag % TAG_SEQUENCES / LANE_LENGTH;
}

static struct signature recent_signature(const struct history *history, int tag)
{
    return history->lanes[lane_of(tag)].recent[tag % HISTORY_LENGTH];
}

// How many collectives of its lane this rank has called since the one with this tag. Negative if that is
// still to come.
static int age_of(const struct history *history, int tag)
{
    int age = (int)((history->lanes[lane_of(tag)].calls - 1 - (uint32_t)tag) % LANE_LENGTH);
    return age < LANE_LENGTH / 2 ? age : -1;
}

static bool is_recent(const struct history *history, int tag)
{
    int age = age_of(history, tag);
    return age >= 0 && age < HISTORY_LENGTH;
}

static bool has_failed(const struct history *history, int tag)
{
    return is_recent(history, tag) && history->lanes[lane_of(tag)].failed >> tag % HISTORY_LENGTH & 1;
}

static uint64_t context_of(const struct unclaimed *message)
{
    return message->context - CONTEXT_COLLECTIVE;
}

// ---- What a failed collective leaves behind

static bool find_stray(void *subject, const struct unclaimed *message)
{
    if (message->context % CONTEXT_USES != CONTEXT_COLLECTIVE)
        return true;
    const struct history *history = map_get(&histories, history_key(context_of(message), message->tag));
    if (!history || !has_failed(history, message->tag))
        return true;
    struct comm *comm = message->tag & TAG_OWN_SIDE ? history->comm->local : history->comm;
    *(struct address *)subject = (struct address){comm, CONTEXT_COLLECTIVE, message->source, message->tag};
    return false;
}

static void discard_strays(struct task *task);
static struct task sweeper = {.run = discard_strays};
static struct transfer discard = {.request.done = true};

static void stray_discarded(UNUSED struct request *request)
{
    engine_queue(&sweeper);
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

// ---- Telling others

// The header of a PACKET_COLLECTIVE. A failure's message is the payload.
struct notice {
    uint64_t context;
    struct signature signature;
    int32_t tag, rank;
    int32_t code; // MPI_SUCCESS in a question
    uint32_t returned;
};

void history_question(const struct comm *comm, struct address awaited, struct signature signature)
{
    struct notice notice = {awaited.comm->context, signature, awaited.tag, comm->rank, MPI_SUCCESS, false};
    peer_send_copy(comm_peer(awaited.comm, awaited.rank), PACKET_COLLECTIVE, &notice, sizeof notice, NULL, 0);
}

static void tell_group(struct comm *through, const struct notice *notice, const char *message)
{
    for (int rank = 0; rank < through->peer_count; rank++)
        if (comm_is_inter(through) || rank != through->rank)
            peer_send_copy(comm_peer(through, rank), PACKET_COLLECTIVE, notice, sizeof *notice, message,
                           strlen(message));
}

static void tell_everyone(struct comm *comm, int tag, status failure, bool returned)
{
    struct notice notice = {.context = comm->context,
                            .tag = tag,
                            .rank = comm->rank,
                            .code = status_code(failure),
                            .returned = returned};
    tell_group(comm, &notice, status_message(failure));
    if (comm_is_inter(comm))
        tell_group(comm->local, &notice, status_message(failure));
}

static void mark_failed(struct history *history, int tag, status failure)
{
    // UCC cannot withdraw a collective, and its next would meet what this one left behind.
    if (history->is_offloaded)
        boot_abort(1, status_message(failure));
    if (is_recent(history, tag))
        history->lanes[lane_of(tag)].failed |= 1U << tag % HISTORY_LENGTH;
    history->failure = failure;
    engine_queue(&sweeper);
}

void history_note_failure(struct comm *comm, int tag, status failure, bool tell_others)
{
    mark_failed(history_of(comm), tag, failure);
    some_failure_returned = true;
    if (tell_others && !errhandler_is_fatal(&comm->object))
        tell_everyone(comm, tag, failure, true);
}

status history_give_up(struct comm *comm, uint32_t sequence, status failure)
{
    int tag = (int)(sequence % TAG_SEQUENCES);
    bool all_know = has_failed(history_of(comm), tag) && some_failure_returned;
    history_note_failure(comm, tag, failure, !all_know);
    return failure;
}

// ---- Hearing from others

bool signatures_conflict(const struct disagreement *sides)
{
    enum collective_kind kind = signature_kind(sides->mine);
    int64_t mine = signature_bytes(sides->mine), theirs = signature_bytes(sides->theirs);
    if (!signatures_equal_but_for_size(sides->mine, sides->theirs))
        return true;
    if (mine == theirs || kind == COLL_SCATTER) // all its algorithms start alike
        return false;
    return kind_reduces(kind) || !sizes_share_algorithm(sides->comm, kind, mine, theirs);
}

static status verdict(struct comm *comm, uint32_t sequence, struct signature mine, const struct news *news)
{
    struct disagreement sides = {comm, sequence, news->rank, mine, news->signature};
    if (news->failure)
        return news->failure;
    return signatures_conflict(&sides) ? disagreement_error(&sides) : OK;
}

static void keep_news(uint64_t key, const struct news *news)
{
    struct news *first = map_get(&early_news, key);
    if (first && !news->failure && signatures_equal(first->signature, news->signature))
        return;
    struct news *kept = duplicate(news, sizeof *news);
    kept->next = first;
    map_put(&early_news, key, kept);
}

status history_review(struct collective *call)
{
    status failure = OK;
    bool known = false;
    for (struct news *news = map_remove(&early_news, news_key(call->comm->context, call->sequence)), *next;
         news; news = next) {
        if (!failure)
            failure = verdict(call->comm, call->sequence, call->signature, news);
        known |= news->returned;
        next = news->next;
        free(news);
    }
    if (failure)
        history_note_failure(call->comm, (int)(call->sequence % TAG_SEQUENCES), failure, !known);
    return failure;
}

// The call has returned, or is waiting in shared memory.
static void hear_late(struct history *history, int tag, const struct news *news)
{
    struct comm *comm = history->comm;
    if (has_failed(history, tag)) {
        engine_queue(&sweeper);
        return;
    }
    status failure = verdict(comm, (uint32_t)tag % TAG_SEQUENCES, recent_signature(history, tag), news);
    if (!failure)
        return;
    mark_failed(history, tag, failure);
    if (!news->returned)
        unreturned_failure = failure;
    if (news->failure)
        return;
    if (errhandler_is_fatal(&comm->object))
        boot_abort(1, status_message(failure));
    boot_warn(status_message(failure));
    tell_everyone(comm, tag, failure, false);
}

// The two ranks may differ on whether the collective is persistent. An old persistent collective's number
// comes round again, however, and is then another call's.
static struct run *run_concerned(const struct history *history, int tag, const struct news *news)
{
    struct run *run = run_find(history->comm->context, tag);
    bool made_persistent =
        is_recent(history, tag) && signature_form(recent_signature(history, tag)) == FORM_PERSISTENT;
    if (!run && (news->failure || made_persistent))
        run = run_find(history->comm->context, tag ^ TAG_PERSISTENT);
    return run;
}

static void hear(uint64_t context, int tag, struct news news)
{
    struct history *history = map_get(&histories, history_key(context, tag));
    if (tag & TAG_OWN_SIDE)
        news.rank = own_side_rank(news.rank);
    some_failure_returned |= news.returned;
    if (history)
        context = history->comm->context;
    else if (tag & TAG_OWN_SIDE)
        return;
    tag &= ~TAG_OWN_SIDE;

    struct run *run = history ? run_concerned(history, tag, &news) : NULL;
    if (run) {
        status failure =
            run->failure ? run->failure : verdict(run->comm, run->sequence, run->signature, &news);
        if (failure) {
            run_fail(run, failure, !news.returned);
            engine_queue(&sweeper);
        }
    } else if (!history || age_of(history, tag) < 0) {
        keep_news(news_key(context, (uint32_t)tag), &news);
    } else if (is_recent(history, tag)) {
        hear_late(history, tag, &news);
    }
}

static void hear_message(const struct unclaimed *message)
{
    hear(context_of(message), message->tag,
         (struct news){.rank = message->source, .signature = message->signature});
}

struct failure_notice {
    struct notice notice;
    char message[1024];
};

static void hear_failure(void *subject, status result)
{
    SCOPED struct failure_notice *arrived = subject;
    const struct notice *notice = &arrived->notice;
    if (!result)
        hear(notice->context, notice->tag,
             (struct news){.returned = notice->returned,
                           .failure = fail(notice->code, "%s", arrived->message)});
}

static void hear_notice(struct peer *from, const struct packet *packet)
{
    const struct notice *notice = packet->header;
    if (packet->header_bytes != sizeof *notice || notice->tag < 0)
        return;
    if (notice->code != MPI_SUCCESS) {
        struct failure_notice *arrived = allocate_zeroed(1, sizeof *arrived);
        struct buffer message = buffer_of_bytes(arrived->message, sizeof arrived->message - 1);
        arrived->notice = *notice;
        peer_receive_into(from, packet, &message, hear_failure, arrived);
    } else if (!(notice->tag & TAG_PERSISTENT) || run_find(notice->context, notice->tag)) {
        // A question that outlived its persistent request could be taken for one about a later call.
        hear(notice->context, notice->tag,
             (struct news){.rank = notice->rank, .signature = notice->signature});
    }
}

// A rank must listen even if it never calls a collective.
__attribute__((constructor)) static void listen_from_the_start(void)
{
    packet_handlers[PACKET_COLLECTIVE] = hear_notice;
    p2p_unclaimed_collective_hook = hear_message;
}

// ---- At the end

static bool explain_leftover(void *subject, const struct unclaimed *message)
{
    char call[SIGNATURE_TEXT_BYTES], label[COMM_LABEL_BYTES];
    if (message->context % CONTEXT_USES != CONTEXT_COLLECTIVE)
        return true;
    const struct history *history = map_get(&histories, history_key(context_of(message), message->tag));
    bool called = history && age_of(history, message->tag) >= 0;
    *(status *)subject =
        fail(MPI_ERR_NOT_SAME, "rank %d sent %" PRId64 " bytes for collective %d on %s, %s, but this rank %s",
             message->source, message->bytes, (int)sequence_number((uint32_t)message->tag),
             history                                     ? comm_label(history->comm, label)
             : context_of(message) == comm_world.context ? comm_label(&comm_world, label)
                                                         : "a communicator",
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
