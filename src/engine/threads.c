#include "engine/threads.h"

#include "engine/blocked.h"
#include "engine/gate.h"

#include <signal.h>
#include <string.h>

int own_thread_start(pthread_t *thread, void *(*run)(void *subject), void *subject)
{
    threads_enable();
    sigset_t all_but_faults, before;
    sigfillset(&all_but_faults);
    sigdelset(&all_but_faults, SIGSEGV);
    sigdelset(&all_but_faults, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all_but_faults, &before);
    int error = pthread_create(thread, NULL, run, subject);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    blocked_context.own_threads += error == 0;
    return error;
}

void own_thread_end(void)
{
    blocked_context.own_threads--;
    engine_unlock();
}

// ---- The progress thread

static struct {
    int users;
    bool is_running;
} progress_thread;

static bool is_unused(UNUSED void *subject)
{
    return progress_thread.users == 0;
}

static void *make_progress(UNUSED void *argument)
{
    pthread_setname_np(pthread_self(), "dunlin-progress");
    engine_enter(MAIN_WORKER);
    engine_wait(&(struct wait){.is_over = is_unused, .background = true});
    progress_thread.is_running = false;
    own_thread_end();
    return NULL;
}

status progress_thread_retain(void)
{
    if (!progress_thread.is_running) {
        pthread_t thread;
        int error = own_thread_start(&thread, make_progress, NULL);
        if (error)
            return fail(MPI_ERR_OTHER, "cannot start the progress thread: %s; see ulimit -u",
                        strerror(error));
        pthread_detach(thread);
        progress_thread.is_running = true;
    }
    progress_thread.users++;
    return OK;
}

void progress_thread_release(void)
{
    progress_thread.users--;
}
