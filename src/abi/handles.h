// Converts handles to objects and back, for the ABI whose layout.h and generated values.h are on the include
// path.
//
// A user-created handle is a base plus the object's id. A predefined one is looked up by its value.
// Neither is ever dereferenced, so an invalid handle cannot cause a segmentation fault.
#pragma once

#include "comm/comm.h"
#include "engine/gate.h"
#include "engine/request.h"
#include "layout.h"
#include "values.h"

enum language { IN_C, IN_FORTRAN, LANGUAGES };

// A kind's entries begin at `first_predefined[kind]` with its null handle; its objects follow, by id.
// An object that this ABI lacks has the null handle's values.
struct predefined {
    intptr_t values[LANGUAGES];
    struct object *object;
};
INTERNAL const struct predefined predefined[];

// A perfect hash of the predefined handles. It is built at load time, because Open MPI's are addresses.
enum { INDEX_BITS = 10 };
struct handle_index {
    uint64_t multiplier;
    uint8_t entries[1 << INDEX_BITS];
};
INTERNAL struct handle_index handle_indexes[LANGUAGES][OBJECT_KINDS];

// A direct-mapped cache of the predefined datatypes, which nearly every call names. It saves the hash.
struct type_shortcuts {
    intptr_t values[UINT8_MAX + 1];
    struct object *objects[UINT8_MAX + 1];
};
INTERNAL struct type_shortcuts type_shortcuts[LANGUAGES];

static inline uint8_t shortcut_slot(enum language language, intptr_t value)
{
    return (uint8_t)(language == IN_C ? (uintptr_t)value / TYPE_HANDLE_SPACING : (uintptr_t)value);
}

// A handle as wide as a pointer also holds its kind, and lies above every address.
#define WIDE_HANDLE_BASE(kind) (((intptr_t)1 << 62) + ((intptr_t)(kind) << 32))
#define C_HANDLE_BASE(kind)                                                                                  \
    ((kind) == OBJECT_FILE || ((kind) != OBJECT_KEYVAL && sizeof(handle) > sizeof(int))                      \
         ? WIDE_HANDLE_BASE(kind)                                                                            \
         : INTEGER_HANDLE_BASE)

static inline intptr_t handle_base(enum language language, enum object_kind kind)
{
    return language == IN_C ? C_HANDLE_BASE(kind) : INTEGER_HANDLE_BASE;
}

// Returns OBJECT_ID_LIMIT or more if the value is not a user-created handle.
static inline uint64_t handle_id(enum language language, enum object_kind kind, intptr_t value)
{
    return (uint64_t)value - (uint64_t)handle_base(language, kind);
}

static inline intptr_t null_handle(enum language language, enum object_kind kind)
{
    return language == IN_C ? null_c_handle(kind) : null_fortran_handle(kind);
}

static inline size_t index_slot(const struct handle_index *index, intptr_t value)
{
    return (uint64_t)value * index->multiplier >> (64 - INDEX_BITS);
}

static inline void *find_predefined(enum language language, enum object_kind kind, intptr_t value)
{
    const struct handle_index *index = &handle_indexes[language][kind];
    const struct predefined *entry = &predefined[index->entries[index_slot(index, value)]];
    return likely(entry->values[language] == value) ? entry->object : NULL;
}

static ALWAYS_INLINE struct request *request_of(enum language language, struct slab_view view, intptr_t value)
{
    uint64_t id = handle_id(language, OBJECT_REQUEST, value);
    return likely(id - 1 < OBJECT_ID_LIMIT - 1) ? object_find_in(view, (uint32_t)id)
           : id                                 ? NULL
                                                : &finished_request;
}

// NULL for a null, freed or invalid handle. `kind` is a constant, so inlining removes the other branches.
static ALWAYS_INLINE void *object_of_inline(enum language language, enum object_kind kind, intptr_t value)
{
    if (kind == OBJECT_COMM && likely(value == (language == IN_C ? ABI_COMM_WORLD : FORTRAN_COMM_WORLD)))
        return &comm_world;
    const struct type_shortcuts *shortcuts = &type_shortcuts[language];
    if (kind == OBJECT_DATATYPE && likely(shortcuts->values[shortcut_slot(language, value)] == value))
        return shortcuts->objects[shortcut_slot(language, value)];
    uint64_t id = handle_id(language, kind, value);
    if (kind == OBJECT_OP) {
        void *object = find_predefined(language, kind, value);
        return likely(object) ? object : id < OBJECT_ID_LIMIT ? object_find(kind, (uint32_t)id) : NULL;
    }
    if (kind == OBJECT_REQUEST)
        return request_of(language, slab_view_of(kind), value);
    if (id < OBJECT_ID_LIMIT)
        return object_find(kind, (uint32_t)id);
    return find_predefined(language, kind, value);
}

// The workers that a call on this handle must hold.
static ALWAYS_INLINE worker_set workers_of(enum language language, enum object_kind kind, intptr_t value)
{
    if (likely(!has_several_workers()))
        return MAIN_WORKER;
    const struct object *object = object_of_inline(language, kind, value);
    return object ? object->workers : kind == OBJECT_REQUEST ? 0 : MAIN_WORKER;
}

static ALWAYS_INLINE intptr_t handle_of_inline(enum language language, enum object_kind kind, const void *any)
{
    const struct object *object = any;
    if (!object)
        return null_handle(language, kind);
    if (kind != OBJECT_REQUEST && object_is_predefined(object))
        return predefined[first_predefined[kind] + 1 + object->id].values[language];
    return handle_base(language, kind) + object->id;
}

void *object_of(enum language language, enum object_kind kind, intptr_t value);
intptr_t handle_of(enum language language, enum object_kind kind, const void *object);

// Converts a handle between C and Fortran, without the lock. A freed or invalid handle stays freed or
// invalid.
intptr_t handle_translate(enum language from, enum object_kind kind, intptr_t value);

// Says why `object_of` gave NULL.
COLD status explain_bad_handle(enum language language, enum object_kind kind, intptr_t value,
                               const char *parameter);
