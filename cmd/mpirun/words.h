// Building a command's arguments, or an environment. The lists get copies, so free them with strings_free.
#pragma once

#include "base/memory.h"
#include "base/text.h"

PRINTF_LIKE(2) void words_add(struct strings *words, const char *format, ...);
void words_add_all(struct strings *words, char *const *more);

// Splits `text` as a shell would, but runs no command. False, having added nothing, if it is malformed.
bool words_add_expanded(struct strings *words, const char *text);

// The caller frees the result.
char *words_join(const struct strings *words, char separator);

// For words that each end in a zero byte, as in /proc/PID/cmdline and a rank's requests.
struct strings words_split(const char *data, size_t bytes);

// Adds NAME=VALUE in place of any other value of NAME.
PRINTF_LIKE(2) void environment_put(struct strings *environment, const char *format, ...);
void environment_put_all(struct strings *environment, char *const *entries); // which may be NULL

// NULL if the variable is not set.
const char *environment_get(const struct strings *environment, const char *name);
