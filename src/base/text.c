#include "base/text.h"

#include "base/memory.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

enum { WORD_BYTES = 128 };

void strings_add(struct strings *strings, char *item)
{
    strings->items = room_for_one_more(strings->items, strings->count, sizeof(char *));
    strings->items[strings->count++] = item;
    strings->items[strings->count] = NULL;
}

struct strings text_split(const char *text, const char *separators)
{
    struct strings pieces = {0};
    SCOPED char *copy = duplicate_string(text);
    for (char *rest = copy, *piece; (piece = strsep(&rest, separators));)
        if (*(piece = text_trim(piece)))
            strings_add(&pieces, duplicate_string(piece));
    return pieces;
}

void strings_free(struct strings *strings)
{
    for (int i = 0; i < strings->count; i++)
        free(strings->items[i]);
    free(strings->items);
    *strings = (struct strings){0};
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = strchr(text, '\0'); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_to_int(const char *text, int low, int high, int *number)
{
    char *end = NULL;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < low || value > high)
        return false;
    *number = (int)value;
    return true;
}

static bool next_word(const char **words, char word[WORD_BYTES])
{
    *words += strspn(*words, " ");
    size_t length = strcspn(*words, " ");
    *(char *)mempcpy(word, *words, (size_t)smaller((int64_t)length, WORD_BYTES - 1)) = '\0';
    *words += length;
    return length > 0;
}

status text_parse_int(const char *text, int low, int high, int *number, const char *where)
{
    if (!text_to_int(text, low, high, number))
        return fail(MPI_ERR_ARG, "%s: \"%.100s\" is not a number from %d to %d", where, text, low, high);
    return OK;
}

bool text_is_among(const char *word, const char *patterns)
{
    for (char pattern[WORD_BYTES]; next_word(&patterns, pattern);) {
        // Test the first letter before fnmatch: each rank goes through hundreds of patterns as it starts.
        bool may_match = !isalpha((unsigned char)*pattern) || strncasecmp(pattern, word, 1) == 0;
        if (may_match && fnmatch(pattern, word, FNM_CASEFOLD) == 0)
            return true;
    }
    return false;
}

static int edit_distance(const char *name, const char *word)
{
    int row[WORD_BYTES + 1], length = (int)strlen(word);
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; i < WORD_BYTES && name[i]; i++) {
        int diagonal = row[0]++;
        for (int j = 0; j < length; j++) {
            int replaced = diagonal + (tolower((unsigned char)name[i]) != tolower((unsigned char)word[j]));
            diagonal = row[j + 1];
            row[j + 1] = (int)smaller(replaced, smaller(row[j], diagonal) + 1);
        }
    }
    return row[length];
}

void nearest_consider(struct nearest *nearest, const char *candidates)
{
    for (char word[WORD_BYTES]; next_word(&candidates, word);) {
        int distance = edit_distance(nearest->name, word);
        if (!strpbrk(word, "*?[") && (!*nearest->best || distance < nearest->distance)) {
            nearest->distance = distance;
            snprintf(nearest->best, sizeof nearest->best, "%s", word);
        }
    }
}
