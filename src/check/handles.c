// Handles that the program never frees, and the other checks at the end.
#include "base/memory.h"
#include "check/check.h"

struct handle_origin {
    uint32_t id; // an object's memory is reused, with a new id
    const struct object *object;
    const struct caller *caller;
};

static struct map origins; // by object

void check_new_handle(struct operation *operation, struct object *object)
{
    // An object with several handles is not new, and the other handles may be the library's.
    if (!object || object_is_predefined(object) || object->handles != 1)
        return;
    if (object->kind == OBJECT_DATATYPE && datatype_is_predefined((struct datatype *)object))
        return;
    struct handle_origin origin = {object->id, object, operation->caller};
    free(map_put(&origins, (uintptr_t)object, duplicate(&origin, sizeof origin)));
}

static void report_leaks(void)
{
    static const char *const nouns[OBJECT_KINDS] = {
        [OBJECT_COMM] = "a communicator", [OBJECT_GROUP] = "a group",   [OBJECT_DATATYPE] = "a datatype",
        [OBJECT_OP] = "an operation",     [OBJECT_WINDOW] = "a window", [OBJECT_FILE] = "a file"};
    for (size_t i = 0; i < origins.capacity; i++) {
        const struct handle_origin *origin = origins.slots[i].value;
        if (origin && origin->object->id == origin->id && origin->object->handles)
            report_mistake(NOTE, origin->caller, NULL, "%s is never %s", nouns[origin->object->kind],
                           origin->object->kind == OBJECT_FILE ? "closed" : "freed");
    }
}

// While a session is still open nothing is reported, since what is left may be that session's.
void check_at_finalize(void)
{
    if (boot_is_in_use())
        return;
    requests_check_at_finalize();
    messages_check_at_finalize();
    report_leaks();
}
