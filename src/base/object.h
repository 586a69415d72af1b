// What a handle names. Objects of one kind live in a slab, never move, and have an id that fits the integer
// handles of MPICH and Fortran. A slot's generation grows each time it is reused, so a stale handle is
// recognised as freed.
//
//   id   | generation, 1 to 63 | index in the kind's slab |
//          bits 29-24            bits 23-0
#pragma once

#include "base/compiler.h"

#include <stdatomic.h>

// Predefined objects are static, outside the slabs, and never destroyed. Their generation is 0, and their
// index is their number in the kind's own list.
enum { OBJECT_INDEX_BITS = 24, OBJECT_ID_LIMIT = 1 << 30, FIRST_OBJECT_ID = 1 << OBJECT_INDEX_BITS };

enum object_kind {
    OBJECT_COMM,
    OBJECT_GROUP,
    OBJECT_DATATYPE,
    OBJECT_OP,
    OBJECT_INFO,
    OBJECT_ERRHANDLER,
    OBJECT_KEYVAL,
    OBJECT_REQUEST,
    OBJECT_MESSAGE,
    OBJECT_SESSION,
    OBJECT_WINDOW,
    OBJECT_FILE,
    OBJECT_KINDS
};

// A set of the engine's workers, one bit for each: see engine/worker.h.
typedef uint16_t worker_set;
enum { WORKERS_MAX = 16, MAIN_WORKER = 1, EVERY_WORKER = UINT16_MAX };

// The first member of every object.
struct object {
    uint32_t id;
    int32_t handles;    // that the program holds; each is also a reference
    int32_t references; // the object is destroyed with the last
    uint16_t kind;
    worker_set workers; // that a call on it must hold
};

#define PREDEFINED_OBJECT(object_kind, number)                                                               \
    {                                                                                                        \
        .id = (number), .handles = 1 << 30, .references = 1 << 30, .kind = (object_kind),                    \
        .workers = MAIN_WORKER                                                                               \
    }

// Set for good if the process may have several workers. Any of them may then look up, make, hold and release
// any object, so references are atomic and the slabs take a lock.
INTERNAL bool objects_are_shared;

// A free list of objects. Each slab has a pool, and each worker has one for its requests.
struct pool {
    struct spare_object *spare;
    uint32_t size; // objects ever added, whether free or in use
};

struct spare_object {
    struct object object;
    struct spare_object *next;
};

struct slab {
    _Alignas(CACHE_LINE) struct object **_Atomic objects; // by index
    _Atomic uint32_t count;
    uint32_t capacity;
    void (*destroy)(struct object *object);
    struct pool pool;
};
INTERNAL struct slab slabs[OBJECT_KINDS];

// Gives a zeroed object with one handle. `bytes` and `destroy` are the same for all objects of a kind;
// `destroy`, unless NULL, releases what the object holds, and the slab then takes its memory back.
void *object_new(enum object_kind kind, size_t bytes, void (*destroy)(struct object *object));

// As object_new, but only `struct object` is set.
void *object_new_unset(enum object_kind kind, size_t bytes, void (*destroy)(struct object *object));

void pool_grow(struct pool *pool, enum object_kind kind, size_t bytes);

// As object_new_unset, for an owner that destroys the object itself and then calls pool_give.
static inline void *pool_take(struct pool *pool, enum object_kind kind, size_t bytes)
{
    if (unlikely(!pool->spare))
        pool_grow(pool, kind, bytes);
    struct object *object = &pool->spare->object;
    pool->spare = pool->spare->next;
    object->handles = object->references = 1;
    return object;
}

static inline void pool_give(struct pool *pool, struct object *object)
{
    struct spare_object *spare = (struct spare_object *)object;
    object->handles = 0;
    object->id += FIRST_OBJECT_ID;
    if (unlikely(object->id >= OBJECT_ID_LIMIT))
        object->id -= OBJECT_ID_LIMIT - FIRST_OBJECT_ID;
    spare->next = pool->spare;
    pool->spare = spare;
}

// A snapshot of a slab's table of objects. It needs no lock.
struct slab_view {
    struct object *const *objects;
    uint32_t count;
};

static inline struct slab_view slab_view_of(enum object_kind kind)
{
    uint32_t count = atomic_load_explicit(&slabs[kind].count, memory_order_acquire);
    return (struct slab_view){atomic_load_explicit(&slabs[kind].objects, memory_order_acquire), count};
}

// These two give NULL unless the program holds a handle with this id.
static inline void *object_find_in(struct slab_view view, uint32_t id)
{
    uint32_t index = id % FIRST_OBJECT_ID;
    if (unlikely(index >= view.count))
        return NULL;
    struct object *object = view.objects[index];
    return likely(object->id == id && object->handles) ? object : NULL;
}

static inline void *object_find(enum object_kind kind, uint32_t id)
{
    return object_find_in(slab_view_of(kind), id);
}

// For an id that object_find refused: tells a freed handle from rubbish.
bool object_was_freed(enum object_kind kind, uint32_t id);

static inline bool object_is_predefined(const struct object *object)
{
    return object->id < FIRST_OBJECT_ID;
}

// References to predefined objects are not counted, or all workers would write MPI_SUM's cache line.
static ALWAYS_INLINE int32_t object_count_shared(struct object *object, int32_t more)
{
    return object_is_predefined(object) ? 1 : __atomic_add_fetch(&object->references, more, __ATOMIC_ACQ_REL);
}

static ALWAYS_INLINE void object_retain(struct object *object)
{
    if (unlikely(objects_are_shared))
        object_count_shared(object, 1);
    else
        object->references++;
}

void object_destroy(struct object *object);

static ALWAYS_INLINE void object_release(struct object *object)
{
    if (unlikely((unlikely(objects_are_shared) ? object_count_shared(object, -1) : --object->references) ==
                 0))
        object_destroy(object);
}

// For giving the program one more handle to an existing object. Returns the object.
static inline void *object_add_handle(struct object *object)
{
    if (!object_is_predefined(object)) {
        object->handles++;
        object_retain(object);
    }
    return object;
}

static inline void object_drop_handle(struct object *object)
{
    if (!object_is_predefined(object)) {
        object->handles--;
        object_release(object);
    }
}
