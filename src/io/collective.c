// Two-phase collective I/O. The file is cut into domains of one size, dealt to the aggregators in turn.
//
//   file       | domain 0 | domain 1 | domain 2 | domain 3 | domain 4 | ...
//   aggregator      A          B          A          B          A
//   round      |          0          |          1          |     2
//
// A subrequest is what one rank accesses in one domain, and is one range of that rank's packed data.
//
// The ranks synchronise once for each batch of 64 rounds, and tell every aggregator in which rounds they have
// subrequests for it. Within a batch they wait only for those that they exchange data with. All go through
// the rounds in order, and start their own transfers before they serve others', so none can wait for ever.
#include "base/memory.h"
#include "coll/slice.h"
#include "io/aggregator.h"
#include "io/exchange.h"
#include "io/raw_access.h"

enum { ROUNDS_IN_BATCH = 64, LONG_RUN_BYTES = 256 << 10, SPARSENESS = 16 };

struct subrequest {
    int64_t origin; // the domain's start, as a displacement in the view
    struct subrequest_header header;
    struct run_pattern *patterns;
    struct slice slice;
    struct transfer header_transfer, patterns_transfer, data_transfer;
};

struct two_phase {
    struct raw_access *access;
    int64_t domain_bytes, aggregator_count;
    int64_t own_index; // this rank's index among the aggregators, or -1
    int64_t posted;    // bytes of the access
    struct subrequest *subrequests;
    struct aggregator aggregator;
    status error;
};

static bool extend_pattern(struct run_pattern *pattern, int64_t start, int64_t bytes)
{
    if (pattern->count == 1)
        pattern->stride = start - pattern->start;
    bool fits = pattern->bytes == bytes && start == pattern->start + pattern->count * pattern->stride;
    pattern->count += fits;
    return fits;
}

static bool add_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct subrequest *subrequest = subject;
    struct subrequest_header *header = &subrequest->header;
    int64_t start = displacement - subrequest->origin;
    if (header->pattern_count == 0)
        header->start = start;
    header->end = start + bytes;
    if (header->pattern_count > 0 &&
        extend_pattern(&subrequest->patterns[header->pattern_count - 1], start, bytes))
        return true;
    subrequest->patterns =
        room_for_one_more(subrequest->patterns, header->pattern_count, sizeof *subrequest->patterns);
    subrequest->patterns[header->pattern_count++] = (struct run_pattern){start, bytes, 1, 0};
    return true;
}

// The domain that holds the access's byte number `done`.
static int64_t domain_at(const struct two_phase *state, int64_t done)
{
    const struct raw_access *access = state->access;
    if (done == access->data.bytes)
        return INT64_MAX;
    return view_position(&access->file->view, access->offset + done) / state->domain_bytes;
}

static int64_t subrequest_bytes(const struct two_phase *state, int64_t done, int64_t domain)
{
    const struct raw_access *access = state->access;
    return view_bytes_before(&access->file->view, access->offset + done,
                             smaller(access->data.bytes - done, state->domain_bytes),
                             (domain + 1) * state->domain_bytes);
}

static void post_subrequest(struct two_phase *state, struct subrequest *subrequest, int64_t domain)
{
    const struct raw_access *access = state->access;
    const struct file *file = access->file;
    int rank = file->aggregators[domain % state->aggregator_count];
    int64_t bytes = subrequest_bytes(state, state->posted, domain);
    subrequest->origin = domain * state->domain_bytes - file->view.displacement;
    subrequest->header.pattern_count = 0;
    datatype_each_run(file->view.filetype, access->offset + state->posted, bytes, add_run, subrequest);

    struct buffer patterns = buffer_of_bytes(subrequest->patterns, subrequest->header.pattern_count *
                                                                       (int64_t)sizeof(struct run_pattern));
    struct buffer data = buffer_slice(&access->data, state->posted, bytes, &subrequest->slice);
    exchange_send(file, &subrequest->header_transfer,
                  buffer_of_bytes(&subrequest->header, sizeof subrequest->header), rank, STEP_HEADER);
    exchange_send(file, &subrequest->patterns_transfer, patterns, rank, STEP_PATTERNS);
    if (access->writing)
        exchange_send(file, &subrequest->data_transfer, data, rank, STEP_DATA);
    else
        exchange_receive(file, &subrequest->data_transfer, data, rank, STEP_DATA);
    state->posted += bytes;
}

static void finish_subrequest(struct two_phase *state, struct subrequest *subrequest)
{
    struct raw_access *access = state->access;
    struct transfer *data = &subrequest->data_transfer;
    keep_first_error(&state->error, exchange_wait(access->file, &subrequest->header_transfer));
    keep_first_error(&state->error, exchange_wait(access->file, &subrequest->patterns_transfer));
    keep_first_error(&state->error, exchange_wait(access->file, data));
    access->moved += access->writing ? data->buffer.bytes : data->request.status.bytes;
}

static void run_round(struct two_phase *state, int64_t round, const int *clients, int client_count)
{
    int64_t first = round * state->aggregator_count, count = 0;
    for (int64_t domain; (domain = domain_at(state, state->posted)) < first + state->aggregator_count;)
        post_subrequest(state, &state->subrequests[count++], domain);
    if (client_count > 0)
        aggregator_serve(&state->aggregator, (first + state->own_index) * state->domain_bytes, clients,
                         client_count);
    for (int64_t i = 0; i < count; i++)
        finish_subrequest(state, &state->subrequests[i]);
}

// Each mask has a bit for each round of the batch. An aggregator gets one from every rank.
static void exchange_masks(struct two_phase *state, int64_t first_round, uint64_t *from_ranks)
{
    const struct file *file = state->access->file;
    int64_t aggregators = state->aggregator_count, end = (first_round + ROUNDS_IN_BATCH) * aggregators;
    SCOPED uint64_t *masks = allocate_zeroed((size_t)aggregators, sizeof *masks);
    for (int64_t done = state->posted, domain; (domain = domain_at(state, done)) < end;) {
        masks[domain % aggregators] |= UINT64_C(1) << (domain / aggregators - first_round);
        done += subrequest_bytes(state, done, domain);
    }
    for (int64_t i = 0; i < aggregators; i++)
        exchange_send(file, &state->subrequests[i].header_transfer, buffer_of_bytes(&masks[i], sizeof *masks),
                      file->aggregators[i], STEP_ROUNDS);
    for (int rank = 0; state->own_index >= 0 && rank < file->comm->size; rank++)
        keep_first_error(&state->error,
                         exchange_take(file, &from_ranks[rank], sizeof *masks, rank, STEP_ROUNDS));
    for (int64_t i = 0; i < aggregators; i++)
        keep_first_error(&state->error, exchange_wait(file, &state->subrequests[i].header_transfer));
}

static void run_batch(struct two_phase *state, int64_t first_round)
{
    int ranks = state->own_index >= 0 ? state->access->file->comm->size : 0;
    SCOPED uint64_t *masks = allocate_zeroed((size_t)ranks, sizeof *masks);
    SCOPED int *clients = allocate_zeroed((size_t)ranks, sizeof *clients);
    exchange_masks(state, first_round, masks);
    for (int round = 0; round < ROUNDS_IN_BATCH; round++) {
        int count = 0;
        for (int rank = 0; rank < ranks; rank++)
            if (masks[rank] >> round & 1)
                clients[count++] = rank;
        run_round(state, first_round + round, clients, count);
    }
}

// What each rank says about its access. The ranks agree on the maximum of each, so minima are negated.
enum {
    PLAN_PREFERENCE,
    PLAN_FRAGMENTED,
    PLAN_START,
    PLAN_END,
    PLAN_BYTES,
    PLAN_DOMAIN,
    PLAN_AGGREGATORS,
    PLAN_SIZE
};

static status move_in_two_phases(struct raw_access *access, const int64_t plan[PLAN_SIZE])
{
    struct file *file = access->file;
    struct two_phase state = {.access = access,
                              .domain_bytes = plan[PLAN_DOMAIN],
                              .aggregator_count = plan[PLAN_AGGREGATORS],
                              .own_index = -1,
                              .subrequests =
                                  allocate_zeroed((size_t)plan[PLAN_AGGREGATORS], sizeof(struct subrequest)),
                              .aggregator = {file, access->writing, .domain_bytes = plan[PLAN_DOMAIN]}};
    for (int64_t i = 0; i < state.aggregator_count; i++)
        if (file->aggregators[i] == file->comm->rank)
            state.own_index = i;
    for (int64_t domain = -plan[PLAN_START] / state.domain_bytes; domain != INT64_MAX && !state.error;) {
        run_batch(&state, domain / state.aggregator_count);
        keep_first_error(&state.error, state.aggregator.error);
        int64_t negated = -domain_at(&state, state.posted);
        state.error = file_agree(file, STEP_OUTCOME, state.error, &negated, 1);
        domain = -negated;
    }
    for (int64_t i = 0; i < state.aggregator_count; i++)
        free(state.subrequests[i].patterns);
    free(state.subrequests);
    aggregator_destroy(&state.aggregator);
    if (state.error)
        access->moved = 0;
    return state.error;
}

static void propose(const struct raw_access *access, int64_t plan[PLAN_SIZE])
{
    const struct file *file = access->file;
    int64_t bytes = access->data.bytes, start = FILE_BYTES_MAX;
    plan[PLAN_PREFERENCE] = access->writing ? file->hints.collective_write : file->hints.collective_read;
    if (!view_ascends(&file->view, access->offset, bytes))
        plan[PLAN_PREFERENCE] = DISABLED;
    plan[PLAN_FRAGMENTED] =
        view_has_more_runs(&file->view, access->offset, bytes, 1 + bytes / LONG_RUN_BYTES);
    if (bytes > 0)
        view_span(&file->view, access->offset, bytes, &start, &plan[PLAN_END]);
    plan[PLAN_START] = -start;
    plan[PLAN_BYTES] = bytes;
    plan[PLAN_DOMAIN] = file->hints.domain_bytes;
    plan[PLAN_AGGREGATORS] = file->hints.aggregators;
}

// An aggregator reads the holes between subrequests too, which does not pay if the file is mostly holes.
static bool is_worth_aggregating(const struct raw_access *access, const int64_t plan[PLAN_SIZE])
{
    int ranks = access->file->comm->size;
    if (plan[PLAN_BYTES] == 0 || plan[PLAN_PREFERENCE] != AUTOMATIC)
        return plan[PLAN_BYTES] > 0 && plan[PLAN_PREFERENCE] == ENABLED;
    bool sparse = (plan[PLAN_END] + plan[PLAN_START]) / ranks / SPARSENESS > plan[PLAN_BYTES];
    return ranks > 1 && plan[PLAN_FRAGMENTED] && (access->writing || !sparse);
}

status collective_io(struct raw_access *access, status error)
{
    int64_t plan[PLAN_SIZE] = {0};
    propose(access, plan);
    TRY(file_agree(access->file, access->writing ? STEP_WRITE : STEP_READ, error, plan, PLAN_SIZE));
    if (is_worth_aggregating(access, plan))
        return move_in_two_phases(access, plan);
    return file_agree(access->file, STEP_OUTCOME, independent_io(access), NULL, 0);
}
