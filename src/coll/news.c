#include "coll/news.h"

#include "base/memory.h"
#include "coll/leftovers.h"
#include "coll/mismatch.h"
#include "coll/shm/shm.h"
#include "coll/waiting.h"
#include "comm/errhandler.h"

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

struct map early_news;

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

void news_question(const struct comm *comm, struct address awaited, struct signature signature)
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

void news_answer_everyone(const struct collective *call)
{
    struct news question = {.kind = NEWS_QUESTION, .tag = tag_of(call->sequence)};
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

void news_tell_failure(struct comm *comm, int tag, status failure, bool returned)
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

static uint64_t news_key(uint64_t context, uint32_t sequence)
{
    return hash_mix(context, sequence % TAG_SEQUENCES);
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

status news_review(struct collective *call)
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
        history_note_failure(call->comm, tag_of(call->sequence), failure, !known);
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
    if (history_has_failed(history, tag)) {
        leftovers_discard();
        return;
    }
    uint32_t sequence = (uint32_t)tag % TAG_SEQUENCES;
    struct disagreement sides = {comm, sequence, news->rank, history_signature(history, tag),
                                 news->signature};
    uint8_t *marks = marks_of(comm, sequence);
    status failure = verdict(comm, sequence, sides.mine, news);
    if (!failure && *marks & MARK_SPARING)
        failure = judge_after_sparing(&sides, news);
    if (!failure) {
        *marks |= shows_unequal_sizes(news, sides.mine) ? MARK_UNEQUAL : 0;
        *marks |= news->kind == NEWS_QUESTION ? MARK_AWAITED : 0;
        return;
    }
    if (!news->failure && !errhandler_is_fatal(&comm->object) && coll_shm_fail_waiting_call(history, tag)) {
        history_note_failure(comm, tag, failure, true);
        return;
    }
    history_mark_failed(history, tag, failure);
    if (!news->returned)
        leftovers_keep_failure(failure);
    if (news->failure)
        return;
    if (errhandler_is_fatal(&comm->object))
        boot_abort(1, status_message(failure));
    boot_warn(status_message(failure));
    news_tell_failure(comm, tag, failure, false);
}

// The call has ended, so a block that has not been sent will not be.
static void hear_of_forgotten(struct comm *comm, const struct news *news)
{
    if (leaves_out_empty_blocks(signature_kind(news->signature), comm->size, comm->peer_count))
        answer(comm, news, news->signature);
}

static void hear_running(struct run *run, const struct news *news)
{
    status failure = run->failure ? run->failure : verdict(run->comm, run->sequence, run->signature, news);
    if (failure) {
        run_fail(run, failure, !news->returned);
        leftovers_discard();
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
        history_is_recent(history, tag) && signature_form(history_signature(history, tag)) == FORM_PERSISTENT;
    if (!run && (news->failure || made_persistent))
        run = run_find(history->comm->context, tag ^ TAG_PERSISTENT);
    return run;
}

static void hear(uint64_t context, struct news news)
{
    struct history *history = history_find(context, news.tag);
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
    else if (!history || history_age(history, tag) < 0)
        keep_news(news_key(context, (uint32_t)tag), &news);
    else if (history_is_recent(history, tag))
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
