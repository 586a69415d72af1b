#include "dynamic/launcher.h"

#include "boot/request.h"
#include "engine/engine.h"
#include "engine/job_barrier.h"

#include <string.h>

static bool is_answered(void *request)
{
    return ((const struct boot_request *)request)->is_answered;
}

static void describe(UNUSED void *request, FILE *out)
{
    fputs("for the launcher's answer", out);
}

status launcher_request(const char *const *words, int error_class, char answer[MPI_MAX_PORT_NAME])
{
    job_await_late_start();
    struct boot_request request;
    status error = boot_request_send(&request, words);
    if (error)
        return fail(error_class, "%s", status_message(error));
    TRY(engine_start()); // a singleton has only now got a launcher to listen to
    engine_wait(&(struct wait){is_answered, describe, &request, .external = true});
    if (answer)
        memcpy(answer, request.answer, sizeof request.answer);
    return request.is_granted ? OK : fail(error_class, "%s", request.answer);
}
