// Puts, gets and updates (accumulates, fetches and compare-and-swaps), each by the best path to its target.
#pragma once

#include "engine/request.h"
#include "rma/epochs.h"
#include "rma/update.h"

// The target's side of a call, with its arguments checked.
struct rma_access {
    struct window *window;
    int rank;
    int64_t displacement, count;
    struct datatype *type;
    struct request **request; // NULL unless the call returns a request; starts as `finished_request`
};

status rma_put_slowly(const struct rma_access *access, const struct buffer *data);
status rma_get_slowly(const struct rma_access *access, const struct buffer *room);
status rma_update_slowly(const struct rma_access *access, const struct update *update);

// Whether these bytes are mapped here, inside the window, and covered by an open epoch.
static ALWAYS_INLINE bool find_mapped_bytes(const struct window_member *target, int64_t displacement,
                                            int64_t bytes, char **address)
{
    int64_t offset;
    if (unlikely(!target || !target->direct) ||
        unlikely(target->epoch == EPOCH_NONE && !target->window->used_fence))
        return false;
    if (unlikely(__builtin_mul_overflow(displacement, target->unit, &offset)) || unlikely(offset < 0) ||
        unlikely(bytes > target->size - offset))
        return false;
    *address = target->memory + offset;
    return true;
}

// The target's data, if it is contiguous and mapped; else NULL.
static ALWAYS_INLINE char *mapped_target_data(const struct rma_access *access)
{
    const struct datatype *type = access->type;
    int64_t bytes = access->count * type->size;
    char *address = NULL;
    if (likely(type->contiguous && type->true_lower_bound == 0))
        find_mapped_bytes(access->window->members[access->rank], access->displacement, bytes, &address);
    return address;
}

// `data` must be no longer than the target's data.
static ALWAYS_INLINE status rma_put(const struct rma_access *access, const struct buffer *data)
{
    char *memory = mapped_target_data(access);
    polling_note_write();
    if (!memory)
        return rma_put_slowly(access, data);
    access->window->members[access->rank]->settled = false;
    buffer_read(data, 0, memory, data->bytes);
    return OK;
}

// `room` is no shorter than the target's data.
static ALWAYS_INLINE status rma_get(const struct rma_access *access, const struct buffer *room)
{
    const char *memory = mapped_target_data(access);
    if (!memory)
        return rma_get_slowly(access, room);
    buffer_write(room, 0, memory, access->count * access->type->size);
    polling_note_access((uintptr_t)memory, *room);
    return OK;
}

static ALWAYS_INLINE status rma_update(const struct rma_access *access, const struct update *update)
{
    struct buffer memory = buffer_of_bytes(mapped_target_data(access), access->count * access->type->size);
    if (!memory.base)
        return rma_update_slowly(access, update);
    update_apply(update, access->window->members[access->rank], &memory);
    polling_note_access((uintptr_t)memory.base, update->result);
    return OK;
}
