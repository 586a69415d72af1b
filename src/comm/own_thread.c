#include "comm/own_thread.h"

#include "comm/gate.h"
#include "engine/blocked.h"

#include <signal.h>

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
