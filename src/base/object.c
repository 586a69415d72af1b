#include "base/object.h"

#include "base/memory.h"
#include "base/status.h"

#include <string.h>
#include <sys/mman.h>

enum { FIRST_OBJECTS = 16, GENERATIONS = OBJECT_ID_LIMIT / FIRST_OBJECT_ID - 1 };

struct slab slabs[OBJECT_KINDS];

// Kinds start at different generations, so that an integer handle of the wrong kind seldom finds an object.
static uint32_t first_generation(enum object_kind kind)
{
    return 1 + kind * (GENERATIONS / OBJECT_KINDS);
}

// Objects by the ten thousand would spend more time on finding their pages than on their work.
static char *allocate_objects(size_t count, size_t bytes_each)
{
    enum { HUGE_PAGE = 2 << 20 };
    char *memory = allocate_zeroed(count, bytes_each);
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (count * bytes_each >= skipped + HUGE_PAGE)
        madvise(memory + skipped, (count * bytes_each - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

static void release_nothing(UNUSED struct object *object)
{
}

void slab_grow(enum object_kind kind, size_t bytes, void (*destroy)(struct object *object))
{
    struct slab *slab = &slabs[kind];
    uint32_t added = slab->count ? slab->count : FIRST_OBJECTS;
    if (slab->count + added > FIRST_OBJECT_ID)
        die("the program holds %u handles of one kind, which is the limit; does it free them?", slab->count);
    bytes = (size_t)larger((int64_t)bytes, sizeof(struct spare_object));
    char *memory = allocate_objects(added, bytes);
    slab->objects = reallocate(slab->objects, slab->count + added, sizeof(struct object *));
    slab->destroy = destroy ? destroy : release_nothing;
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
