#include "comm/lookup.h"

static bool is_held(const struct object *object)
{
    return object->workers & held_workers() && __atomic_load_n(&object->references, __ATOMIC_RELAXED) > 0;
}

struct comm *comm_after(const struct comm *comm)
{
    const struct slab *slab = &slabs[OBJECT_COMM];
    if (!comm && is_held(&comm_world.object))
        return &comm_world;
    if ((!comm || comm == &comm_world) && is_held(&comm_self.object))
        return &comm_self;
    uint32_t first = !comm || object_is_predefined(&comm->object) ? 0 : comm->object.id % FIRST_OBJECT_ID + 1;
    for (uint32_t i = first; i < slab->count; i++)
        if (is_held(slab->objects[i]))
            return (struct comm *)slab->objects[i];
    return NULL;
}

struct comm *comm_with_context(uint64_t context)
{
    struct comm *comm = comm_after(NULL);
    while (comm && comm->context != context)
        comm = comm_after(comm);
    return comm;
}
