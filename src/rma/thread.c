#include "rma/thread.h"

#include "comm/session.h"
#include "engine/blocked.h"

#include <pthread.h>
#include <signal.h>

static int users;
static bool running;

static bool is_unused(UNUSED void *subject)
{
    return users == 0;
}

static void *serve(UNUSED void *argument)
{
    pthread_setname_np(pthread_self(), "dunlin-windows");
    engine_lock();
    engine_wait(&(struct wait){.is_over = is_unused, .background = true});
    running = false;
    blocked_context.own_threads--;
    engine_unlock();
    return NULL;
}

// The program's signals must keep going to the program's threads.
static int start_without_signals(void)
{
    sigset_t all_but_faults, before;
    sigfillset(&all_but_faults);
    sigdelset(&all_but_faults, SIGSEGV);
    sigdelset(&all_but_faults, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all_but_faults, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? error : pthread_detach(thread);
}

status thread_retain(void)
{
    if (!running) {
        threads_enable();
        int error = start_without_signals();
        if (error)
            return fail(MPI_ERR_OTHER, "cannot start the thread that serves windows: %s; see ulimit -u",
                        strerror(error));
        running = true;
        blocked_context.own_threads++;
    }
    users++;
    return OK;
}

void thread_release(void)
{
    users--;
}
