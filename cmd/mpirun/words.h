// A growing list of strings that ends with NULL: a command's arguments, or an environment.
#pragma once

#include "base/compiler.h"

#include <stdarg.h>

// It owns its strings. A zeroed one is empty.
struct words {
    char **items;
    int count;
};

PRINTF_LIKE(2) void words_add(struct words *words, const char *format, ...);
void words_add_all(struct words *words, char *const *more);
void words_free(struct words *words);
#define SCOPED_WORDS __attribute__((cleanup(words_free))) struct words

// `bytes`, if not NULL, gets the size of the result with its final zero. The caller frees it.
char *words_join(const struct words *words, char separator, size_t *bytes);

// Undoes words_join with a zero byte.
struct words words_split(const char *data, size_t bytes);

// In a function like printf, makes `text` what it should print. The caller frees that.
#define FORMAT_ARGUMENTS(text, format)                                                                       \
    do {                                                                                                     \
        va_list arguments_;                                                                                  \
        va_start(arguments_, format);                                                                        \
        (text) = format_list(format, arguments_);                                                            \
        va_end(arguments_);                                                                                  \
    } while (0)
char *format_list(const char *format, va_list arguments);

// Adds NAME=VALUE in place of any other value of NAME.
PRINTF_LIKE(2) void environment_put(struct words *environment, const char *format, ...);
void environment_put_all(struct words *environment, char *const *entries);

// NULL if it is not there.
const char *environment_get(const struct words *environment, const char *name);
