#include "coll/history.h"

#include "base/memory.h"
#include "coll/coll.h"
#include "coll/shm.h"
#include "coll/waiting.h"
#include "comm/errhandler.h"

#include <inttypes.h>

// What another rank has said of one collective: its signature, or that the collective has failed.
struct news {
    struct news *next;
    enum news_kind { NEWS_MESSAGE, NEWS_QUESTION, NEWS_NOTHING_TO_SEND, NEWS_FAILURE } kind;
    int rank; // as in struct disagreement
    int tag;
    bool returned; // the failure reaches the program there, as a call's error
    int64_t bytes; // of a message
    struct signature signature;
    status failure;
};

uint32_t sparing_kinds;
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

static struct signature recent_signature(const struct history *history, int tag)
{
    return lane_of(history->comm, (uint32_t)tag)->recent[tag % HISTORY_LENGTH];
}

// How many collectives of its lane this rank has called since the one with this tag. Negative if that is
// still to come.
static int age_of(const struct history *history, int tag)
{
    int age = (int)((lane_of(history->comm, (uint32_t)tag)->calls - 1 - (uint32_t)tag) % LANE_LENGTH);
    return age < LANE_LENGTH / 2 ? age : -1;
}

static bool is_recent(const struct history *history, int tag)
{
    int age = age_of(history, tag);
    return age >= 0 && age < HISTORY_LENGTH;
}

static bool has_failed(const struct history *history, int tag)
{
    return is_recent(history, tag) && *marks_of(history->comm, (uint32_t)tag) & MARK_FAILED;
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
    int32_t code; // of a failure
    uint16_t kind, returned;
};

static void notify(const struct comm *comm, struct address to, enum news_kind kind,
                   struct signature signature)
{
    struct notice notice = {to.comm->context, signature, to.tag, comm->rank, MPI_SUCCESS, kind, false};
    peer_send_copy(comm_peer(to.comm, to.rank), PACKET_COLLECTIVE, &notice, sizeof notice, NULL, 0);
}

void history_question(const struct comm *comm, struct address awaited, struct signature signature)
{
    notify(comm, awaited, NEWS_QUESTION, signature);
}

// Packets keep their order, so a receive that is still unmatched when this arrives will stay so.
static void answer(struct comm *comm, const struct news *question, struct signature mine)
{
    if (question->kind == NEWS_QUESTION && !(question->tag & (TAG_PERSISTENT | TAG_OWN_SIDE)))
        notify(comm, (struct address){comm, CONTEXT_COLLECTIVE, question->rank, question->tag},
               NEWS_NOTHING_TO_SEND, mine);
}

static bool leaves_out(const struct collective *call, int rank)
{
    const struct comm *comm = call->comm;
    return leaves_out_empty_blocks(call->kind, comm->size, comm->peer_count) &&
           (unsigned)rank < (unsigned)comm->peer_count && side_block(&call->send, rank).bytes == 0;
}

void history_answer_everyone(const struct collective *call)
{
    struct news question = {.kind = NEWS_QUESTION, .tag = (int)(call->sequence % TAG_SEQUENCES)};
    for (; question.rank < call->comm->size; question.rank++)
        if (question.rank != call->comm->rank && leaves_out(call, question.rank))
            answer(call->comm, &question, call->signature);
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
                            .kind = NEWS_FAILURE,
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
        *marks_of(history->comm, (uint32_t)tag) |= MARK_FAILED;
    lane_of(history->comm, (uint32_t)tag)->last_empty = (struct signature){0};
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

// Where only data is moved, sizes are for the receivers to judge.
static status verdict(struct comm *comm, uint32_t sequence, struct signature mine, const struct news *news)
{
    if (news->failure || signatures_equal(mine, news->signature))
        return news->failure;
    if (signatures_equal_but_for_size(mine, news->signature) && !kind_reduces(signature_kind(mine)))
        return OK;
    return disagreement_error(&(struct disagreement){comm, sequence, news->rank, mine, news->signature});
}

static bool shows_unequal_sizes(const struct news *news, struct signature mine)
{
    return !news->failure && (news->tag & TAG_AFRESH || !signatures_equal(news->signature, mine));
}

static void keep_news(uint64_t key, const struct news *news)
{
    struct news *first = map_get(&early_news, key);
    if (first && news->kind == NEWS_MESSAGE && first->tag == news->tag &&
        signatures_equal(first->signature, news->signature))
        return;
    struct news *kept = duplicate(news, sizeof *news);
    kept->next = first;
    map_put(&early_news, key, kept);
}

static status review_news(const struct collective *call, const struct news *news)
{
    struct comm *comm = call->comm;
    TRY(verdict(comm, call->sequence, call->signature, news));
    if (shows_unequal_sizes(news, call->signature))
        *marks_of(call->comm, call->sequence) |= MARK_UNEQUAL;
    if (call->bytes == 0)
        *marks_of(comm, call->sequence) |= MARK_AWAITED;
    if (leaves_out(call, news->rank))
        answer(comm, news, call->signature);
    return OK;
}

status history_review(struct collective *call)
{
    status failure = OK;
    bool known = false;
    for (struct news *news = map_remove(&early_news, news_key(call->comm->context, call->sequence)), *next;
         news; news = next) {
        if (!failure)
            failure = review_news(call, news);
        known |= news->returned;
        next = news->next;
        free(news);
    }
    if (failure)
        history_note_failure(call->comm, (int)(call->sequence % TAG_SEQUENCES), failure, !known);
    return failure;
}

// A call that sent no empty messages has returned. Either it had no room for this one, or is waited for.
static status judge_after_sparing(const struct disagreement *sides, const struct news *news)
{
    if (news->bytes > 0)
        return disagreement_on_length(&(struct disagreement){
            sides->comm, sides->sequence, sides->rank, signature_with_bytes(sides->mine, 0),
            signature_with_bytes(sides->theirs, news->bytes)});
    answer(sides->comm, news, sides->mine);
    return OK;
}

// The call has returned, or is waiting in shared memory.
static void hear_late(struct history *history, int tag, const struct news *news)
{
    struct comm *comm = history->comm;
    if (has_failed(history, tag)) {
        engine_queue(&sweeper);
        return;
    }
    uint32_t sequence = (uint32_t)tag % TAG_SEQUENCES;
    struct disagreement sides = {comm, sequence, news->rank, recent_signature(history, tag), news->signature};
    uint8_t *marks = marks_of(comm, sequence);
    status failure = verdict(comm, sequence, sides.mine, news);
    if (!failure && *marks & MARK_SPARING)
        failure = judge_after_sparing(&sides, news);
    if (!failure) {
        *marks |= shows_unequal_sizes(news, sides.mine) ? MARK_UNEQUAL : 0;
        *marks |= news->kind == NEWS_QUESTION ? MARK_AWAITED : 0;
        return;
    }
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

static bool may_be_spared(struct signature signature)
{
    return signature_kind(signature) < COLL_KINDS && sparing_kinds >> signature_kind(signature) & 1;
}

// A rank that sends nothing can be any number of calls ahead, and must then guess what its call was.
static void hear_of_forgotten(struct comm *comm, const struct news *news)
{
    if (may_be_spared(news->signature))
        answer(comm, news,
               signature_with_bytes(news->signature, smaller(signature_bytes(news->signature), 0)));
}

static void hear_running(struct run *run, const struct news *news)
{
    status failure = run->failure ? run->failure : verdict(run->comm, run->sequence, run->signature, news);
    if (failure) {
        run_fail(run, failure, !news->returned);
        engine_queue(&sweeper);
    } else if (news->kind == NEWS_NOTHING_TO_SEND) {
        run_expect_nothing(run, news->rank, news->tag, news->signature);
    } else if (shows_unequal_sizes(news, run->signature)) {
        run_start_afresh(run, news->rank, news->signature);
    } else if (run_leaves_out(run, news->rank)) {
        answer(run->comm, news, run->signature);
    }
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

static void hear(uint64_t context, struct news news)
{
    struct history *history = map_get(&histories, history_key(context, news.tag));
    if (news.tag & TAG_OWN_SIDE)
        news.rank = own_side_rank(news.rank);
    some_failure_returned |= news.returned;
    if (history)
        context = history->comm->context;
    else if (news.tag & TAG_OWN_SIDE)
        return;

    int tag = news.tag & ~(TAG_OWN_SIDE | TAG_AFRESH);
    struct run *run = history ? run_concerned(history, tag, &news) : NULL;
    if (run)
        hear_running(run, &news);
    else if (news.kind == NEWS_NOTHING_TO_SEND)
        return;
    else if (!history || age_of(history, tag) < 0)
        keep_news(news_key(context, (uint32_t)tag), &news);
    else if (is_recent(history, tag))
        hear_late(history, tag, &news);
    else
        hear_of_forgotten(history->comm, &news);
}

static void hear_message(const struct unclaimed *message)
{
    hear(context_of(message), (struct news){.kind = NEWS_MESSAGE,
                                            .rank = message->source,
                                            .tag = message->tag,
                                            .bytes = message->bytes,
                                            .signature = message->signature});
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
        hear(notice->context, (struct news){.kind = NEWS_FAILURE,
                                            .tag = notice->tag,
                                            .returned = notice->returned,
                                            .failure = fail(notice->code, "%s", arrived->message)});
}

static void hear_notice(struct peer *from, const struct packet *packet)
{
    const struct notice *notice = packet->header;
    if (packet->header_bytes != sizeof *notice || notice->tag < 0)
        return;
    if (notice->kind == NEWS_FAILURE) {
        struct failure_notice *arrived = allocate_zeroed(1, sizeof *arrived);
        struct buffer message = buffer_of_bytes(arrived->message, sizeof arrived->message - 1);
        arrived->notice = *notice;
        peer_receive_into(from, packet, &message, hear_failure, arrived);
    } else if (!(notice->tag & TAG_PERSISTENT) || run_find(notice->context, notice->tag & ~TAG_AFRESH)) {
        // A question that outlived its persistent request could be taken for one about a later call.
        hear(notice->context, (struct news){.kind = notice->kind,
                                            .rank = notice->rank,
                                            .tag = notice->tag,
                                            .signature = notice->signature});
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
    if (message->context % CONTEXT_USES != CONTEXT_COLLECTIVE ||
        (message->bytes == 0 && may_be_spared(message->signature)))
        return true;
    const struct history *history = map_get(&histories, history_key(context_of(message), message->tag));
    uint32_t sequence = (uint32_t)message->tag % TAG_SEQUENCES;
    bool called = history && age_of(history, message->tag) >= 0;
    *(status *)subject =
        fail(MPI_ERR_NOT_SAME, "rank %d sent %" PRId64 " bytes for collective %u on %s, %s, but this rank %s",
             message->source, message->bytes,
             history ? collective_number(history->comm, sequence) : sequence % LANE_LENGTH + 1,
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
