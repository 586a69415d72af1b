// Giving hints, and reading back those in use.
#pragma once

#include "check.h"

static inline MPI_Info info_with(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

// `wanted` is NULL for a key that must be absent.
static inline void expect_hint(MPI_Info info, const char *key, const char *wanted)
{
    char value[64] = "";
    int room = sizeof value, found = 0;
    MPI_Info_get_string(info, key, &room, value, &found);
    if (wanted ? !found || strcmp(value, wanted) != 0 : found)
        fail_test(__LINE__, "%s is %s, and should be %s", key, found ? value : "absent",
                  wanted ? wanted : "absent");
    EXPECT(!wanted || room == (int)strlen(wanted) + 1);
}
