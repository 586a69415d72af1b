// Fast paths for the shortest collectives of two ranks.
//
//   shared line    | rank 0 | rank 1 | rank 0 | rank 1 |   each entry: a label and up to 8 bytes
//                    even calls        odd calls
//   traded lines   | up to 56 bytes            | label |   two of them, swapped after each use
//
// The shared line crosses between the cores once for both messages. A rank writes the traded line that it has
// last read, which crosses once where a fresh slot crosses twice. The usual slot is published as well, and a
// rank that does not soon find the label falls back on that. Only that path sleeps and finds mismatches.
#pragma once

#include "coll/shm/segment.h"
#include "engine/spin.h"

// Two entries for each rank, used in turn: a rank may begin its next call before the other has read this one.
struct pair_line {
    struct pair_entry {
        _Atomic uint64_t label; // a digest of the signature above the call's stamp
        _Atomic uint64_t data;
    } entries[2][2];
};

struct traded_line {
    _Alignas(2 * CACHE_LINE) char data[CACHE_LINE - sizeof(uint64_t)];
    _Atomic uint64_t label;
};

struct pair_lines {
    struct pair_line shared;
    struct traded_line traded[2];
};

static inline uint64_t pair_label(const struct coll_segment *segment, const struct collective *call)
{
    uint64_t digest = (call->signature.words[0] << 27 ^ call->signature.words[1]) * 0x9e3779b97f4a7c15U;
    return digest >> 32 << 32 | (segment->call + 1);
}

// The partner may be far ahead, and so may be rewriting the entry while it is read.
static inline void pair_write(struct pair_entry *entry, uint64_t label, uint64_t data)
{
    atomic_store_explicit(&entry->label, 0, memory_order_relaxed);
    atomic_store_explicit(&entry->data, data, memory_order_release);
    atomic_store_explicit(&entry->label, label, memory_order_release);
}

static inline bool pair_read(struct pair_entry *entry, uint64_t label, uint64_t *data)
{
    for (int looks = 0; looks < PAUSED_LOOKS; looks++) {
        uint64_t found = atomic_load_explicit(&entry->label, memory_order_acquire);
        if (found == label) {
            *data = atomic_load_explicit(&entry->data, memory_order_acquire);
            return atomic_load_explicit(&entry->label, memory_order_relaxed) == label;
        }
        if (found && (int32_t)((uint32_t)found - (uint32_t)label) >= 0)
            break;
        spin_pause_to_answer(entry);
    }
    return false;
}

// Publishes `bytes` from `out`. Unless `theirs` is NULL, it then polls for the partner's data, and returns
// false if that does not come soon.
static ALWAYS_INLINE bool pair_swap(struct coll_segment *segment, const struct collective *call,
                                    const char *out, int64_t bytes, uint64_t *theirs)
{
    uint64_t label = pair_label(segment, call), mine = 0;
    struct pair_entry *entries = segment->pair->shared.entries[segment->call % 2];
    copy_tiny((char *)&mine, out, (size_t)bytes);
    if (bytes > 0 || call->kind != COLL_BCAST)
        pair_write(&entries[segment->rank], label, mine);
    memcpy(slot_of(segment, segment->rank)->data, &mine, sizeof mine);
    segment_publish(segment, call->signature, 0);
    if (!theirs)
        return true;
    if (!pair_read(&entries[!segment->rank], label, theirs))
        return false;
    segment_note_agreement(segment);
    return true;
}

static ALWAYS_INLINE bool pair_allreduce(struct coll_segment *segment, const struct collective *call)
{
    const struct datatype *type = call->send.type;
    reduce_kernel *kernel = type == type->element ? op_kernel(call->op, type) : NULL;
    uint64_t theirs = 0;
    if (!kernel || !pair_swap(segment, call, call->send.base, call->bytes, &theirs))
        return false;
    const void *operands[2] = {&theirs, &theirs};
    operands[segment->rank] = call->send.base;
    kernel((void *)call->receive.base, operands[0], operands[1], call->send.count);
    return true;
}

static ALWAYS_INLINE bool pair_run(struct coll_segment *segment, const struct collective *call,
                                   enum collective_kind kind)
{
    uint64_t theirs = 0;
    int64_t bytes = call->bytes, own = segment->rank * bytes, other = bytes - own;
    if (kind != COLL_BARRIER && kind != COLL_BCAST && kind != COLL_ALLGATHER && kind != COLL_ALLTOALL &&
        kind != COLL_ALLREDUCE)
        return false;
    if (kind == COLL_BARRIER)
        return pair_swap(segment, call, NULL, 0, &theirs);
    if (bytes <= 0 || bytes > (int64_t)sizeof theirs || !call->send.type->contiguous)
        return false;
    if (kind == COLL_ALLREDUCE)
        return pair_allreduce(segment, call);
    struct buffer out = side_buffer(&call->send), in = side_buffer(&call->receive);
    if (in.layout || in.bytes != out.bytes)
        return false;
    if (kind == COLL_BCAST) {
        if (segment->rank == call->root)
            return pair_swap(segment, call, out.base, bytes, NULL);
        if (!pair_swap(segment, call, NULL, 0, &theirs))
            return false;
        copy_tiny(in.base, (char *)&theirs, (size_t)bytes);
        return true;
    }
    bool personal = kind == COLL_ALLTOALL;
    if (!pair_swap(segment, call, out.base + personal * other, bytes, &theirs))
        return false;
    if (!call->in_place)
        copy_tiny(in.base + own, out.base + personal * own, (size_t)bytes);
    copy_tiny(in.base + other, (char *)&theirs, (size_t)bytes);
    return true;
}

// For a call in which all ranks read all slots. Publishes this rank's slot, which already holds `mine`, and
// waits for everyone. If the other rank's data came in a traded line, points `*partners` at it.
static ALWAYS_INLINE status exchange_slots(struct coll_segment *segment, const struct collective *call,
                                           const char *mine, int64_t bytes, const char **partners)
{
    // Both ranks must trade or neither, and with up to 8 bytes one of them may have finished in pair_try.
    if (!segment->pair || bytes <= (int64_t)sizeof(uint64_t) ||
        bytes > (int64_t)sizeof segment->pair->traded->data) {
        segment_publish(segment, call->signature, 0);
        return segment_await_everyone(segment, call);
    }
    uint64_t label = pair_label(segment, call);
    struct traded_line *own = &segment->pair->traded[segment->held_line],
                       *other = &segment->pair->traded[!segment->held_line];
    copy_short(own->data, mine, (size_t)bytes);
    atomic_store_explicit(&own->label, label, memory_order_release);
    segment_publish(segment, call->signature, 0);
    for (int looks = PAUSED_LOOKS; looks > 0 && !*partners; looks--) {
        if (atomic_load_explicit(&other->label, memory_order_acquire) == label)
            *partners = other->data;
        else
            spin_pause_to_answer(other);
    }
    if (*partners)
        segment_note_agreement(segment);
    else
        TRY(segment_await_everyone(segment, call));
    segment->held_line ^= 1;
    return OK;
}

// Tries the fast path for a call that the selector has given to the segment. False if the call must still be
// run. `kind` is the call's, as a constant, so that each MPI call is compiled with its own case alone.
static ALWAYS_INLINE bool pair_try(struct coll_segment *segment, const struct collective *call,
                                   enum collective_kind kind)
{
    if (!segment->pair || segment_enter(segment, call) != OK || !pair_run(segment, call, kind))
        return false;
    segment_leave(segment);
    return true;
}
