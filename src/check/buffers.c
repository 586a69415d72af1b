// The program's buffers: whether they are large enough, overlap, or change while they are in use.
#include "base/memory.h"
#include "check/check.h"
#include "check/extents.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

enum { USES_COMPARED = 256, RUNS_COMPARED = 4096, RESULTS_WATCHED = 8, RESULT_BYTES_MAX = 4096 };

struct watched_buffer {
    struct list link;            // in `in_use`, or empty
    struct watched_buffer *next; // of the same operation
    const struct operation *operation;
    struct side elements;
    struct byte_range span; // of addresses
    enum use use;
    uint64_t checksum; // 0 unless the contents are watched
};

static struct list in_use = EMPTY_LIST(in_use); // oldest first

// False if the addresses overflow.
static bool find_span(struct side elements, struct byte_range *span)
{
    const struct datatype *type = elements.type;
    __int128 last = (__int128)(elements.count - 1) * type->extent;
    __int128 first = (__int128)(intptr_t)elements.base + type->true_lower_bound;
    __int128 low = first + (last < 0 ? last : 0), high = first + type->true_extent + (last > 0 ? last : 0);
    *span = (struct byte_range){(int64_t)low, (int64_t)high};
    return low > 0 && high <= INT64_MAX;
}

static bool is_mapped(struct byte_range range)
{
    int64_t start = range.low - range.low % getpagesize();
    return msync((void *)start, (size_t)(range.high - start), MS_ASYNC) == 0;
}

// ---- Bounds

// Displacements that the program worked out from addresses may lead from one variable to another.
static bool stays_in_one_object(const struct datatype *type)
{
    switch (type->contents.combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_CONTIGUOUS:
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
    case MPI_COMBINER_RESIZED: return stays_in_one_object(type->contents.types[0]);
    default: return datatype_is_predefined(type);
    }
}

static void compare_with_memory(const struct operation *operation, struct side elements,
                                struct byte_range span)
{
    struct extent extent;
    bool is_known = extent_find((uintptr_t)span.low, (uintptr_t)span.high, &extent);
    bool is_judged = is_known && stays_in_one_object(elements.type);
    int64_t room = is_known ? (int64_t)extent.start + extent.bytes - span.low : 0;
    if (is_judged && extent.is_freed) {
        report_mistake(ERROR, operation->caller, NULL, "the buffer is in memory that has been freed");
    } else if (is_judged && span.high - span.low > room) {
        SCOPED char *owner = extent.name ? format_string("the variable '%s'", extent.name)
                                         : duplicate_string("its heap block");
        report_mistake(ERROR, operation->caller, NULL,
                       "the buffer is too small: a count of %" PRId64 " with %s spans %" PRId64
                       " bytes, but %s ends after %" PRId64,
                       elements.count, datatype_label(elements.type), span.high - span.low, owner, room);
    } else if (!operation->site->is_scripted && elements.type != &builtin_types[TYPE_BYTE]) {
        declarations_compare(operation, elements, is_known ? &extent : NULL);
    }
}

bool check_bounds(struct operation *operation, struct side elements)
{
    struct byte_range span;
    if (!elements_are_usable(elements.count, elements.type) || side_bytes(&elements) == 0 ||
        elements.base == MPI_IN_PLACE || !find_span(elements, &span) ||
        elements_are_on_device(elements.base, elements.type))
        return false;
    if (!operation->is_sampled && span.high - span.low <= operation->site->longest)
        return true;
    operation->site->longest = larger(operation->site->longest, span.high - span.low);
    compare_with_memory(operation, elements, span);
    if (is_mapped((struct byte_range){span.low, span.low + 1}) &&
        is_mapped((struct byte_range){span.high - 1, span.high}))
        return true;
    report_mistake(ERROR, operation->caller, NULL,
                   "the buffer, of %" PRId64 " bytes at %#" PRIx64 ", is not all in the program's memory",
                   span.high - span.low, span.low);
    return false;
}

void check_buffer_use(struct operation *operation, struct side elements, enum use use)
{
    if (!check_bounds(operation, elements))
        return;
    struct watched_buffer *buffer = allocate(sizeof *buffer);
    *buffer = (struct watched_buffer){
        .next = operation->buffers, .operation = operation, .elements = elements, .use = use};
    list_init(&buffer->link);
    find_span(elements, &buffer->span);
    object_retain(&elements.type->object);
    operation->buffers = buffer;
}

// ---- Overlap

struct runs {
    struct byte_range *at;
    int count;
    int64_t base;
};

static bool add_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct runs *runs = subject;
    runs->at = room_for_one_more(runs->at, runs->count, sizeof *runs->at);
    runs->at[runs->count++] =
        (struct byte_range){runs->base + displacement, runs->base + displacement + bytes};
    return runs->count < RUNS_COMPARED;
}

static int by_address(const void *a, const void *b)
{
    int64_t left = ((const struct byte_range *)a)->low, right = ((const struct byte_range *)b)->low;
    return (left > right) - (left < right);
}

// The caller frees `at`.
static struct runs sorted_runs(const struct watched_buffer *buffer)
{
    struct runs runs = {.base = (intptr_t)buffer->elements.base};
    datatype_each_run(buffer->elements.type, 0, side_bytes(&buffer->elements), add_run, &runs);
    qsort(runs.at, (size_t)runs.count, sizeof *runs.at, by_address);
    return runs;
}

static bool overlaps_itself(const struct watched_buffer *buffer)
{
    struct runs runs = sorted_runs(buffer);
    int i = 1;
    while (i < runs.count && runs.at[i - 1].high <= runs.at[i].low)
        i++;
    free(runs.at);
    return i < runs.count;
}

static bool overlap(const struct watched_buffer *old, const struct watched_buffer *new)
{
    if (old->span.low >= new->span.high || new->span.low >= old->span.high)
        return false;
    if (old->elements.type->contiguous && new->elements.type->contiguous)
        return true;
    if (!new->operation->is_sampled)
        return false;
    struct runs a = sorted_runs(old), b = sorted_runs(new);
    int i = 0, j = 0;
    while (i < a.count && j < b.count && (a.at[i].high <= b.at[j].low || b.at[j].high <= a.at[i].low))
        *(a.at[i].high <= b.at[j].low ? &i : &j) += 1;
    free(a.at);
    free(b.at);
    return i < a.count && j < b.count;
}

static void check_overlap(const struct watched_buffer *new)
{
    const struct operation *operation = new->operation;
    if (new->use == WRITES && operation->is_sampled && !new->elements.type->contiguous &&overlaps_itself(new))
        report_mistake(ERROR, operation->caller, NULL, "the datatype of a receive names some bytes twice");
    int compared = 0;
    struct {
        const struct caller *caller;
        bool is_scratch;
    } reported = {0};
    for (struct list *link = in_use.previous; link != &in_use && compared++ < USES_COMPARED;
         link = link->previous) {
        struct watched_buffer *old = container_of(link, struct watched_buffer, link);
        if ((old->use == READS && new->use == READS) || !overlap(old, new))
            continue;
        old->checksum = 0; // the buffer may now change
        // Programs receive data that they do not want into one buffer again and again, or into blocks that
        // overlap.
        bool is_scratch = new->use == WRITES && old->span.low == new->span.low;
        if (reported.caller == old->operation->caller && reported.is_scratch == is_scratch)
            continue;
        reported.caller = old->operation->caller;
        reported.is_scratch = is_scratch;
        if (old->operation == operation && old->use == new->use)
            report_mistake(NOTE, operation->caller, NULL,
                           "two receive blocks of one call overlap: they have %" PRId64 " and %" PRId64
                           " bytes, and start %lld apart%s",
                           old->span.high - old->span.low, new->span.high - new->span.low,
                           llabs(new->span.low - old->span.low),
                           strstr(operation->caller->text, "lltoallw") ? "; its displacements count bytes"
                                                                       : "");
        else if (old->operation == operation)
            report_mistake(ERROR, operation->caller, NULL,
                           "the send and receive buffers overlap; use MPI_IN_PLACE or "
                           "MPI_Sendrecv_replace, or separate them");
        else
            report_mistake(
                is_scratch ? NOTE : ERROR, old->operation->caller, operation->caller,
                "buffers overlap: the second call %s memory that the first, which is not complete, still %s",
                new->use == READS ? "reads" : "writes", old->use == READS ? "reads" : "writes");
    }
}

// ---- Contents

// Each step is invertible, so a change in one word always shows. Four sums keep the multiplier busy.
static void add_to_checksum(uint64_t sums[4], const char *data, int64_t bytes)
{
    for (int64_t at = 0; at < bytes; at += 4 * sizeof *sums) {
        uint64_t words[4] = {0};
        if (bytes - at >= (int64_t)sizeof words)
            memcpy(words, data + at, sizeof words);
        else
            memcpy(words, data + at, (size_t)(bytes - at));
        for (int i = 0; i < 4; i++)
            sums[i] = ((sums[i] << 29 | sums[i] >> 35) ^ words[i]) * 0x9e3779b97f4a7c15U;
    }
}

// Never 0.
static uint64_t checksum_of(const struct watched_buffer *use)
{
    struct buffer buffer = side_buffer(&use->elements);
    uint64_t sums[4] = {0};
    char packed[4096];
    if (!buffer.layout)
        add_to_checksum(sums, buffer.base, buffer.bytes);
    for (int64_t at = 0; buffer.layout && at < buffer.bytes; at += sizeof packed) {
        int64_t bytes = smaller(sizeof packed, buffer.bytes - at);
        buffer_read(&buffer, at, packed, bytes);
        add_to_checksum(sums, packed, bytes);
    }
    return hash_mix(hash_mix(sums[0], sums[1]), hash_mix(sums[2], sums[3])) | 1;
}

void buffers_start(struct operation *operation)
{
    for (struct watched_buffer *buffer = operation->buffers; buffer; buffer = buffer->next) {
        buffer->checksum = buffer->use == READS && operation->outlives_call ? checksum_of(buffer) : 0;
        check_overlap(buffer);
        list_append(&in_use, &buffer->link);
    }
}

static uint64_t traffic_so_far(void)
{
    return main_worker->traffic.packets_received + main_worker->activity;
}

static uint64_t traffic_at_return;

// Steps back through the latest buffers, to one that only MPI calls and arriving packets may write.
static struct watched_buffer *result_before(const struct list *link, int *steps_left)
{
    for (link = link->previous; link != &in_use && (*steps_left)-- > 0; link = link->previous) {
        struct watched_buffer *buffer = container_of(link, struct watched_buffer, link);
        if (buffer->use == WRITES && buffer->operation->watches_results && buffer->operation->is_sampled &&
            buffer->span.high - buffer->span.low <= RESULT_BYTES_MAX)
            return buffer;
    }
    return NULL;
}

void results_watch(void)
{
    int steps = RESULTS_WATCHED;
    traffic_at_return = traffic_so_far();
    for (struct watched_buffer *buffer = result_before(&in_use, &steps); buffer;
         buffer = result_before(&buffer->link, &steps))
        buffer->checksum = is_mapped(buffer->span) ? checksum_of(buffer) : 0;
}

void results_compare(const struct operation *next_call)
{
    int steps = RESULTS_WATCHED;
    for (struct watched_buffer *buffer = result_before(&in_use, &steps); buffer;
         buffer = result_before(&buffer->link, &steps)) {
        if (buffer->checksum && traffic_at_return == traffic_so_far() && !main_worker->overlapped &&
            (!is_mapped(buffer->span) || checksum_of(buffer) != buffer->checksum))
            report_mistake(ERROR, buffer->operation->caller, next_call->caller,
                           "a receive buffer was changed or freed before its operation was complete");
        buffer->checksum = 0;
    }
}

// A long buffer is first tested for being mapped, since free gives such blocks back to the kernel.
static bool has_changed(const struct watched_buffer *buffer)
{
    enum { LONG_BYTES = 64 << 10 };
    bool is_long = buffer->elements.type->contiguous && buffer->span.high - buffer->span.low >= LONG_BYTES;
    return (is_long && !is_mapped(buffer->span)) || checksum_of(buffer) != buffer->checksum;
}

void buffers_finish(struct operation *operation, bool compares_contents)
{
    for (struct watched_buffer *buffer = operation->buffers; buffer; buffer = buffer->next) {
        if (compares_contents && buffer->use == READS && buffer->checksum && has_changed(buffer))
            report_mistake(ERROR, operation->caller, current_operation ? current_operation->caller : NULL,
                           "a send buffer was changed or freed before its operation was complete");
        buffer->checksum = 0;
        list_remove(&buffer->link);
        list_init(&buffer->link);
    }
}

void buffers_describe_put(const struct operation *operation, struct window_access *access)
{
    const struct watched_buffer *origin = operation->buffers;
    if (!origin || !origin->checksum)
        return;
    struct buffer data = side_buffer(&origin->elements);
    access->checksum = origin->checksum;
    access->head_bytes = (int)smaller(data.bytes, sizeof access->head);
    buffer_read(&data, 0, access->head, access->head_bytes);
}

void buffers_free(struct operation *operation)
{
    for (struct watched_buffer *buffer = operation->buffers, *next; buffer; buffer = next) {
        next = buffer->next;
        object_release(&buffer->elements.type->object);
        free(buffer);
    }
}
