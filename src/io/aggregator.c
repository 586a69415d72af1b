#include "io/aggregator.h"

#include "base/memory.h"
#include "datatype/builder.h"
#include "io/exchange.h"
#include "io/sieve.h"

enum { PIECES_IN_FLIGHT = 16, WORD_BITS = 64 };

// The part of the window that its pieces span.
struct span {
    int64_t place, start, end;
};

static void set_bits(uint64_t *bits, int64_t start, int64_t end)
{
    int64_t first = start / WORD_BITS, last = (end - 1) / WORD_BITS;
    uint64_t head = UINT64_MAX << start % WORD_BITS,
             tail = UINT64_MAX >> (WORD_BITS - 1 - (end - 1) % WORD_BITS);
    bits[first] |= first == last ? head & tail : head;
    for (int64_t word = first + 1; word <= last; word++)
        bits[word] |= word == last ? tail : UINT64_MAX;
}

// The first bit from `start` on that has this value, or else `end`.
static int64_t find_bit(const uint64_t *bits, bool value, int64_t start, int64_t end)
{
    while (start < end) {
        uint64_t rest = (value ? bits[start / WORD_BITS] : ~bits[start / WORD_BITS]) >> start % WORD_BITS;
        if (rest)
            return smaller(start + __builtin_ctzll(rest), end);
        start += WORD_BITS - start % WORD_BITS;
    }
    return end;
}

// Moves [*start, *end) on to the next run of bytes that ranks have sent.
static bool next_run(const struct aggregator *aggregator, const struct span *span, int64_t *start,
                     int64_t *end)
{
    *start = find_bit(aggregator->filled, true, *end, span->end);
    *end = find_bit(aggregator->filled, false, *start, span->end);
    return *start < *end;
}

static bool is_worth_sieving(const struct aggregator *aggregator, const struct span *span)
{
    int64_t runs = sieve_break_even(aggregator->file, true, span->end - span->start, 0);
    for (int64_t start = 0, end = span->start; runs >= 0 && next_run(aggregator, span, &start, &end);)
        runs--;
    return runs < 0;
}

static status write_span(struct aggregator *aggregator, const struct span *span, bool sieved)
{
    struct disk *disk = &aggregator->file->disk;
    int64_t first = span->place + span->start, bytes = span->end - span->start, written = 0;
    if (sieved && !aggregator->sieve)
        aggregator->sieve = allocate((size_t)aggregator->window_bytes);
    if (sieved)
        TRY(sieve_fill(disk, aggregator->sieve + span->start, first, first + bytes));
    for (int64_t start = 0, end = span->start; next_run(aggregator, span, &start, &end);) {
        if (sieved)
            memcpy(aggregator->sieve + start, aggregator->window + start, (size_t)(end - start));
        else
            TRY(disk_transfer(disk, true, aggregator->window + start, end - start, span->place + start,
                              &written));
    }
    return sieved ? disk_transfer(disk, true, aggregator->sieve + span->start, bytes, first, &written) : OK;
}

// Afterwards the span ends where the file does.
static status read_span(struct aggregator *aggregator, struct span *span)
{
    int64_t bytes = span->end - span->start;
    span->end = span->start;
    return disk_transfer(&aggregator->file->disk, false, aggregator->window + span->start, bytes,
                         span->place + span->start, &span->end);
}

static status move_span(struct aggregator *aggregator, struct span *span)
{
    bool writing = aggregator->writing;
    struct span_lock lock = {aggregator->file, writing,
                             .sieved = writing && is_worth_sieving(aggregator, span)};
    TRY(span_lock(&lock, span->place + span->start, span->place + span->end));
    return span_unlock(&lock,
                       writing ? write_span(aggregator, span, lock.sieved) : read_span(aggregator, span));
}

static void visit_disk(struct aggregator *aggregator, struct span *span)
{
    if (aggregator->error)
        return;
    disk_enter();
    aggregator->error = move_span(aggregator, span);
    disk_leave();
}

static COLD status fail_malformed(int rank)
{
    return fail(MPI_ERR_INTERN, "rank %d described a piece of the file that lies outside its window", rank);
}

static status take_outline(const struct aggregator *aggregator, int rank, struct outline *outline)
{
    struct outline got = {0};
    TRY(exchange_take(aggregator->file, &got, sizeof got, rank, STEP_OUTLINE));
    if (got.start < 0 || got.end > aggregator->window_bytes || got.end <= got.start || got.stripe_count < 1 ||
        got.stripe_count > got.end - got.start)
        return fail_malformed(rank);
    *outline = got;
    return OK;
}

// The piece's bytes in the window, as a datatype.
static status take_layout(struct aggregator *aggregator, int rank, const struct outline *outline,
                          struct datatype **layout)
{
    size_t bytes = (size_t)outline->stripe_count * sizeof(struct stripe);
    SCOPED struct stripe *stripes = allocate_zeroed(1, bytes + 1);
    const struct stripe *end = stripes + outline->stripe_count;
    TRY(exchange_take(aggregator->file, stripes, (int64_t)bytes, rank, STEP_STRIPES));
    struct builder builder = {0};
    for (const struct stripe *stripe = stripes; stripe < end; stripe++) {
        if (stripe->bytes < 1 || stripe->count < 1)
            builder.error = fail_malformed(rank);
        builder_add_runs(&builder, stripe->start, stripe->bytes, stripe->count, stripe->stride);
    }
    TRY(builder_finish(&builder, layout));
    if ((*layout)->true_lower_bound != outline->start ||
        (*layout)->true_extent != outline->end - outline->start)
        return fail_malformed(rank);
    for (const struct stripe *stripe = stripes; aggregator->writing && stripe < end; stripe++)
        for (int64_t i = 0, start = stripe->start; i < stripe->count; i++, start += stripe->stride)
            set_bits(aggregator->filled, start, start + stripe->bytes);
    return OK;
}

struct flight {
    struct transfer transfer;
    struct datatype *layout;
};

static void launch(struct aggregator *aggregator, struct flight *flight, int rank,
                   const struct outline *outline, const struct span *span)
{
    struct buffer data = buffer_of_bytes(aggregator->window, 0);
    flight->layout = NULL;
    keep_first_error(&aggregator->error, take_layout(aggregator, rank, outline, &flight->layout));
    if (!aggregator->error)
        data = buffer_of(aggregator->window, 1, flight->layout);
    if (!aggregator->error && span->end < outline->end)
        data.bytes = view_bytes_before(&(struct view){0, flight->layout}, 0, data.bytes, span->end);
    if (aggregator->writing)
        exchange_receive(aggregator->file, &flight->transfer, data, rank, STEP_DATA);
    else
        exchange_send(aggregator->file, &flight->transfer, data, rank, STEP_DATA);
}

static void land(struct aggregator *aggregator, struct flight *flight)
{
    keep_first_error(&aggregator->error, exchange_wait(aggregator->file, &flight->transfer));
    if (flight->layout)
        object_drop_handle(&flight->layout->object);
}

static void exchange_pieces(struct aggregator *aggregator, const int *ranks, const struct outline *outlines,
                            int count, const struct span *span)
{
    struct flight flights[PIECES_IN_FLIGHT];
    for (int i = 0; i < count + PIECES_IN_FLIGHT; i++) {
        if (i >= PIECES_IN_FLIGHT)
            land(aggregator, &flights[i % PIECES_IN_FLIGHT]);
        if (i < count)
            launch(aggregator, &flights[i % PIECES_IN_FLIGHT], ranks[i], &outlines[i], span);
    }
}

static void prepare_to_fill(struct aggregator *aggregator, const struct span *span)
{
    if (!aggregator->filled)
        aggregator->filled = allocate((size_t)(aggregator->window_bytes / WORD_BITS + 1) * sizeof(uint64_t));
    for (int64_t word = span->start / WORD_BITS; word * WORD_BITS < span->end; word++)
        aggregator->filled[word] = 0;
}

void aggregator_serve(struct aggregator *aggregator, int64_t place, const int *ranks, int count)
{
    SCOPED struct outline *outlines = allocate_zeroed((size_t)count, sizeof *outlines);
    struct span span = {place, aggregator->window_bytes, 0};
    for (int i = 0; i < count; i++) {
        keep_first_error(&aggregator->error, take_outline(aggregator, ranks[i], &outlines[i]));
        span.start = smaller(span.start, outlines[i].start);
        span.end = larger(span.end, outlines[i].end);
    }
    if (!aggregator->window)
        aggregator->window = allocate((size_t)aggregator->window_bytes);
    if (aggregator->writing) {
        prepare_to_fill(aggregator, &span);
        exchange_pieces(aggregator, ranks, outlines, count, &span);
        visit_disk(aggregator, &span);
    } else {
        visit_disk(aggregator, &span);
        exchange_pieces(aggregator, ranks, outlines, count, &span);
    }
}

void aggregator_destroy(struct aggregator *aggregator)
{
    free(aggregator->window);
    free(aggregator->sieve);
    free(aggregator->filled);
}
