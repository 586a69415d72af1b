// The ways in which MPI calls return strings.
#pragma once

#include "base/status.h"

#include <string.h>

// Into a buffer of a known size. Returns the length written.
static inline int give_string(const char *string, char *to, size_t room)
{
    size_t length = strnlen(string, room - 1);
    memcpy(to, string, length);
    to[length] = '\0';
    return (int)length;
}

// An object's name is cut to fit, and its trailing blanks mean nothing.
static inline void keep_name(const char *name, char kept[MPI_MAX_OBJECT_NAME])
{
    int length = give_string(name, kept, MPI_MAX_OBJECT_NAME);
    while (length > 0 && kept[length - 1] == ' ')
        kept[--length] = '\0';
}

// `*room` is the size of the buffer, which may be 0, and becomes the size that the whole string needs.
static inline status give_sized_string(const char *string, char *to, int *room)
{
    if (*room < 0 || (*room > 0 && !to))
        return fail(MPI_ERR_ARG, "the buffer for the string is %s", to ? "of negative length" : "NULL");
    if (*room > 0)
        give_string(string, to, (size_t)*room);
    *room = (int)strlen(string) + 1;
    return OK;
}
