#include "mpirun/words.h"

#include <string.h>
#include <wordexp.h>

void words_add(struct strings *words, const char *format, ...)
{
    char *word;
    FORMAT_ARGUMENTS(word, format);
    strings_add(words, word);
}

void words_add_all(struct strings *words, char *const *more)
{
    for (; *more; more++)
        strings_add(words, duplicate_string(*more));
}

bool words_add_expanded(struct strings *words, const char *text)
{
    wordexp_t split;
    if (wordexp(text, &split, WRDE_NOCMD))
        return false;
    words_add_all(words, split.we_wordv);
    wordfree(&split);
    return true;
}

char *words_join(const struct strings *words, char separator)
{
    size_t room = 1;
    for (int i = 0; i < words->count; i++)
        room += strlen(words->items[i]) + 1;
    char *joined = allocate_zeroed(room, 1), *end = joined;
    for (int i = 0; i < words->count; i++) {
        if (i > 0)
            *end++ = separator;
        end = stpcpy(end, words->items[i]);
    }
    return joined;
}

struct strings words_split(const char *data, size_t bytes)
{
    struct strings words = {0};
    for (size_t at = 0, length; at < bytes; at += length + 1) {
        length = strnlen(data + at, bytes - at);
        words_add(&words, "%.*s", (int)length, data + at);
    }
    return words;
}

// `name` ends at an equals sign, if it has one.
static char **find(const struct strings *environment, const char *name)
{
    size_t length = strcspn(name, "=");
    for (int i = 0; i < environment->count; i++)
        if (strncmp(environment->items[i], name, length) == 0 && environment->items[i][length] == '=')
            return &environment->items[i];
    return NULL;
}

static void put(struct strings *environment, char *entry)
{
    char **old = find(environment, entry);
    if (old) {
        free(*old);
        *old = entry;
    } else {
        strings_add(environment, entry);
    }
}

void environment_put(struct strings *environment, const char *format, ...)
{
    char *entry;
    FORMAT_ARGUMENTS(entry, format);
    put(environment, entry);
}

void environment_put_all(struct strings *environment, char *const *entries)
{
    for (; entries && *entries; entries++)
        put(environment, duplicate_string(*entries));
}

const char *environment_get(const struct strings *environment, const char *name)
{
    char **entry = find(environment, name);
    return entry ? *entry + strlen(name) + 1 : NULL;
}
