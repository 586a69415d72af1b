// Threads of the library's own.
#pragma once

#include <pthread.h>

// As pthread_create. The thread takes none of the program's signals, but for its own faults.
int thread_start(pthread_t *thread, void *(*run)(void *subject), void *subject);
