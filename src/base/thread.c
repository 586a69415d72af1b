#include "base/thread.h"

#include <signal.h>

int thread_start(pthread_t *thread, void *(*run)(void *subject), void *subject)
{
    sigset_t all_but_faults, before;
    sigfillset(&all_but_faults);
    sigdelset(&all_but_faults, SIGSEGV);
    sigdelset(&all_but_faults, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all_but_faults, &before);
    int error = pthread_create(thread, NULL, run, subject);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}
