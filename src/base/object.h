// What a handle names. Objects of one kind live in a slab, never move, and have an id that fits the
// integer handles of MPICH and Fortran. A slot's id changes each time it is reused, so a stale handle is
// recognised as freed.
#pragma once

#include "base/compiler.h"

// An id is a generation (1 to 63) above a 24-bit index. Predefined objects are static and outside the
// slabs: their id is their small number in the kind's own list, and they are never destroyed.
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

// The first member of every object.
struct object {
    uint32_t id;
    int32_t handles;    // that the program holds; each is also a reference
    int32_t references; // the object is destroyed with the last
    enum object_kind kind;
};

#define PREDEFINED_OBJECT(object_kind, number)                                                               \
    {                                                                                                        \
        .id = (number), .handles = 1 << 30, .references = 1 << 30, .kind = (object_kind)                     \
    }

struct slab {
    struct object **objects; // by index
    uint32_t count;
    struct spare_object *spare;
    void (*destroy)(struct object *object);
};
INTERNAL struct slab slabs[OBJECT_KINDS];

struct spare_object {
    struct object object;
    struct spare_object *next;
};

// Gives a zeroed object with one handle. `bytes` and `destroy` are the same for all objects of a kind;
// `destroy`, unless NULL, releases what the object holds, and the slab then takes its memory back.
void *object_new(enum object_kind kind, size_t bytes, void (*destroy)(struct object *object));

void slab_grow(enum object_kind kind, size_t bytes, void (*destroy)(struct object *object));

// As object_new, but only `struct object` is set.
static inline void *object_new_unset(enum object_kind kind, size_t bytes, void (*destroy)(struct object *))
{
    struct slab *slab = &slabs[kind];
    if (unlikely(!slab->spare))
        slab_grow(kind, bytes, destroy);
    struct object *object = &slab->spare->object;
    slab->spare = slab->spare->next;
    object->handles = object->references = 1;
    return object;
}

// Returns an object's memory to its slab, without calling `destroy`.
static inline void object_recycle(struct object *object)
{
    struct spare_object *spare = (struct spare_object *)object;
    object->handles = 0;
    object->id += FIRST_OBJECT_ID;
    if (unlikely(object->id >= OBJECT_ID_LIMIT))
        object->id -= OBJECT_ID_LIMIT - FIRST_OBJECT_ID;
    spare->next = slabs[object->kind].spare;
    slabs[object->kind].spare = spare;
}

// NULL unless the program holds a handle with this id.
static inline void *object_find(enum object_kind kind, uint32_t id)
{
    uint32_t index = id % FIRST_OBJECT_ID;
    if (unlikely(index >= slabs[kind].count))
        return NULL;
    struct object *object = slabs[kind].objects[index];
    return likely(object->id == id && object->handles) ? object : NULL;
}

// For an id that object_find refused: tells a freed handle from rubbish.
bool object_was_freed(enum object_kind kind, uint32_t id);

static inline bool object_is_predefined(const struct object *object)
{
    return object->id < FIRST_OBJECT_ID;
}

static inline void object_retain(struct object *object)
{
    object->references++;
}

static inline void object_release(struct object *object)
{
    if (unlikely(--object->references == 0)) {
        slabs[object->kind].destroy(object);
        object_recycle(object);
    }
}

// For giving the program one more handle to an existing object. Returns the object.
static inline void *object_add_handle(struct object *object)
{
    if (!object_is_predefined(object)) {
        object->handles++;
        object->references++;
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
