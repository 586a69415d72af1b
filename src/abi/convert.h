// Converts arguments other than single handles between the program's ABI and the core.
// The enumerations' conversions, such as rank_from_abi, are in the generated values.h.
#pragma once

#include "abi/call.h"
#include "abi/handles.h"
#include "api/routes.h"
#include "api/strings.h"
#include "base/memory.h"

#define DECLARE_COMMON(type, name) EXPORT extern type name;
EACH_COMMON(DECLARE_COMMON)

// Codes that the program added lie above its ABI's MPI_ERR_LASTCODE.
int error_from_abi(int code);
int error_to_abi(int code);

// Converts the error code that a user callback returned.
static inline status status_from_abi(int code)
{
    return (uint32_t)error_from_abi(code);
}

// The core's MPI_DISTRIBUTE_DFLT_DARG is -1, because the standard ABI's value is a legal block size in the
// others.
static inline int darg_from_abi(int value)
{
    return value == ABI_DISTRIBUTE_DFLT_DARG ? -1 : value == -1 ? -2 : value;
}

static inline int narrow(int64_t value)
{
    return value == (int)value ? (int)value : MPI_UNDEFINED;
}

// Headers for the standard ABI disagree on whether this count is an int, and an int's register may have
// garbage in its upper half. No partition has 2^40 elements.
static inline int64_t partition_count_from_abi(int64_t count)
{
    return ABI_ABI_VERSION > 0 && (uint64_t)count >> 40 ? (int)count : count;
}

static inline int64_t view_offset_from_abi(int64_t offset)
{
    if (offset == ABI_DISPLACEMENT_CURRENT)
        return MPI_DISPLACEMENT_CURRENT;
    return offset == MPI_DISPLACEMENT_CURRENT ? ABI_DISPLACEMENT_CURRENT : offset;
}

static inline void *buffer_from_abi(const void *buffer)
{
    return buffer == ABI_IN_PLACE ? MPI_IN_PLACE : (void *)buffer;
}

static inline void *pool_from_abi(void *pool)
{
    return pool == ABI_BUFFER_AUTOMATIC ? MPI_BUFFER_AUTOMATIC : pool;
}

static inline void *pool_to_abi(void *pool)
{
    return pool == MPI_BUFFER_AUTOMATIC ? ABI_BUFFER_AUTOMATIC : pool;
}

static inline int *weights_from_abi(const int *weights)
{
    if (weights == ABI_UNWEIGHTED)
        return MPI_UNWEIGHTED;
    return weights == ABI_WEIGHTS_EMPTY ? MPI_WEIGHTS_EMPTY : (int *)weights;
}

static inline void *pvar_handle_from_abi(void *pvar)
{
    return pvar == ABI_T_PVAR_ALL_HANDLES ? ALL_PVAR_HANDLES : pvar;
}

// Room for a converted array, on the stack unless it is long.
struct scratch {
    void *heap;
    _Alignas(max_align_t) char room[256 * sizeof(struct message_status)];
};

static inline void *scratch_array(struct scratch *scratch, int count, size_t bytes_each)
{
    scratch->heap = NULL;
    if (likely(count <= (int)(sizeof scratch->room / bytes_each)))
        return scratch->room;
    return scratch->heap = allocate((size_t)count * bytes_each);
}

static inline void scratch_free(struct scratch *scratch)
{
    if (unlikely(scratch->heap))
        free(scratch->heap);
}

static inline bool status_is_ignored(const struct abi_status *given)
{
    return (uintptr_t)given <= (uintptr_t)ABI_STATUS_IGNORE;
}

// Returns the status for the api function to fill, or NULL for MPI_STATUS_IGNORE.
static inline struct message_status *status_prepare(const struct abi_status *given,
                                                    struct message_status *room)
{
    room->source = room->error = STATUS_UNTOUCHED;
    return status_is_ignored(given) ? NULL : room;
}

// Copies only what the api function wrote.
static ALWAYS_INLINE void status_write_inline(struct abi_status *to, const struct message_status *from)
{
    if (unlikely(from->error != STATUS_UNTOUCHED))
        to->error = from->error ? error_to_abi(from->error) : 0;
    if (from->source == STATUS_UNTOUCHED)
        return;
    to->source = rank_to_abi(from->source);
    to->tag = tag_to_abi(from->tag);
    to->cancelled = from->cancelled;
    to->bytes_low = (uint32_t)from->bytes;
    to->bytes_high = (uint32_t)(from->bytes >> 32);
}

void status_write(struct abi_status *to, const struct message_status *from);
struct message_status status_read(const struct abi_status *given);

// For MPI_Status_c2f and its kin: the layout is the same in all languages. Gives the code for the program.
int status_copy(const struct abi_status *from, struct abi_status *to);

// For MPI_Waitsome and its kin, which do not set `*outcount` if they refuse their arguments.
static inline int outcount_of(status result, const int *outcount)
{
    return !result || status_code(result) == MPI_ERR_IN_STATUS ? *outcount : 0;
}

// Returns NULL for MPI_STATUSES_IGNORE. Only the first `preset` may be left partly unwritten.
static ALWAYS_INLINE struct message_status *
statuses_prepare(struct scratch *scratch, const struct abi_status *given, int count, int preset)
{
    bool ignored = status_is_ignored(given);
    struct message_status *statuses = scratch_array(scratch, ignored ? 0 : count, sizeof *statuses);
    for (int i = 0; !ignored && i < preset; i++)
        status_prepare(given, &statuses[i]);
    return ignored ? NULL : statuses;
}

static ALWAYS_INLINE void statuses_write(struct abi_status *to, const struct message_status *from, int count)
{
    for (int i = 0; from && i < count; i++)
        status_write_inline(&to[i], &from[i]);
}

// Arrays of handles are `handle` in C and `int` in Fortran.
static inline intptr_t handle_at(enum language language, const void *array, int64_t i)
{
    return language == IN_C ? ((const handle *)array)[i] : ((const int *)array)[i];
}

static inline void set_handle_at(enum language language, void *array, int64_t i, intptr_t value)
{
    if (language == IN_C)
        ((handle *)array)[i] = (handle)value;
    else
        ((int *)array)[i] = (int)value;
}

COLD status explain_bad_request(enum language language, intptr_t value, int i);

// Null requests are allowed.
static ALWAYS_INLINE status requests_read(enum language language, const void *given, int count,
                                          struct request **requests)
{
    if (unlikely(!given && count > 0))
        return explain_null_argument("array_of_requests");
    struct slab_view view = slab_view_of(OBJECT_REQUEST);
    intptr_t null = null_handle(language, OBJECT_REQUEST);
    for (int i = 0; i < count; i++) {
        intptr_t value = handle_at(language, given, i);
        struct request *request = NULL;
        if (value != null && unlikely(!(request = request_of(language, view, value))))
            return explain_bad_request(language, value, i);
        requests[i] = request;
    }
    return OK;
}

static inline worker_set workers_of_requests(enum language language, const void *given, int count)
{
    if (likely(!has_several_workers()))
        return MAIN_WORKER;
    worker_set set = 0;
    for (int i = 0; given && i < count; i++)
        set |= workers_of(language, OBJECT_REQUEST, handle_at(language, given, i));
    return set;
}

// Unless `indices` is NULL, only those requests can have ended.
static ALWAYS_INLINE void requests_write(enum language language, void *given, int count,
                                         struct request *const *requests, const int *indices, int index_count)
{
    for (int turn = 0; turn < (indices ? index_count : count); turn++) {
        int i = indices ? indices[turn] : turn;
        if (i >= 0 && !requests[i])
            set_handle_at(language, given, i, null_handle(language, OBJECT_REQUEST));
    }
}

struct info **infos_read(enum language language, struct scratch *scratch, const void *given, int count);
INTERNAL const struct datatypes_access datatypes_accesses[LANGUAGES];

// Returns a converted copy of `given`, or NULL if that is NULL.
int *integers_read(struct scratch *scratch, const int *given, int count, int (*convert)(int));
void integers_write(int *to, const int *from, int count, int (*convert)(int));

// Returns `count` on the root, and 0 on the other ranks, whose arrays are not significant.
int count_at_root(struct comm *comm, int root, int count);

// Translates the named constants among the integers that MPI_Type_get_contents gave.
void contents_to_abi(struct datatype *type, int *integers, bool large);

// Translates a predefined attribute's value to this ABI. The result's address stays valid.
const struct attribute_value *attribute_translate(const struct keyval *keyval,
                                                  const struct attribute_value *value);

// What C sees of an attribute: the pointer that C stored, or the address of Fortran's integer.
void *attribute_to_c(const struct attribute_value *value);
