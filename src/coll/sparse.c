#include "coll/sparse.h"

#include "base/memory.h"

#include <string.h>

static struct route *record_at(const struct records *records, int64_t index)
{
    return (void *)((char *)records->items + (size_t)index * records->bytes_each);
}

static struct buffer buffer_from(const struct records *records, int64_t first)
{
    return buffer_of_bytes(record_at(records, first),
                           (records->count - first) * (int64_t)records->bytes_each);
}

static status pass_on(struct oob_comm oob, int64_t distance, struct records *records)
{
    const struct comm *comm = oob.comm;
    size_t each = records->bytes_each;
    SCOPED void *room = allocate((size_t)records->count * each);
    struct records leaving = {room, 0, each};
    int64_t kept = 0, arriving = 0;
    for (int64_t i = 0; i < records->count; i++) {
        const struct route *record = record_at(records, i);
        bool leaves = ((int64_t)record->to - comm->rank + comm->size) % comm->size & distance;
        memmove(leaves ? record_at(&leaving, leaving.count++) : record_at(records, kept++), record, each);
    }
    TRY(oob_shift(oob, distance, buffer_of_bytes(&leaving.count, sizeof leaving.count),
                  buffer_of_bytes(&arriving, sizeof arriving)));
    records->count = kept + arriving;
    records->items = reallocate(records->items, (size_t)records->count, each);
    return oob_shift(oob, distance, buffer_from(&leaving, 0), buffer_from(records, kept));
}

static int compare_senders(const void *left, const void *right, void *records)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    int order = record_at(records, a)->from - record_at(records, b)->from;
    return order ? order : (a > b) - (a < b);
}

// Records with one sender and one destination have travelled together, and are still in order.
static void sort_by_sender(struct records *records)
{
    SCOPED int64_t *order = allocate((size_t)records->count * sizeof *order);
    for (int64_t i = 0; i < records->count; i++)
        order[i] = i;
    qsort_r(order, (size_t)records->count, sizeof *order, compare_senders, records);
    struct records sorted = *records;
    sorted.items = allocate((size_t)records->count * records->bytes_each);
    for (int64_t i = 0; i < records->count; i++)
        memcpy(record_at(&sorted, i), record_at(records, order[i]), records->bytes_each);
    free(records->items);
    *records = sorted;
}

status coll_exchange_sparse(struct oob_comm oob, struct records *records)
{
    for (int64_t i = 0; i < records->count; i++)
        record_at(records, i)->from = oob.comm->rank;
    for (int64_t distance = 1; distance < oob.comm->size; distance *= 2)
        TRY(pass_on(oob, distance, records));
    sort_by_sender(records);
    return OK;
}
