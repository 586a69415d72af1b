#include "base/object.h"

#include "base/memory.h"
#include "base/status.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

enum { FIRST_OBJECTS = 16, GENERATIONS = OBJECT_ID_LIMIT / FIRST_OBJECT_ID - 1 };

struct slab slabs[OBJECT_KINDS];
bool objects_are_shared;

// Guards the growth of any pool, and all use of the slabs' own pools.
static pthread_mutex_t slab_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void lock_slabs(void)
{
    if (objects_are_shared)
        pthread_mutex_lock(&slab_lock);
}

static void unlock_slabs(void)
{
    if (objects_are_shared)
        pthread_mutex_unlock(&slab_lock);
}

// Kinds start at different generations, so that an integer handle of the wrong kind seldom finds an object.
static uint32_t first_generation(enum object_kind kind)
{
    return 1 + kind * (GENERATIONS / OBJECT_KINDS);
}

// Large batches ask for huge pages, or TLB misses would cost more than the objects' own work.
static char *allocate_objects(size_t count, size_t bytes_each)
{
    enum { HUGE_PAGE = 2 << 20 };
    char *memory = allocate_zeroed(count, bytes_each);
    size_t skipped = -(uintptr_t)memory % HUGE_PAGE;
    if (count * bytes_each >= skipped + HUGE_PAGE)
        madvise(memory + skipped, (count * bytes_each - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

// Another thread may still be reading the old table, so it is never freed. The new one points to it, which
// keeps it reachable for leak checkers.
static void make_room_in_table(struct slab *slab, uint32_t count)
{
    if (count <= slab->capacity)
        return;
    slab->capacity = 2 * count;
    struct object **old = slab->objects, **table = allocate((slab->capacity + 1) * sizeof(struct object *));
    for (uint32_t i = 0, used = slab->count; i < used; i++)
        table[i] = old[i];
    table[slab->capacity] = (void *)old;
    slab->objects = table;
}

void pool_grow(struct pool *pool, enum object_kind kind, size_t bytes)
{
    lock_slabs();
    struct slab *slab = &slabs[kind];
    uint32_t count = slab->count, added = (uint32_t)larger(pool->size, FIRST_OBJECTS);
    if (count + added > FIRST_OBJECT_ID)
        die("the program holds %u handles of one kind, which is the limit; does it free them?", count);
    bytes = (size_t)larger((int64_t)bytes, sizeof(struct spare_object));
    char *memory = allocate_objects(added, bytes);
    make_room_in_table(slab, count + added);
    for (uint32_t i = added; i-- > 0;) {
        struct spare_object *spare = (void *)(memory + i * bytes);
        spare->object.id = first_generation(kind) * FIRST_OBJECT_ID + count + i;
        spare->object.kind = kind;
        spare->next = pool->spare;
        pool->spare = spare;
        slab->objects[count + i] = &spare->object;
    }
    pool->size += added;
    slab->count = count + added;
    unlock_slabs();
}

void *object_new_unset(enum object_kind kind, size_t bytes, void (*destroy)(struct object *object))
{
    struct slab *slab = &slabs[kind];
    lock_slabs();
    if (!slab->pool.size)
        slab->destroy = destroy;
    struct object *object = pool_take(&slab->pool, kind, bytes);
    unlock_slabs();
    object->workers = MAIN_WORKER;
    return object;
}

void object_destroy(struct object *object)
{
    struct slab *slab = &slabs[object->kind];
    if (slab->destroy)
        slab->destroy(object);
    lock_slabs();
    pool_give(&slab->pool, object);
    unlock_slabs();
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
