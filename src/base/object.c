#include "base/object.h"

#include "base/memory.h"
#include "base/status.h"

#include <string.h>

enum { FIRST_OBJECTS = 16, GENERATIONS = OBJECT_ID_LIMIT / FIRST_OBJECT_ID - 1 };

struct slab slabs[OBJECT_KINDS];

// Kinds start at different generations, so that an integer handle of the wrong kind seldom finds an object.
static uint32_t first_generation(enum object_kind kind)
{
    return 1 + kind * (GENERATIONS / OBJECT_KINDS);
}

void slab_grow(enum object_kind kind, size_t bytes, void (*destroy)(struct object *object))
{
    struct slab *slab = &slabs[kind];
    uint32_t added = slab->count ? slab->count : FIRST_OBJECTS;
    if (slab->count + added > FIRST_OBJECT_ID)
        die("the program holds %u handles of one kind, which is the limit; does it free them?", slab->count);
    bytes = (size_t)larger((int64_t)bytes, sizeof(struct spare_object));
    char *memory = allocate_zeroed(added, bytes);
    slab->objects = reallocate(slab->objects, slab->count + added, sizeof(struct object *));
    slab->destroy = destroy;
    for (uint32_t i = added; i-- > 0;) {
        struct spare_object *spare = (void *)(memory + i * bytes);
        spare->object.id = first_generation(kind) * FIRST_OBJECT_ID + slab->count + i;
        spare->object.kind = kind;
        spare->next = slab->spare;
        slab->spare = spare;
        slab->objects[slab->count + i] = &spare->object;
    }
    slab->count += added;
}

void *object_new(enum object_kind kind, size_t bytes, void (*destroy)(struct object *object))
{
    struct object *object = object_new_unset(kind, bytes, destroy);
    memset(object + 1, 0, bytes - sizeof *object);
    return object;
}

bool object_was_freed(enum object_kind kind, uint32_t id)
{
    return id >= FIRST_OBJECT_ID && id < OBJECT_ID_LIMIT && id % FIRST_OBJECT_ID < slabs[kind].count;
}
