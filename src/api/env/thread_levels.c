// The names of the levels of thread support.
#include "api/env/init.h"
#include "base/settings.h"

#include <strings.h>

#define LEVEL(level)                                                                                         \
    {                                                                                                        \
        level, #level                                                                                        \
    }
static const struct {
    int level;
    const char *name;
} thread_levels[] = {LEVEL(MPI_THREAD_SINGLE), LEVEL(MPI_THREAD_FUNNELED), LEVEL(MPI_THREAD_SERIALIZED),
                     LEVEL(MPI_THREAD_MULTIPLE)};

const char *thread_level_name(int level)
{
    for (size_t i = 0; i < LENGTH(thread_levels); i++)
        if (thread_levels[i].level == level)
            return thread_levels[i].name;
    return NULL;
}

int thread_level_in(const struct info *info)
{
    for (size_t i = 0; i < LENGTH(thread_levels); i++)
        if (info_is(info, "thread_level", thread_levels[i].name))
            return thread_levels[i].level;
    return -1;
}

int thread_level_in_settings(void)
{
    for (size_t i = 0; i < LENGTH(thread_levels); i++)
        if (strcasecmp(thread_levels[i].name + strlen("MPI_THREAD_"), settings.thread_level) == 0)
            return thread_levels[i].level;
    return MPI_THREAD_SINGLE;
}
