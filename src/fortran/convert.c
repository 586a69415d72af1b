#include "fortran/convert.h"

#include <string.h>

void indices_to_fortran(status result, int *indices, const int *count)
{
    integers_write(indices, indices, outcount_of(result, count), index_to_fortran);
}

intptr_t attribute_to_fortran(const struct attribute_value *value)
{
    return value->form == ATTRIBUTE_INT ? value->integer : value->address;
}

static size_t trimmed_length(const char *string, size_t length)
{
    while (length > 0 && string[length - 1] == ' ')
        length--;
    return length;
}

// `to` is zeroed, and has room for a terminator.
static char *copy_trimmed(char *to, const char *from, size_t length)
{
    for (length = trimmed_length(from, length); length > 0 && *from == ' '; length--)
        from++;
    return memcpy(to, from, length);
}

char *name_from_fortran(const char *name, size_t length)
{
    return memcpy(allocate_zeroed(length + 1, 1), name, trimmed_length(name, length));
}

char *string_from_fortran(const char *string, size_t length)
{
    return copy_trimmed(allocate_zeroed(length + 1, 1), string, length);
}

static size_t list_bytes(size_t length, size_t count)
{
    size_t bytes = (count + 1) * sizeof(char *) + count * (length + 1);
    return (size_t)round_up((int64_t)bytes, sizeof(char *));
}

// Lays a list out in `list_bytes` zeroed bytes. Its strings are `step` apart.
static char **fill_list(void *room, const char *strings, size_t length, size_t step, size_t count)
{
    char **list = room;
    char *text = (char *)(list + count + 1);
    for (size_t i = 0; i < count; i++)
        list[i] = copy_trimmed(text + i * (length + 1), strings + i * step, length);
    return list;
}

// A blank string ends a list of arguments.
static size_t count_arguments(const char *strings, size_t length, size_t step)
{
    size_t count = 0;
    while (trimmed_length(strings + count * step, length) > 0)
        count++;
    return count;
}

char **commands_from_fortran(const char *commands, size_t length, int count)
{
    size_t kept = (size_t)larger(count, 0);
    return fill_list(allocate_zeroed(list_bytes(length, kept), 1), commands, length, length, kept);
}

char **argv_from_fortran(const char *argv, size_t length, int count)
{
    if (count <= 0 || IS_SENTINEL(argv, argv_null))
        return NULL;
    return commands_from_fortran(argv, length, (int)count_arguments(argv, length, length));
}

// Command i has row i of an array with `count` rows.
char ***argvs_from_fortran(const char *argvs, size_t length, int count)
{
    if (count <= 0 || IS_SENTINEL(argvs, argvs_null))
        return NULL;
    size_t rows = (size_t)count, step = rows * length, bytes = rows * sizeof(char **);
    for (size_t i = 0; i < rows; i++)
        bytes += list_bytes(length, count_arguments(argvs + i * length, length, step));
    char ***lists = allocate_zeroed(bytes, 1);
    char *room = (char *)(lists + rows);
    for (size_t i = 0; i < rows; i++) {
        size_t arguments = count_arguments(argvs + i * length, length, step);
        lists[i] = fill_list(room, argvs + i * length, length, step, arguments);
        room += list_bytes(length, arguments);
    }
    return lists;
}

int string_to_fortran(char *to, size_t length, const char *from)
{
    size_t used = strnlen(from, length);
    memcpy(to, from, used);
    memset(to + used, ' ', length - used);
    return (int)used;
}
