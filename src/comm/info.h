// Info objects: keys and values, in the order in which the keys were first set.
//
// The functions that only read treat NULL, which is MPI_INFO_NULL, as empty.
#pragma once

#include "base/object.h"

struct info {
    struct object object;
    int count;
    struct info_entry {
        char *key, *value;
    } * entries;
};
INTERNAL struct info info_env;

// Both give an object with one handle: hand it to the program, or end it with info_free.
struct info *info_new(void);
struct info *info_duplicate(const struct info *info);
void info_free(struct info *info); // accepts NULL

void info_set(struct info *info, const char *key, const char *value);
void info_set_number(struct info *info, const char *key, int64_t value);
bool info_delete(struct info *info, const char *key);

// NULL if the key is not set.
const char *info_get(const struct info *info, const char *key);

// Hints that are missing or malformed give `otherwise`. Letter case and surrounding blanks do not matter.
bool info_get_bool(const struct info *info, const char *key, bool otherwise);
int64_t info_get_number(const struct info *info, const char *key, int64_t otherwise);
bool info_is(const struct info *info, const char *key, const char *word);
