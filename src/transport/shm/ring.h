// A queue of records in shared memory, with one reader.
//
// A record is one slot of a cache line, and its payload is in the same line if it fits, so a short message
// costs the reader a single cache miss. Longer payloads go to the data area, at a place that writer and
// reader work out alike. A slot is full when its lap equals the reader's.
//
//   a slot, 64 bytes:  | lap | sender | kind | sizes | header | payload, if it fits |
//
//   slots:  | read | read | full | full | reserved | empty |      data:  | free | payload | payload | free |
//                         ^ the reader             ^ the writers
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

enum {
    RING_SLOTS = 512,
    RING_DATA_BYTES = 256 << 10,
    RECORD_BYTES_MAX = 32 << 10,
    SLOT_BODY_BYTES = CACHE_LINE - 8,
};

struct ring_slot {
    _Alignas(CACHE_LINE) _Atomic uint16_t lap;
    union {
        uint16_t sender;   // in an inbox: the local rank
        uint16_t position; // in a reply slot: how many of its sender's records go before it
    };
    uint8_t kind, header_bytes;
    uint16_t bytes;
    char body[SLOT_BODY_BYTES]; // the header, and then the payload if it fits
};

// How many slots and data bytes have been used so far, modulo 2^32.
struct position {
    _Alignas(8) uint32_t slot;
    uint32_t data;
};

// Each group of members is two lines from the next, because processors fetch lines in pairs.
struct ring {
    _Alignas(2 * CACHE_LINE) _Atomic struct position reserved; // only where there are several writers
    _Alignas(2 * CACHE_LINE) _Atomic struct position released;
    atomic_uint_fast64_t sleeping_writers;                // a bit for each local rank modulo 64
    _Alignas(2 * CACHE_LINE) struct ring_slot reply_slot; // see link.h
    _Alignas(2 * CACHE_LINE) struct ring_slot slots[RING_SLOTS];
    char data[RING_DATA_BYTES];
};

// Where one record lies.
struct record {
    struct ring_slot *slot;
    char *data;
    uint16_t lap;
    struct position next;
};

// Laps count from 1, so that zeroed slots are empty.
static inline uint16_t lap_at(struct position position)
{
    return (uint16_t)(position.slot / RING_SLOTS + 1);
}

// Successive slots lie far apart. Otherwise the reader's processor would fetch ahead by itself, and take
// lines away from the writer just before it fills them.
static inline struct ring_slot *slot_at(struct ring *ring, struct position position)
{
    enum { SLOT_STRIDE = 193 };
    return &ring->slots[position.slot * SLOT_STRIDE % RING_SLOTS];
}

// `data_bytes` is 0 for a payload inside the slot. Data never wraps round the end of the area.
static inline struct record record_at(struct ring *ring, struct position position, uint32_t data_bytes)
{
    uint32_t start = position.data, room = RING_DATA_BYTES - start % RING_DATA_BYTES;
    uint32_t used = (data_bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    if (used > room)
        start += room;
    return (struct record){slot_at(ring, position), ring->data + start % RING_DATA_BYTES, lap_at(position),
                           (struct position){position.slot + 1, start + used}};
}

struct ring_writer {
    struct ring *ring;
    bool shared;              // with other writers
    struct position reserved; // if not shared
    struct position released; // as last seen: the reader's line is read only when the ring looks full
};

static inline bool position_fits(struct position end, struct position released)
{
    return end.slot - released.slot <= RING_SLOTS && end.data - released.data <= RING_DATA_BYTES;
}

static inline bool ring_has_room(struct ring_writer *writer, struct position end)
{
    if (likely(position_fits(end, writer->released)))
        return true;
    writer->released = atomic_load_explicit(&writer->ring->released, memory_order_acquire);
    return position_fits(end, writer->released);
}

// A writer's `intent` to reserve this slot in the inbox of `reader`: see deaths.c. Never 0.
static inline uint64_t intent_of(int reader, struct position position)
{
    return (uint64_t)(reader + 1) << 32 | position.slot;
}

// For an inbox. `released` is read every time, since other writers may have advanced the ring by 2^32 since
// this one last looked.
static inline bool ring_reserve_shared(struct ring *ring, uint32_t data_bytes, struct record *record,
                                       int reader, _Atomic uint64_t *intent)
{
    for (;;) {
        struct position released = atomic_load_explicit(&ring->released, memory_order_acquire);
        struct position start = atomic_load_explicit(&ring->reserved, memory_order_relaxed);
        *record = record_at(ring, start, data_bytes);
        bool fits = position_fits(record->next, released);
        atomic_store_explicit(intent, fits ? intent_of(reader, start) : 0, memory_order_release);
        if (!fits)
            return false;
        if (atomic_compare_exchange_weak_explicit(&ring->reserved, &start, record->next, memory_order_release,
                                                  memory_order_relaxed))
            return true;
    }
}

// For the only writer. Returns false, having taken nothing, when the ring is full.
static ALWAYS_INLINE bool ring_reserve(struct ring_writer *writer, uint32_t data_bytes, struct record *record)
{
    *record = record_at(writer->ring, writer->reserved, data_bytes);
    if (!ring_has_room(writer, record->next))
        return false;
    writer->reserved = record->next;
    return true;
}

static inline void record_publish(const struct record *record)
{
    atomic_store_explicit(&record->slot->lap, record->lap, memory_order_release);
}

struct ring_reader {
    struct ring *ring;
    struct position position;
};

// NULL if the ring is empty.
static inline const struct ring_slot *ring_peek(const struct ring_reader *reader)
{
    const struct ring_slot *slot = slot_at(reader->ring, reader->position);
    return atomic_load_explicit(&slot->lap, memory_order_acquire) == lap_at(reader->position) ? slot : NULL;
}

// Frees the records before `next`, and returns true if the writers have been told. They are told in steps, or
// a writer that waits for room would take the reader's line away after every record. An empty ring still
// looks roomy enough for any record.
static inline bool ring_release(struct ring_reader *reader, struct position next)
{
    enum { SLOTS_PER_STEP = 64, BYTES_PER_STEP = 32 << 10 };
    struct position before = reader->position;
    reader->position = next;
    if (likely(next.slot % SLOTS_PER_STEP && next.data / BYTES_PER_STEP == before.data / BYTES_PER_STEP))
        return false;
    atomic_store_explicit(&reader->ring->released, next, memory_order_release);
    return true;
}
