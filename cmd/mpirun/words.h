// A growing list of strings that ends with NULL: a command's arguments, or an environment.
#pragma once

#include "base/compiler.h"

// It owns its strings. A zeroed one is empty.
struct words {
    char **items;
    int count;
};

PRINTF_LIKE(2) void words_add(struct words *words, const char *format, ...);
void words_add_all(struct words *words, char *const *more);
void words_free(struct words *words);

// Adds NAME=VALUE in place of any other value of NAME.
PRINTF_LIKE(2) void environment_put(struct words *environment, const char *format, ...);
void environment_put_all(struct words *environment, char *const *entries);

// NULL if it is not there.
const char *environment_get(const struct words *environment, const char *name);
