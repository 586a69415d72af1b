// Finds one-sided calls that conflict. An origin compares its own calls until it completes them. Between two
// fences, the target also compares the calls of different origins, with one another and with its own stores.
// Under locks that would need a happens-before order, so it is not done.
#include "base/memory.h"
#include "check/check.h"
#include "check/extents.h"
#include "rma/rdma.h"
#include "rma/window.h"

#include <inttypes.h>

enum { ACCESSES_KEPT = 256, COPIED_BYTES_MAX = 64 << 10 };

// An epoch of very many calls is sampled, so that each does not cost hundreds of comparisons.
enum { CALLS_COMPARED_AT_A_SITE = 4096 };

struct window_record {
    uint64_t fences;
    int other_epochs;    // that are open
    struct list pending; // this rank's operations, oldest first
    int pending_count;
    bool has_requests;                            // since the last synchronisation
    struct announcement *incoming[ACCESSES_KEPT]; // the latest
    unsigned incoming_count;

    // The start of this rank's memory, as the last fence left it.
    char *copy;
    uint64_t calls_expected; // `calls_checked` at the next fence, if only this window's accesses precede it
    // That memory before and after the previous epoch.
    struct {
        char *before, *after;
        int64_t bytes;
        uint64_t fence;
        const struct caller *closer;
    } stores;

    struct extent memory; // of MPI_Win_create, or zeroed
    pthread_t maker;
};

static struct map records; // by context

static struct window_record *record_for(uint64_t context)
{
    struct window_record *record = map_get(&records, context);
    if (!record) {
        record = allocate_zeroed(1, sizeof *record);
        list_init(&record->pending);
        map_put(&records, context, record);
    }
    return record;
}

// Atomic calls may overlap only in whole elements of one type.
static bool are_atomic_together(const struct window_access *a, int64_t a_low, const struct window_access *b,
                                int64_t b_low)
{
    const struct datatype *x = &builtin_types[a->element % TYPE_COUNT_ALL],
                          *y = &builtin_types[b->element % TYPE_COUNT_ALL];
    return a->is_atomic && b->is_atomic && x->size == y->size &&
           (x->arithmetic == ARITHMETIC_REAL) == (y->arithmetic == ARITHMETIC_REAL) &&
           (!x->contiguous || !x->size || (a_low - b_low) % x->size == 0);
}

static void compare(const struct window_access *a, const struct caller *first, const struct window_access *b,
                    const struct caller *second)
{
    if (a->target != b->target || a->fence != b->fence || (!a->writes && !b->writes))
        return;
    // Puts of the same data to the same place give the same result in any order.
    bool is_harmless =
        a->checksum && a->checksum == b->checksum && memcmp(a->runs, b->runs, sizeof a->runs) == 0;
    for (int i = 0; i < smaller(a->run_count, ACCESS_RUNS_MAX); i++)
        for (int j = 0; j < smaller(b->run_count, ACCESS_RUNS_MAX); j++) {
            int64_t low = larger(a->runs[i].low, b->runs[j].low);
            if (low < smaller(a->runs[i].high, b->runs[j].high) &&
                !are_atomic_together(a, a->runs[i].low, b, b->runs[j].low))
                report_mistake(is_harmless ? NOTE : ERROR, first, second,
                               "one-sided calls conflict at byte %" PRId64 " of the window of rank %d: %s",
                               low, a->target,
                               a->is_atomic && b->is_atomic
                                   ? "they are atomic only for the same type and alignment"
                                   : "nothing synchronises between them");
        }
}

// A byte that changed during the epoch, and not to what the put writes, was written by something else.
static void compare_with_stores(const struct window_record *record, const struct announcement *announcement)
{
    const struct window_access *access = &announcement->access;
    if (!record->stores.bytes || access->fence != record->stores.fence || access->is_atomic)
        return;
    int64_t low = access->runs[0].low, high = smaller(access->runs[0].high, record->stores.bytes);
    if (access->writes)
        high = smaller(high, low + smaller(access->head_bytes, sizeof access->head));
    for (int64_t at = larger(low, 0); at < high; at++) {
        char value = record->stores.after[at];
        if (value != record->stores.before[at] && (!access->writes || value != access->head[at - low])) {
            report_mistake(ERROR, &announcement->caller, record->stores.closer,
                           "a one-sided call conflicts with a write to byte %" PRId64
                           " of the window of rank %d, between the same two fences",
                           at, access->target);
            return;
        }
    }
}

void on_access_announced(struct announcement *new)
{
    struct window_record *record = record_for(new->context);
    for (int i = 0; i < ACCESSES_KEPT && record->incoming[i]; i++)
        if (record->incoming[i]->source != new->source)
            compare(&record->incoming[i]->access, &record->incoming[i]->caller, &new->access, &new->caller);
    compare_with_stores(record, new);
    struct announcement **oldest = &record->incoming[record->incoming_count++ % ACCESSES_KEPT];
    free(*oldest);
    *oldest = new;
}

static bool add_run(void *subject, int64_t displacement, int64_t bytes)
{
    struct window_access *access = subject;
    access->runs[access->run_count++] = (struct byte_range){displacement, displacement + bytes};
    return access->run_count < ACCESS_RUNS_MAX;
}

static struct operation *pending_at(const struct list *link)
{
    return container_of(link, struct operation, link);
}

static void complete(struct window_record *record, int rank)
{
    list_each_safely(link, &record->pending)
        if (rank == ALL_TARGETS || pending_at(link)->access.target == rank) {
            operation_close(pending_at(link));
            record->pending_count--;
        }
}

void check_window_access(struct operation *operation, struct window *window, int rank, int64_t displacement,
                         struct side target, enum use use, const struct op *op)
{
    struct window_member *member;
    if (rank == MPI_PROC_NULL || side_bytes(&target) == 0 || window_reach(window, rank, &member) != OK)
        return;
    struct window_record *record = record_for(window->comm->context);
    struct window_access *access = &operation->access;
    *access = (struct window_access){
        .fence = record->fences,
        .element = (uint8_t)(op && target.type->element ? target.type->element->object.id : 0),
        .target = rank,
        .writes = use == WRITES && op != &builtin_ops[OP_NO_OP],
        .is_atomic = op != NULL};
    if (!op && use == WRITES)
        buffers_describe_put(operation, access);
    record->calls_expected++;
    datatype_each_run(target.type, 0, side_bytes(&target), add_run, access);
    for (int i = 0; i < access->run_count; i++) {
        access->runs[i].low += displacement * member->unit;
        access->runs[i].high += displacement * member->unit;
    }
    bool is_compared = operation->is_sampled || operation->site->calls < CALLS_COMPARED_AT_A_SITE;
    for (struct list *link = record->pending.next; is_compared && link != &record->pending; link = link->next)
        compare(&pending_at(link)->access, pending_at(link)->caller, access, operation->caller);
    if (is_compared && record->fences && !record->other_epochs)
        announce(
            window->comm, rank,
            &(struct announcement){.kind = ANNOUNCE_ACCESS, .caller = *operation->caller, .access = *access});
    operation->watches_results = member->control || !rdma_is_in_hardware();
    list_remove(&operation->link);
    list_append(&record->pending, &operation->link);
    if (record->pending_count < ACCESSES_KEPT)
        record->pending_count++;
    else
        operation_close(pending_at(record->pending.next));
}

void check_window_request(struct operation *operation, struct window *window)
{
    operation->window = window;
    operation->watches_results = !rdma_is_in_hardware();
    record_for(window->comm->context)->has_requests = true;
}

static struct window_record *synchronise(const struct window *window)
{
    struct window_record *record = record_for(window->comm->context);
    if (record->has_requests)
        requests_release_buffers(window);
    record->has_requests = false;
    return record;
}

void check_window_types(struct operation *operation, struct side from, struct side to)
{
    struct type_signature sent = type_signature_of(from.count, from.type),
                          received = type_signature_of(to.count, to.type);
    type_signatures_compare(&sent, operation->caller, &received, operation->caller);
}

void check_window_sync(struct window *window, int rank, int opened)
{
    struct window_record *record = synchronise(window);
    record->other_epochs += opened;
    if (opened <= 0)
        complete(record, rank);
}

// A put's buffer is free again, but its data may still be on the way.
void check_flush_local(struct window *window, int rank)
{
    struct window_record *record = synchronise(window);
    list_each_safely(link, &record->pending) {
        struct operation *operation = pending_at(link);
        if (rank != ALL_TARGETS && operation->access.target != rank)
            continue;
        buffers_finish(operation, true);
        if (operation->access.is_atomic || !operation->access.writes) {
            operation_close(operation);
            record->pending_count--;
        }
    }
}

static int64_t bytes_copied(const struct window *window)
{
    return is_device_memory(window->base) ? 0 : smaller(window->bytes, COPIED_BYTES_MAX);
}

// Any other call since the last fence may have ordered this rank's stores before the accesses.
static void note_stores(const struct operation *operation, struct window_record *record,
                        const struct window *window)
{
    free(record->stores.before);
    free(record->stores.after);
    record->stores.before = record->copy;
    record->stores.bytes = record->copy && calls_checked == record->calls_expected ? bytes_copied(window) : 0;
    record->stores.after =
        record->stores.bytes ? duplicate(window->base, (size_t)record->stores.bytes) : NULL;
    record->stores.fence = record->fences;
    record->stores.closer = operation->caller;
    record->copy = NULL;
    for (int i = 0; i < ACCESSES_KEPT && record->incoming[i]; i++)
        compare_with_stores(record, record->incoming[i]);
}

void check_fenced(struct operation *operation, struct window *window)
{
    struct window_record *record = record_for(window->comm->context);
    if (operation->is_sampled && bytes_copied(window) > 0)
        record->copy = duplicate(window->base, (size_t)bytes_copied(window));
    record->calls_expected = calls_checked + 1;
}

void check_fence(struct operation *operation, struct window *window, int assertion)
{
    struct window_record *record = synchronise(window);
    if (assertion & MPI_MODE_NOPRECEDE && record->pending_count)
        report_mistake(ERROR, pending_at(record->pending.next)->caller, operation->caller,
                       "a fence asserts MPI_MODE_NOPRECEDE, but completes a one-sided call");
    complete(record, ALL_TARGETS);
    note_stores(operation, record, window);
    record->fences++;
}

static bool find_memory(const struct window *window, struct extent *extent)
{
    return window->bytes > 0 && extent_find((uintptr_t)window->base, (uintptr_t)window->base + 1, extent);
}

void check_window_made(struct window *window)
{
    struct window_record *record = record_for(window->comm->context);
    record->maker = pthread_self();
    if (!find_memory(window, &record->memory) || record->memory.seems_freed)
        record->memory = (struct extent){0};
}

static bool has_lost_memory(const struct window_record *record, const struct window *window)
{
    struct extent now;
    if (!record->memory.bytes || !pthread_equal(record->maker, pthread_self()))
        return false;
    bool is_found = find_memory(window, &now);
    return record->memory.type ? !is_found || now.start != record->memory.start : is_found && now.seems_freed;
}

void check_window_free(struct operation *operation, struct window *window)
{
    struct window_record *record = record_for(window->comm->context);
    if (record->pending_count)
        report_mistake(ERROR, pending_at(record->pending.next)->caller, operation->caller,
                       "a window is freed before a one-sided call is complete; close the epoch first");
    if (has_lost_memory(record, window))
        report_mistake(NOTE, operation->caller, NULL,
                       "a window's memory was freed, or went out of scope, before the window");
    complete(record, ALL_TARGETS);
}

void check_window_freed(uint64_t context)
{
    struct window_record *record = map_remove(&records, context);
    if (!record)
        return;
    for (int i = 0; i < ACCESSES_KEPT; i++)
        free(record->incoming[i]);
    free(record->copy);
    free(record->stores.before);
    free(record->stores.after);
    free(record);
}
