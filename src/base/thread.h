// Threads of the library's own.
#pragma once

#include <pthread.h>

// As pthread_create. The thread blocks all signals but SIGSEGV and SIGBUS, so it takes none of the program's.
int thread_start(pthread_t *thread, void *(*run)(void *subject), void *subject);
