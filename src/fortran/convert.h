// What differs when the caller is Fortran: sentinels that are variables, strings with no terminator, indices
// from 1, and attributes that are integers.
#pragma once

#include "abi/call.h"
#include "abi/convert.h"

#define IS_SENTINEL(pointer, name) ((pointer) == FORTRAN_SENTINEL(name) || (pointer) == F08_SENTINEL(name))

// `ierror` is optional in mpi_f08.
static inline void give_code(int *ierror, int code)
{
    if (ierror)
        *ierror = code;
}

static inline void *buffer_from_fortran(void *buffer)
{
    if (unlikely(IS_SENTINEL(buffer, in_place)))
        return MPI_IN_PLACE;
    return unlikely(IS_SENTINEL(buffer, bottom)) ? MPI_BOTTOM : buffer;
}

static inline void *pool_from_fortran(void *pool)
{
    return IS_SENTINEL(pool, buffer_automatic) ? MPI_BUFFER_AUTOMATIC : pool;
}

static inline void *pool_to_fortran(void *pool)
{
    return pool == MPI_BUFFER_AUTOMATIC ? F08_SENTINEL(buffer_automatic) : pool;
}

static inline int *weights_from_fortran(void *weights)
{
    if (IS_SENTINEL(weights, unweighted))
        return MPI_UNWEIGHTED;
    return IS_SENTINEL(weights, weights_empty) ? MPI_WEIGHTS_EMPTY : weights;
}

static inline int *errcodes_from_fortran(void *codes)
{
    return IS_SENTINEL(codes, errcodes_ignore) ? NULL : codes;
}

// Programs confuse MPI_STATUS_IGNORE with MPI_STATUSES_IGNORE, so either is accepted.
static inline struct abi_status *status_from_fortran(void *given)
{
    return IS_SENTINEL(given, status_ignore) || IS_SENTINEL(given, statuses_ignore) ? NULL : given;
}

static inline int index_to_fortran(int index)
{
    return index == MPI_UNDEFINED ? index : index + 1;
}

// Indices are given on success, and when the errors are in the statuses.
void indices_to_fortran(status result, int *indices, const int *count);

intptr_t attribute_to_fortran(const struct attribute_value *value);

// The caller frees these copies. A name loses its trailing blanks, and a string its leading ones too.
char *name_from_fortran(const char *name, size_t length);
char *string_from_fortran(const char *string, size_t length);

// Each is one allocation, whose lists end with NULL. `count` is 0 on the ranks that ignore the argument.
char **commands_from_fortran(const char *commands, size_t length, int count);
char **argv_from_fortran(const char *argv, size_t length, int count);
char ***argvs_from_fortran(const char *argvs, size_t length, int count);

// Pads with blanks, and returns how much of `from` fitted.
int string_to_fortran(char *to, size_t length, const char *from);

// The room for a string includes its terminator in C, and not in Fortran.
static inline int room_from_fortran(int room)
{
    return room > 0 && room < INT32_MAX ? room + 1 : room;
}
