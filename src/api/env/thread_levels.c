// The levels of thread support: their names, and the one that the process has.
#include "api/calls.h"
#include "api/env/init.h"
#include "base/settings.h"
#include "engine/blocked.h"
#include "engine/gate.h"

#include <pthread.h>
#include <strings.h>

// Other threads read these without the lock, so they are written before `world_stage` and the gate.
static int world_thread_level = MPI_THREAD_SINGLE;
static pthread_t main_thread;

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

void note_main_thread(int level)
{
    world_thread_level = level;
    main_thread = pthread_self();
}

status api_query_thread(int *provided)
{
    bool sessions_only = world_stage != WORLD_IN_USE && blocked_context.threads_may_call;
    *provided = sessions_only ? MPI_THREAD_MULTIPLE : world_thread_level;
    return OK;
}

status api_is_thread_main(bool *flag)
{
    *flag = pthread_equal(pthread_self(), main_thread);
    return OK;
}
