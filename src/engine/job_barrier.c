#include "engine/job_barrier.h"

#include "boot/boot.h"
#include "boot/late.h"
#include "engine/engine.h"

enum { SLEEP_MILLISECONDS = 100 };

static bool is_done(UNUSED void *subject)
{
    return boot_barrier_poll(0);
}

static void describe(void *description, FILE *out)
{
    fputs(description, out);
}

void job_barrier_wait(const char *description)
{
    engine_wait(&(struct wait){.is_over = is_done, .describe = describe, .subject = (void *)description});
}

void job_barrier_wait_at_start(const char *description)
{
    if (!boot_barrier_poll(SLEEP_MILLISECONDS))
        job_barrier_wait(description);
}

static bool has_started(UNUSED void *subject)
{
    return !boot_is_provisional();
}

void job_await_late_start(void)
{
    if (boot_is_provisional())
        engine_wait(
            &(struct wait){has_started, describe, "until every rank has started MPI", .external = true});
}
