// A collective's buffers, and whether its members agree on the call and on the types of the data.
//
// Each rank announces its call to the next, which is enough where all blocks are alike. The v and w forms
// also announce each block to its receiver.
#include "api/coll/coll.h"
#include "base/memory.h"
#include "check/buffering.h"

#include <inttypes.h>

// What an announcement is about. The rounds of check_await_members follow.
enum topic { TOPIC_CALL, TOPIC_BLOCK, TOPIC_FIRST_ROUND, TOPICS = 64 };

// By key: whichever of an announcement and its expectation came first.
static struct {
    struct map announced, expected, arrivals;
} pending;

// ---- Comparing

static void compare_blocks(const struct type_signature *sent, const struct caller *sender,
                           const struct type_signature *received, const struct caller *receiver)
{
    if (sent->bytes >= 0 && received->bytes >= 0 &&
        type_signatures_compare(sent, sender, received, receiver) && sent->bytes != received->bytes)
        report_mistake(ERROR, sender, receiver == sender ? NULL : receiver,
                       "a collective's counts do not match: a block has %" PRId64
                       " bytes on one side, and %" PRId64 " on the other",
                       sent->bytes, received->bytes);
}

// Compares an announcement with the matching expectation, or keeps whichever comes first. Takes over `new`.
static void meet(struct announcement *new, bool is_expectation)
{
    uint64_t key = announcement_key(new->context, new->source, new->number);
    SCOPED struct announcement *old =
        map_remove(is_expectation ? &pending.announced : &pending.expected, key);
    if (!old) {
        free(map_put(is_expectation ? &pending.expected : &pending.announced, key, new));
        return;
    }
    const struct announcement *theirs = is_expectation ? old : new, *mine = is_expectation ? new : old;
    if (!some_call_has_failed && theirs->call != mine->call)
        report_mistake(ERROR, &theirs->caller, &mine->caller,
                       "ranks call the collectives of one communicator in different orders");
    else if (!some_call_has_failed)
        compare_blocks(&theirs->types, &theirs->caller, &mine->types, &mine->caller);
    free(new);
}

void on_collective_announced(struct announcement *announcement)
{
    meet(announcement, false);
}

// ---- Describing a call

struct checked_collective {
    struct operation *operation;
    struct collective call;
    int send_blocks, receive_blocks; // how many each side has on this rank
};

static struct announcement announcement_of(const struct checked_collective *description, enum topic topic,
                                           struct side block)
{
    const struct collective *call = &description->call;
    return (struct announcement){.kind = ANNOUNCE_COLLECTIVE,
                                 .context = call->comm->context,
                                 .number = description->operation->collective_number * TOPICS + topic,
                                 .call = (int)(call->form * COLL_KINDS + call->kind),
                                 .caller = *description->operation->caller,
                                 .types = type_signature_of(block.count, block.type)};
}

static void announce_block(const struct checked_collective *description, enum topic topic, struct side block,
                           int to)
{
    struct announcement announcement = announcement_of(description, topic, block);
    if (!some_call_has_failed && (topic == TOPIC_CALL || announcement.types.bytes > 0))
        announce(description->call.comm, to, &announcement);
}

static void expect_block(const struct checked_collective *description, enum topic topic, struct side block,
                         int from)
{
    struct announcement announcement = announcement_of(description, topic, block);
    announcement.source = from;
    if (topic == TOPIC_CALL || announcement.types.bytes > 0)
        meet(duplicate(&announcement, sizeof announcement), true);
}

static bool is_usable(const struct side *side)
{
    const struct blocks *blocks = side->blocks;
    return side->base != MPI_IN_PLACE && side->type &&
           (!blocks ||
            (blocks->counts.at && blocks->displacements.at && (blocks->types.at || !blocks->types.access)));
}

static void count_blocks(struct checked_collective *description)
{
    const struct collective *call = &description->call;
    const struct neighbours *neighbours =
        kind_is_neighbourly(call->kind) ? comm_neighbours(call->comm) : NULL;
    int peers = call->comm->peer_count, root = is_root(call->root, call->comm), member = call->root >= 0;
    int out = 1, in = 1;
    switch (call->kind) {
    case COLL_BARRIER: out = in = 0; break;
    case COLL_BCAST: out = root, in = member && !root; break;
    case COLL_GATHER:
    case COLL_GATHERV: out = member, in = root * peers; break;
    case COLL_SCATTER:
    case COLL_SCATTERV: out = root * peers, in = member; break;
    case COLL_REDUCE: out = member, in = root; break;
    case COLL_EXSCAN: in = call->comm->rank > 0; break;
    case COLL_ALLGATHER:
    case COLL_ALLGATHERV: in = peers; break;
    case COLL_ALLTOALL:
    case COLL_ALLTOALLV:
    case COLL_ALLTOALLW: out = in = peers; break;
    default: break;
    }
    if (kind_is_neighbourly(call->kind)) {
        in = neighbours ? neighbours->source_count : 0;
        out = neighbours ? neighbours->destination_count : 0;
    }
    description->send_blocks = is_usable(&call->send) ? out : 0;
    description->receive_blocks = is_usable(&call->receive) ? in : 0;
}

// Leaves each side with one block of all that it holds.
static void flatten_reduce_scatter(struct collective *call)
{
    struct side *send = &call->send, *receive = &call->receive;
    if (send->blocks && !send->blocks->counts.at)
        send->type = receive->type = NULL;
    uint64_t total = 0;
    for (int rank = 0; send->type && rank < call->comm->size; rank++) {
        int64_t count = send->blocks ? numbers_get(send->blocks->counts, rank) : send->count;
        total += (uint64_t)count;
        receive->count = rank == call->comm->rank ? count : receive->count;
    }
    send->blocks = receive->blocks = NULL;
    send->count = (int64_t)total;
    if (send->base == MPI_IN_PLACE)
        receive->count = send->count;
}

static void watch_side(const struct checked_collective *description, enum use use)
{
    const struct collective *call = &description->call;
    struct side side = use == READS ? call->send : call->receive;
    int count = use == READS ? description->send_blocks : description->receive_blocks;
    if (count == 0 || (!side.blocks && (side.count < 0 || side.count > INT64_MAX / count)))
        return;
    const struct neighbours *neighbours =
        kind_is_neighbourly(call->kind) ? comm_neighbours(call->comm) : NULL;
    if (!side.blocks && !neighbours) {
        side.count *= count;
        check_buffer_use(description->operation, side, use);
        return;
    }
    bool is_shared = neighbours && use == READS && call->kind <= COLL_NEIGHBOR_ALLGATHERV;
    for (int i = 0; i < count; i++) {
        if (neighbours && (use == READS ? neighbours->destinations : neighbours->sources)[i] == MPI_PROC_NULL)
            continue;
        check_buffer_use(description->operation, side_part(&side, is_shared ? 0 : i), use);
    }
}

static void compare_uneven_blocks(const struct checked_collective *description)
{
    const struct collective *call = &description->call;
    int size = call->comm->size, rank = call->comm->rank;
    if (call->kind == COLL_ALLGATHERV && description->receive_blocks) {
        int before = (rank + size - 1) % size;
        struct side own = description->send_blocks ? call->send : side_part(&call->receive, rank);
        announce_block(description, TOPIC_BLOCK, own, (rank + 1) % size);
        expect_block(description, TOPIC_BLOCK, side_part(&call->receive, before), before);
        return;
    }
    // In place, an alltoall sends what it receives, and a root keeps its own block.
    bool swaps = call->root == NO_ROOT && call->send.base == MPI_IN_PLACE;
    bool keeps_own = call->send.base == MPI_IN_PLACE || call->receive.base == MPI_IN_PLACE;
    const struct side *send = swaps ? &call->receive : &call->send;
    for (int i = 0; i < (swaps ? description->receive_blocks : description->send_blocks); i++) {
        int to = call->kind == COLL_GATHERV ? call->root : i;
        if (to >= 0 && to < size && (to != rank || !keeps_own))
            announce_block(description, TOPIC_BLOCK, side_part(send, i), to);
    }
    for (int i = 0; i < description->receive_blocks; i++) {
        int from = call->kind == COLL_SCATTERV ? call->root : i;
        if (from != rank || !keeps_own)
            expect_block(description, TOPIC_BLOCK, side_part(&call->receive, i), from);
    }
}

static void compare_with_members(const struct checked_collective *description)
{
    const struct collective *call = &description->call;
    const struct caller *caller = description->operation->caller;
    bool is_uneven = call->send.blocks || call->receive.blocks,
         is_even = !is_uneven && !kind_is_neighbourly(call->kind);
    struct side block = {0};
    if (is_even && (description->send_blocks || description->receive_blocks))
        block = description->send_blocks ? call->send : call->receive;
    if (is_even && description->send_blocks && description->receive_blocks && !kind_reduces(call->kind)) {
        struct type_signature sent = type_signature_of(call->send.count, call->send.type),
                              received = type_signature_of(call->receive.count, call->receive.type);
        compare_blocks(&sent, caller, &received, caller);
    }
    int size = call->comm->size, rank = call->comm->rank;
    announce_block(description, TOPIC_CALL, block, (rank + 1) % size);
    expect_block(description, TOPIC_CALL, block, (rank + size - 1) % size);
    if (is_uneven && !kind_is_neighbourly(call->kind))
        compare_uneven_blocks(description);
}

static bool can_compare(const struct comm *comm)
{
    return !comm_is_inter(comm) && !comm_spans_jobs(comm);
}

void check_collective(struct operation *operation, enum collective_kind kind, enum collective_form form,
                      struct side send, struct side receive, int root, struct comm *comm)
{
    struct checked_collective description = {
        operation,
        {.comm = comm, .kind = kind, .form = form, .root = root, .send = send, .receive = receive},
        0,
        0};
    if (kind_scatters_result(kind))
        flatten_reduce_scatter(&description.call);
    operation->watches_results = true;
    operation->collective_comm = comm;
    count_blocks(&description);
    watch_side(&description, READS);
    watch_side(&description, WRITES);
    // The core's sequence numbers would not do, since they skip some calls, such as those on a single rank.
    operation->collective_number = ++comm->checked_calls;
    if (can_compare(comm) && !some_call_has_failed)
        compare_with_members(&description);
}

// ---- Waiting for all members: a dissemination barrier that ends early if its hold does

// A round's announcement and the end of its wait cancel each other, in either order.
static void toggle_arrival(uint64_t key)
{
    if (!map_remove(&pending.arrivals, key))
        map_put(&pending.arrivals, key, &pending.arrivals);
}

void on_arrival_announced(struct announcement *arrival)
{
    toggle_arrival(announcement_key(arrival->context, arrival->source, arrival->number));
    free(arrival);
}

struct comparison {
    struct hold hold;
    uint64_t key;
};

static bool round_is_over(void *subject)
{
    const struct comparison *round = subject;
    return round->hold.is_over || map_get(&pending.arrivals, round->key);
}

static void describe_round(UNUSED void *subject, FILE *out)
{
    fputs("until every rank has called it, for --check", out);
}

void check_await_members(struct operation *operation, struct comm *comm)
{
    if (!can_compare(comm))
        return;
    struct comparison round;
    hold_begin(&round.hold, operation, NULL);
    uint64_t number = operation->collective_number * TOPICS + TOPIC_FIRST_ROUND;
    for (int64_t distance = 1; distance < comm->size; distance *= 2, number++) {
        announce(comm, (int)((comm->rank + distance) % comm->size),
                 &(struct announcement){.kind = ANNOUNCE_ARRIVAL, .number = number});
        round.key =
            announcement_key(comm->context, (int)((comm->rank + comm->size - distance) % comm->size), number);
        if (!round_is_over(&round))
            engine_wait(
                &(struct wait){.is_over = round_is_over, .describe = describe_round, .subject = &round});
        toggle_arrival(round.key);
    }
    hold_end(&round.hold);
}
