// One-sided calls that conflict. An origin compares its own until it completes them. Between two fences, the
// target also compares those of different origins. Under locks, only happens-before could order those.
#include "base/memory.h"
#include "check/check.h"
#include "rma/window.h"

#include <inttypes.h>

enum { ACCESSES_KEPT = 256 };

// An epoch of very many calls is sampled, so that each does not cost hundreds of comparisons.
enum { CALLS_COMPARED_AT_A_SITE = 4096 };

struct window_record {
    uint64_t fences;
    int other_epochs;    // that are open
    struct list pending; // this rank's operations, oldest first
    int pending_count;
    struct announcement *incoming[ACCESSES_KEPT]; // the latest
    unsigned incoming_count;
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

static void compare(const struct window_access *a, const struct caller *first, const struct window_access *b,
                    const struct caller *second)
{
    if (a->target != b->target || a->fence != b->fence || (!a->writes && !b->writes) ||
        (a->is_atomic && b->is_atomic))
        return;
    // Puts of the same data to the same place give the same result in any order.
    if (a->checksum && a->checksum == b->checksum && memcmp(a->runs, b->runs, sizeof a->runs) == 0)
        return;
    for (int i = 0; i < smaller(a->run_count, ACCESS_RUNS_MAX); i++)
        for (int j = 0; j < smaller(b->run_count, ACCESS_RUNS_MAX); j++) {
            int64_t low = larger(a->runs[i].low, b->runs[j].low);
            if (low < smaller(a->runs[i].high, b->runs[j].high))
                report_mistake(ERROR, first, second,
                               "one-sided calls conflict at byte %" PRId64
                               " of the window of rank %d, with no synchronisation between them",
                               low, a->target);
        }
}

void on_access_announced(struct announcement *new)
{
    struct window_record *record = record_for(new->context);
    for (int i = 0; i < ACCESSES_KEPT && record->incoming[i]; i++)
        if (record->incoming[i]->source != new->source)
            compare(&record->incoming[i]->access, &record->incoming[i]->caller, &new->access, &new->caller);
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
    *access = (struct window_access){.fence = record->fences,
                                     .checksum = op ? 0 : buffers_checksum(operation),
                                     .target = rank,
                                     .writes = use == WRITES && op != &builtin_ops[OP_NO_OP],
                                     .is_atomic = op != NULL};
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
    if (member->control)
        buffers_watch_results(operation);
    list_remove(&operation->link);
    list_append(&record->pending, &operation->link);
    if (record->pending_count < ACCESSES_KEPT)
        record->pending_count++;
    else
        operation_close(pending_at(record->pending.next));
}

void check_window_types(struct operation *operation, struct side from, struct side to)
{
    struct type_signature sent = type_signature_of(from.count, from.type),
                          received = type_signature_of(to.count, to.type);
    type_signatures_compare(&sent, operation->caller, &received, operation->caller);
}

void check_window_sync(struct window *window, int rank, int opened)
{
    struct window_record *record = record_for(window->comm->context);
    record->other_epochs += opened;
    if (opened <= 0)
        complete(record, rank);
}

void check_fence(struct operation *operation, struct window *window, int assertion)
{
    struct window_record *record = record_for(window->comm->context);
    if (assertion & MPI_MODE_NOPRECEDE && record->pending_count)
        report_mistake(ERROR, pending_at(record->pending.next)->caller, operation->caller,
                       "a fence asserts MPI_MODE_NOPRECEDE, but completes a one-sided call");
    complete(record, ALL_TARGETS);
    record->fences++;
}

void check_window_free(struct operation *operation, struct window *window)
{
    struct window_record *record = record_for(window->comm->context);
    if (record->pending_count)
        report_mistake(ERROR, pending_at(record->pending.next)->caller, operation->caller,
                       "a window is freed before a one-sided call is complete; close the epoch first");
    complete(record, ALL_TARGETS);
}

void check_window_freed(uint64_t context)
{
    struct window_record *record = map_remove(&records, context);
    for (int i = 0; record && i < ACCESSES_KEPT; i++)
        free(record->incoming[i]);
    free(record);
}
