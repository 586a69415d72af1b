// Two-phase collective access. The file is cut into windows of one size, which go to the aggregators in turn;
// a round is one window for each. What a rank has in a window is a piece, and is one range of its packed
// data.
//
// The ranks meet once for each series of 64 rounds, in which each tells every aggregator when it has pieces
// for it. Within a series they wait only for those that they exchange pieces with. All go through the rounds
// in order, and start their own transfers before they serve others', so none can wait for ever.
#include "base/memory.h"
#include "coll/slice.h"
#include "io/aggregator.h"
#include "io/exchange.h"
#include "io/portion.h"

enum { ROUNDS_IN_SERIES = 64, LONG_RUN_BYTES = 256 << 10, SPARSENESS = 16 };

struct piece {
    int64_t origin; // the window's start, as a displacement in the view
    struct outline outline;
    struct stripe *stripes;
    struct slice slice;
    struct transfer outline_transfer, stripes_transfer, data_transfer;
};

struct two_phase {
    struct portion *portion;
    int64_t window_bytes, aggregator_count;
    int64_t own_turn; // this rank's place among the aggregators, or -1
    int64_t posted;   // bytes of the portion
    struct piece *pieces;
    struct aggregator aggregator;
    status error;
};

static bool extend_stripe(struct stripe *stripe, int64_t start, int64_t bytes)
{
    if (stripe->count == 1)
        stripe->stride = start - stripe->start;
    bool fits = stripe->bytes == bytes && start == stripe->start + stripe->count * stripe->stride;
    stripe->count += fits;
    return fits;
}

static bool add_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct piece *piece = subject;
    struct outline *outline = &piece->outline;
    int64_t start = displacement - piece->origin;
    if (outline->stripe_count == 0)
        outline->start = start;
    outline->end = start + bytes;
    if (outline->stripe_count > 0 && extend_stripe(&piece->stripes[outline->stripe_count - 1], start, bytes))
        return true;
    piece->stripes = room_for_one_more(piece->stripes, outline->stripe_count, sizeof *piece->stripes);
    piece->stripes[outline->stripe_count++] = (struct stripe){start, bytes, 1, 0};
    return true;
}

// The window that holds the portion's byte number `done`.
static int64_t window_at(const struct two_phase *state, int64_t done)
{
    const struct portion *portion = state->portion;
    if (done == portion->data.bytes)
        return INT64_MAX;
    return view_place(&portion->file->view, portion->offset + done) / state->window_bytes;
}

static int64_t piece_bytes(const struct two_phase *state, int64_t done, int64_t window)
{
    const struct portion *portion = state->portion;
    return view_bytes_before(&portion->file->view, portion->offset + done,
                             smaller(portion->data.bytes - done, state->window_bytes),
                             (window + 1) * state->window_bytes);
}

static void post_piece(struct two_phase *state, struct piece *piece, int64_t window)
{
    const struct portion *portion = state->portion;
    const struct file *file = portion->file;
    int rank = file->aggregators[window % state->aggregator_count];
    int64_t bytes = piece_bytes(state, state->posted, window);
    piece->origin = window * state->window_bytes - file->view.displacement;
    piece->outline.stripe_count = 0;
    datatype_each_run(file->view.tile, portion->offset + state->posted, bytes, add_run, piece);

    struct buffer stripes =
        buffer_of_bytes(piece->stripes, piece->outline.stripe_count * (int64_t)sizeof(struct stripe));
    struct buffer data = buffer_slice(&portion->data, state->posted, bytes, &piece->slice);
    exchange_send(file, &piece->outline_transfer, buffer_of_bytes(&piece->outline, sizeof piece->outline),
                  rank, STEP_OUTLINE);
    exchange_send(file, &piece->stripes_transfer, stripes, rank, STEP_STRIPES);
    if (portion->writing)
        exchange_send(file, &piece->data_transfer, data, rank, STEP_DATA);
    else
        exchange_receive(file, &piece->data_transfer, data, rank, STEP_DATA);
    state->posted += bytes;
}

static void finish_piece(struct two_phase *state, struct piece *piece)
{
    struct portion *portion = state->portion;
    struct transfer *data = &piece->data_transfer;
    keep_first_error(&state->error, exchange_wait(portion->file, &piece->outline_transfer));
    keep_first_error(&state->error, exchange_wait(portion->file, &piece->stripes_transfer));
    keep_first_error(&state->error, exchange_wait(portion->file, data));
    portion->moved += portion->writing ? data->buffer.bytes : data->request.status.bytes;
}

static void run_round(struct two_phase *state, int64_t round, const int *clients, int client_count)
{
    int64_t first = round * state->aggregator_count, count = 0;
    for (int64_t window; (window = window_at(state, state->posted)) < first + state->aggregator_count;)
        post_piece(state, &state->pieces[count++], window);
    if (client_count > 0)
        aggregator_serve(&state->aggregator, (first + state->own_turn) * state->window_bytes, clients,
                         client_count);
    for (int64_t i = 0; i < count; i++)
        finish_piece(state, &state->pieces[i]);
}

// Each mask has a bit for each round of the series. An aggregator gets one from every rank.
static void exchange_masks(struct two_phase *state, int64_t first_round, uint64_t *from_ranks)
{
    const struct file *file = state->portion->file;
    int64_t aggregators = state->aggregator_count, end = (first_round + ROUNDS_IN_SERIES) * aggregators;
    SCOPED uint64_t *masks = allocate_zeroed((size_t)aggregators, sizeof *masks);
    for (int64_t done = state->posted, window; (window = window_at(state, done)) < end;) {
        masks[window % aggregators] |= UINT64_C(1) << (window / aggregators - first_round);
        done += piece_bytes(state, done, window);
    }
    for (int64_t i = 0; i < aggregators; i++)
        exchange_send(file, &state->pieces[i].outline_transfer, buffer_of_bytes(&masks[i], sizeof *masks),
                      file->aggregators[i], STEP_ROUNDS);
    for (int rank = 0; state->own_turn >= 0 && rank < file->comm->size; rank++)
        keep_first_error(&state->error,
                         exchange_take(file, &from_ranks[rank], sizeof *masks, rank, STEP_ROUNDS));
    for (int64_t i = 0; i < aggregators; i++)
        keep_first_error(&state->error, exchange_wait(file, &state->pieces[i].outline_transfer));
}

static void run_series(struct two_phase *state, int64_t first_round)
{
    int ranks = state->own_turn >= 0 ? state->portion->file->comm->size : 0;
    SCOPED uint64_t *masks = allocate_zeroed((size_t)ranks, sizeof *masks);
    SCOPED int *clients = allocate_zeroed((size_t)ranks, sizeof *clients);
    exchange_masks(state, first_round, masks);
    for (int round = 0; round < ROUNDS_IN_SERIES; round++) {
        int count = 0;
        for (int rank = 0; rank < ranks; rank++)
            if (masks[rank] >> round & 1)
                clients[count++] = rank;
        run_round(state, first_round + round, clients, count);
    }
}

// What each rank says about its portion. The ranks agree on the maximum of each, so minima are negated.
enum {
    PLAN_PREFERENCE,
    PLAN_FRAGMENTED,
    PLAN_START,
    PLAN_END,
    PLAN_BYTES,
    PLAN_WINDOW,
    PLAN_AGGREGATORS,
    PLAN_SIZE
};

static status move_in_two_phases(struct portion *portion, const int64_t plan[PLAN_SIZE])
{
    struct file *file = portion->file;
    struct two_phase state = {.portion = portion,
                              .window_bytes = plan[PLAN_WINDOW],
                              .aggregator_count = plan[PLAN_AGGREGATORS],
                              .own_turn = -1,
                              .pieces = allocate_zeroed((size_t)plan[PLAN_AGGREGATORS], sizeof(struct piece)),
                              .aggregator = {file, portion->writing, .window_bytes = plan[PLAN_WINDOW]}};
    for (int64_t i = 0; i < state.aggregator_count; i++)
        if (file->aggregators[i] == file->comm->rank)
            state.own_turn = i;
    for (int64_t window = -plan[PLAN_START] / state.window_bytes; window != INT64_MAX && !state.error;) {
        run_series(&state, window / state.aggregator_count);
        keep_first_error(&state.error, state.aggregator.error);
        int64_t negated = -window_at(&state, state.posted);
        state.error = file_agree(file, STEP_OUTCOME, state.error, &negated, 1);
        window = -negated;
    }
    for (int64_t i = 0; i < state.aggregator_count; i++)
        free(state.pieces[i].stripes);
    free(state.pieces);
    aggregator_destroy(&state.aggregator);
    if (state.error)
        portion->moved = 0;
    return state.error;
}

static void propose(const struct portion *portion, int64_t plan[PLAN_SIZE])
{
    const struct file *file = portion->file;
    int64_t bytes = portion->data.bytes, start = FILE_BYTES_MAX;
    plan[PLAN_PREFERENCE] = portion->writing ? file->hints.collective_write : file->hints.collective_read;
    if (!view_ascends(&file->view, portion->offset, bytes))
        plan[PLAN_PREFERENCE] = DISABLED;
    plan[PLAN_FRAGMENTED] =
        view_has_more_runs(&file->view, portion->offset, bytes, 1 + bytes / LONG_RUN_BYTES);
    if (bytes > 0)
        view_span(&file->view, portion->offset, bytes, &start, &plan[PLAN_END]);
    plan[PLAN_START] = -start;
    plan[PLAN_BYTES] = bytes;
    plan[PLAN_WINDOW] = file->hints.window_bytes;
    plan[PLAN_AGGREGATORS] = file->hints.aggregators;
}

// An aggregator reads the holes between pieces too, which does not pay if the file is mostly holes.
static bool is_worth_aggregating(const struct portion *portion, const int64_t plan[PLAN_SIZE])
{
    int ranks = portion->file->comm->size;
    if (plan[PLAN_BYTES] == 0 || plan[PLAN_PREFERENCE] != AUTOMATIC)
        return plan[PLAN_BYTES] > 0 && plan[PLAN_PREFERENCE] == ENABLED;
    bool sparse = (plan[PLAN_END] + plan[PLAN_START]) / ranks / SPARSENESS > plan[PLAN_BYTES];
    return ranks > 1 && plan[PLAN_FRAGMENTED] && (portion->writing || !sparse);
}

status portion_move_together(struct portion *portion, status error)
{
    int64_t plan[PLAN_SIZE] = {0};
    propose(portion, plan);
    TRY(file_agree(portion->file, portion->writing ? STEP_WRITE : STEP_READ, error, plan, PLAN_SIZE));
    if (is_worth_aggregating(portion, plan))
        return move_in_two_phases(portion, plan);
    return file_agree(portion->file, STEP_OUTCOME, portion_move_alone(portion), NULL, 0);
}
