#include "abi/handles.h"

#include <inttypes.h>
#include <string.h>

struct handle_index handle_indexes[LANGUAGES][OBJECT_KINDS];
struct type_shortcuts type_shortcuts[LANGUAGES];

static const struct {
    const char *noun, *null_name;
    int error_class;
} kinds[OBJECT_KINDS] = {
    [OBJECT_COMM] = {"communicator", "MPI_COMM_NULL", MPI_ERR_COMM},
    [OBJECT_GROUP] = {"group", "MPI_GROUP_NULL", MPI_ERR_GROUP},
    [OBJECT_DATATYPE] = {"datatype", "MPI_DATATYPE_NULL", MPI_ERR_TYPE},
    [OBJECT_OP] = {"operation", "MPI_OP_NULL", MPI_ERR_OP},
    [OBJECT_INFO] = {"info object", "MPI_INFO_NULL", MPI_ERR_INFO},
    [OBJECT_ERRHANDLER] = {"error handler", "MPI_ERRHANDLER_NULL", MPI_ERR_ERRHANDLER},
    [OBJECT_KEYVAL] = {"attribute key", "MPI_KEYVAL_INVALID", MPI_ERR_KEYVAL},
    [OBJECT_REQUEST] = {"request", "MPI_REQUEST_NULL", MPI_ERR_REQUEST},
    [OBJECT_MESSAGE] = {"message", "MPI_MESSAGE_NULL", MPI_ERR_REQUEST},
    [OBJECT_SESSION] = {"session", "MPI_SESSION_NULL", MPI_ERR_SESSION},
    [OBJECT_WINDOW] = {"window", "MPI_WIN_NULL", MPI_ERR_WIN},
    [OBJECT_FILE] = {"file", "MPI_FILE_NULL", MPI_ERR_FILE},
};

static bool fill_index(struct handle_index *index, enum language language, enum object_kind kind)
{
    memset(index->entries, 0, sizeof index->entries);
    for (uint8_t entry = first_predefined[kind] + 1; entry < first_predefined[kind + 1]; entry++) {
        intptr_t value = predefined[entry].values[language];
        if (value == null_handle(language, kind))
            continue;
        uint8_t *slot = &index->entries[index_slot(index, value)];
        if (*slot)
            return false;
        *slot = entry;
    }
    return true;
}

static void fill_shortcuts(struct type_shortcuts *shortcuts, enum language language)
{
    for (int entry = first_predefined[OBJECT_DATATYPE] + 1; entry < first_predefined[OBJECT_DATATYPE + 1];
         entry++) {
        intptr_t value = predefined[entry].values[language];
        uint8_t slot = shortcut_slot(language, value);
        if (value != null_handle(language, OBJECT_DATATYPE) && !shortcuts->objects[slot]) {
            shortcuts->values[slot] = value;
            shortcuts->objects[slot] = predefined[entry].object;
        }
    }
}

// For the datatypes, the largest kind, about one multiplier in twenty has no collision.
__attribute__((constructor)) static void make_indexes(void)
{
    for (enum language language = IN_C; language < LANGUAGES; language++) {
        fill_shortcuts(&type_shortcuts[language], language);
        for (enum object_kind kind = 0; kind < OBJECT_KINDS; kind++) {
            struct handle_index *index = &handle_indexes[language][kind];
            do
                index->multiplier = index->multiplier * 6364136223846793005U + 0x9e3779b97f4a7c15U;
            while (!fill_index(index, language, kind));
        }
    }
}

void *object_of(enum language language, enum object_kind kind, intptr_t value)
{
    return object_of_inline(language, kind, value);
}

intptr_t handle_of(enum language language, enum object_kind kind, const void *object)
{
    return handle_of_inline(language, kind, object);
}

intptr_t handle_translate(enum language from, enum object_kind kind, intptr_t value)
{
    enum language to = from == IN_C ? IN_FORTRAN : IN_C;
    if (value == null_handle(from, kind))
        return null_handle(to, kind);
    uint64_t id = handle_id(from, kind, value);
    if (id < OBJECT_ID_LIMIT)
        return handle_base(to, kind) + (intptr_t)id;
    const struct object *object = find_predefined(from, kind, value);
    return object ? handle_of(to, kind, object) : handle_base(to, kind) + FIRST_OBJECT_ID - 1;
}

// A static library or an object file names no MPI library, so its predefined handles are the first sign of
// its ABI. Open MPI's are symbols, which do not link. MPICH's tags are those of communicators, datatypes,
// error handlers, operations and MPI_INFO_NULL.
static const char *hint_at_abi(enum language language, enum object_kind kind, intptr_t value)
{
    if (language != IN_C)
        return "";
    uint32_t tag = (uint32_t)value >> 16;
    bool is_mpichs = tag == 0x4400 || tag == 0x4c00 || tag == 0x5400 || tag == 0x5800 || tag == 0x1c00;
    bool is_standards = kind == OBJECT_OP ? value > 0x20 && value < 0x40 : value >= 0x100 && value < 0x300;
    if (is_mpichs && strcmp(ABI_NAME, "mpich") != 0)
        return ". It looks like MPICH's: if the caller was built for that, build the whole program with "
               "mpicc --abi=mpich";
    if (is_standards && strcmp(ABI_NAME, "standard") != 0)
        return ". It looks like the standard ABI's: compile the caller with mpicc --abi=" ABI_NAME;
    return "";
}

status explain_bad_handle(enum language language, enum object_kind kind, intptr_t value,
                          const char *parameter)
{
    int class = kinds[kind].error_class;
    uint64_t id = handle_id(language, kind, value);
    if (value == null_handle(language, kind))
        return fail(class, "the argument '%s' is %s", parameter, kinds[kind].null_name);
    if (id < OBJECT_ID_LIMIT && object_was_freed(kind, (uint32_t)id))
        return fail(class, "the %s in the argument '%s' has been freed", kinds[kind].noun, parameter);
    uintptr_t shown = value == (int)value ? (uint32_t)value : (uintptr_t)value;
    return fail(class, "the argument '%s' is 0x%" PRIxPTR ", which is no %s%s", parameter, shown,
                kinds[kind].noun, hint_at_abi(language, kind, value));
}
