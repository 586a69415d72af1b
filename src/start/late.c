#include "start/late.h"

#include "boot/boot.h"
#include "boot/late.h"
#include "engine/engine.h"
#include "engine/job_barrier.h"
#include "engine/threads.h"
#include "transport/fabric.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pid_t rank_pid;

static status finish(void)
{
    TRY(boot_finish_start());
    TRY(engine_start());
    return fabric_open();
}

static void *finish_when_all_have_come(UNUSED void *subject)
{
    boot_await_late_ranks();
    engine_enter(MAIN_WORKER);
    status result = finish();
    if (result)
        boot_abort(1, status_message(result));
    engine_notify();
    own_thread_end();
    return NULL;
}

// At exit, waits for the late start to finish, because the other ranks cannot start without this one.
static void stay_for_the_others(void)
{
    if (getpid() != rank_pid || !engine_lock_at_exit())
        return;
    current_call.name = "exit";
    job_await_late_start();
    engine_unlock();
}

status late_start_begin(void)
{
    rank_pid = getpid();
    pthread_t thread;
    int error = own_thread_start(&thread, finish_when_all_have_come, NULL);
    if (error)
        return fail(MPI_ERR_OTHER, "cannot start a thread: %s; see ulimit -u", strerror(error));
    pthread_detach(thread);
    atexit(stay_for_the_others);
    return OK;
}
