#include "io/aggregator.h"

#include "base/memory.h"
#include "datatype/builder.h"
#include "io/sieve.h"

enum { TRANSFERS_MAX = 16, WORD_BITS = 64 };

// The part of the domain that its subrequests span.
struct domain_span {
    int64_t position, start, end;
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
static bool next_run(const struct aggregator *aggregator, const struct domain_span *span, int64_t *start,
                     int64_t *end)
{
    *start = find_bit(aggregator->filled, true, *end, span->end);
    *end = find_bit(aggregator->filled, false, *start, span->end);
    return *start < *end;
}

static bool is_worth_sieving(const struct aggregator *aggregator, const struct domain_span *span)
{
    int64_t runs = sieve_break_even(aggregator->file, true, span->end - span->start, 0);
    for (int64_t start = 0, end = span->start; runs >= 0 && next_run(aggregator, span, &start, &end);)
        runs--;
    return runs < 0;
}

static status write_span(struct aggregator *aggregator, const struct domain_span *span, bool sieved)
{
    struct disk *disk = &aggregator->file->disk;
    int64_t first = span->position + span->start, bytes = span->end - span->start, written = 0;
    if (sieved && !aggregator->sieve)
        aggregator->sieve = allocate((size_t)aggregator->domain_bytes);
    if (sieved)
        TRY(sieve_fill(disk, aggregator->sieve + span->start, first, first + bytes));
    for (int64_t start = 0, end = span->start; next_run(aggregator, span, &start, &end);) {
        if (sieved)
            memcpy(aggregator->sieve + start, aggregator->domain + start, (size_t)(end - start));
        else
            TRY(disk_transfer(disk, true, aggregator->domain + start, end - start, span->position + start,
                              &written));
    }
    return sieved ? disk_transfer(disk, true, aggregator->sieve + span->start, bytes, first, &written) : OK;
}

// If the file ends inside the span, `span->end` is cut back to there.
static status read_span(struct aggregator *aggregator, struct domain_span *span)
{
    int64_t bytes = span->end - span->start;
    span->end = span->start;
    return disk_transfer(&aggregator->file->disk, false, aggregator->domain + span->start, bytes,
                         span->position + span->start, &span->end);
}

static status move_span(struct aggregator *aggregator, struct domain_span *span)
{
    bool writing = aggregator->writing;
    struct span_lock lock = {aggregator->file, writing,
                             .sieved = writing && is_worth_sieving(aggregator, span)};
    TRY(span_lock(&lock, span->position + span->start, span->position + span->end));
    return span_unlock(&lock,
                       writing ? write_span(aggregator, span, lock.sieved) : read_span(aggregator, span));
}

static void access_disk(struct aggregator *aggregator, struct domain_span *span)
{
    if (aggregator->error)
        return;
    disk_enter();
    aggregator->error = move_span(aggregator, span);
    disk_leave();
}

static COLD status fail_malformed(int rank)
{
    return fail(MPI_ERR_INTERN, "rank %d asked for a part of the file that lies outside its domain", rank);
}

static status take_header(const struct aggregator *aggregator, struct client client,
                          struct subrequest_header *header)
{
    struct subrequest_header got = {0};
    TRY(exchange_take(aggregator->file, &got, sizeof got, client.rank, step_on(client.leg, STEP_HEADER)));
    if (got.start < 0 || got.end > aggregator->domain_bytes || got.end <= got.start ||
        got.pattern_count < 1 || got.pattern_count > got.end - got.start)
        return fail_malformed(client.rank);
    *header = got;
    return OK;
}

// The subrequest's bytes in the domain, as a datatype.
static status take_layout(struct aggregator *aggregator, struct client client,
                          const struct subrequest_header *header, struct datatype **layout)
{
    size_t bytes = (size_t)header->pattern_count * sizeof(struct run_pattern);
    SCOPED struct run_pattern *patterns = allocate_zeroed(1, bytes + 1);
    const struct run_pattern *end = patterns + header->pattern_count;
    TRY(exchange_take(aggregator->file, patterns, (int64_t)bytes, client.rank,
                      step_on(client.leg, STEP_PATTERNS)));
    struct builder builder = {0};
    for (const struct run_pattern *pattern = patterns; pattern < end; pattern++) {
        if (pattern->bytes < 1 || pattern->count < 1)
            builder.error = fail_malformed(client.rank);
        builder_add_runs(&builder, pattern->start, pattern->bytes, pattern->count, pattern->stride);
    }
    TRY(builder_finish(&builder, layout));
    if ((*layout)->true_lower_bound != header->start || (*layout)->true_extent != header->end - header->start)
        return fail_malformed(client.rank);
    for (const struct run_pattern *pattern = patterns; aggregator->writing && pattern < end; pattern++)
        for (int64_t i = 0, start = pattern->start; i < pattern->count; i++, start += pattern->stride)
            set_bits(aggregator->filled, start, start + pattern->bytes);
    return OK;
}

struct aggregator_transfer {
    struct transfer transfer;
    struct datatype *layout;
};

static void start_transfer(struct aggregator *aggregator, struct aggregator_transfer *pending,
                           struct client client, const struct subrequest_header *header,
                           const struct domain_span *span)
{
    struct buffer data = buffer_of_bytes(aggregator->domain, 0);
    pending->layout = NULL;
    keep_first_error(&aggregator->error, take_layout(aggregator, client, header, &pending->layout));
    if (!aggregator->error)
        data = buffer_of(aggregator->domain, 1, pending->layout);
    if (!aggregator->error && span->end < header->end)
        data.bytes = view_bytes_before(&(struct view){0, pending->layout}, 0, data.bytes, span->end);
    if (aggregator->writing)
        exchange_receive(aggregator->file, &pending->transfer, data, client.rank,
                         step_on(client.leg, STEP_DATA));
    else
        exchange_send(aggregator->file, &pending->transfer, data, client.rank,
                      step_on(client.leg, STEP_DATA));
}

static void finish_transfer(struct aggregator *aggregator, struct aggregator_transfer *pending)
{
    keep_first_error(&aggregator->error, exchange_wait(aggregator->file, &pending->transfer));
    if (pending->layout)
        object_drop_handle(&pending->layout->object);
}

static void exchange_data(struct aggregator *aggregator, const struct client *clients,
                          const struct subrequest_header *headers, int count, const struct domain_span *span)
{
    struct aggregator_transfer pending[TRANSFERS_MAX];
    for (int i = 0; i < count + TRANSFERS_MAX; i++) {
        if (i >= TRANSFERS_MAX)
            finish_transfer(aggregator, &pending[i % TRANSFERS_MAX]);
        if (i < count)
            start_transfer(aggregator, &pending[i % TRANSFERS_MAX], clients[i], &headers[i], span);
    }
}

static void prepare_to_fill(struct aggregator *aggregator, const struct domain_span *span)
{
    if (!aggregator->filled)
        aggregator->filled = allocate((size_t)(aggregator->domain_bytes / WORD_BITS + 1) * sizeof(uint64_t));
    for (int64_t word = span->start / WORD_BITS; word * WORD_BITS < span->end; word++)
        aggregator->filled[word] = 0;
}

void aggregator_serve(struct aggregator *aggregator, int64_t position, const struct client *clients,
                      int count)
{
    SCOPED struct subrequest_header *headers = allocate_zeroed((size_t)count, sizeof *headers);
    struct domain_span span = {position, aggregator->domain_bytes, 0};
    for (int i = 0; i < count; i++) {
        keep_first_error(&aggregator->error, take_header(aggregator, clients[i], &headers[i]));
        span.start = smaller(span.start, headers[i].start);
        span.end = larger(span.end, headers[i].end);
    }
    if (!aggregator->domain)
        aggregator->domain = allocate((size_t)aggregator->domain_bytes);
    if (aggregator->writing) {
        prepare_to_fill(aggregator, &span);
        exchange_data(aggregator, clients, headers, count, &span);
        access_disk(aggregator, &span);
    } else {
        access_disk(aggregator, &span);
        exchange_data(aggregator, clients, headers, count, &span);
    }
}

void aggregator_destroy(struct aggregator *aggregator)
{
    free(aggregator->domain);
    free(aggregator->sieve);
    free(aggregator->filled);
}
