// The hash map against a plain array, the slabs' handles, and a ring whose counters pass 2^32.
#include "base/map.h"
#include "base/memory.h"
#include "base/object.h"
#include "transport/shm/ring.h"

#include <assert.h>
#include <string.h>

static void map_agrees_with_an_array(void)
{
    enum { KEYS = 500 };
    static char values[2];
    static void *model[KEYS];
    struct map map = {0};
    for (uint64_t step = 0; step < 200000; step++) {
        uint64_t random = hash_mix(1, step), index = random % KEYS, key = index << (index % 3 * 20);
        void *value = random >> 40 & 1 ? &values[random >> 41 & 1] : NULL;
        assert(map_get(&map, key) == model[index]);
        assert((value ? map_put(&map, key, value) : map_remove(&map, key)) == model[index]);
        model[index] = value;
    }
    map_clear(&map);
}

static int destroyed;

static void count_destroyed(UNUSED struct object *object)
{
    destroyed++;
}

static void a_freed_handle_stays_freed_when_its_slot_is_reused(void)
{
    struct object *object = object_new(OBJECT_INFO, 64, count_destroyed);
    uint32_t id = object->id;
    assert(object_find(OBJECT_INFO, id) == object);
    object_retain(object);
    object_drop_handle(object);
    assert(!object_find(OBJECT_INFO, id) && destroyed == 0);
    object_release(object);
    assert(destroyed == 1);
    for (int reuse = 1; reuse < 200; reuse++) {
        assert(object_new(OBJECT_INFO, 64, count_destroyed) == object);
        assert(object->id >= FIRST_OBJECT_ID && object->id < OBJECT_ID_LIMIT);
        assert(reuse > 62 || (!object_find(OBJECT_INFO, id) && object_was_freed(OBJECT_INFO, id)));
        object_drop_handle(object);
    }
    assert(!object_was_freed(OBJECT_INFO, 12345) && !object_was_freed(OBJECT_INFO, id + 5000));
}

static uint32_t length_of(uint32_t number)
{
    return number % 4 ? 0 : 1 + (uint32_t)(hash_mix(2, number) % RECORD_BYTES_MAX);
}

static void ring_keeps_records_apart_as_its_counters_wrap(bool shared)
{
    static struct ring ring;
    struct position start = {UINT32_MAX - 2 * RING_SLOTS + 1, UINT32_MAX - 3 * RING_DATA_BYTES + 1};
    memset(&ring, 0, sizeof ring);
    atomic_store(&ring.reserved, start);
    atomic_store(&ring.released, start);
    struct ring_writer writer = {&ring, shared, start, start};
    struct ring_reader reader = {&ring, start};
    struct record record;
    for (uint32_t written = 0, read = 0; read < 5000;) {
        for (; ring_reserve(&writer, length_of(written), &record); written++) {
            memset(record.data, (char)written, length_of(written));
            record_publish(&record);
        }
        assert(written > read);
        for (uint64_t batch = 1 + hash_mix(3, read) % (written - read); batch > 0; batch--, read++) {
            assert(ring_peek(&reader));
            record = record_at(&ring, reader.position, length_of(read));
            for (uint32_t i = 0; i < length_of(read); i++)
                assert(record.data[i] == (char)read);
            ring_release(&reader, record.next);
        }
        assert((ring_peek(&reader) != NULL) == (read < written));
    }
}

int main(void)
{
    map_agrees_with_an_array();
    a_freed_handle_stays_freed_when_its_slot_is_reused();
    ring_keeps_records_apart_as_its_counters_wrap(false);
    ring_keeps_records_apart_as_its_counters_wrap(true);
    return 0;
}
