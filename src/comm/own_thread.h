// Threads that the library starts. They block the program's signals, and the deadlock detector counts them.
#pragma once

#include <pthread.h>

// Makes the engine's lock real. Returns pthread_create's result. `run` begins with engine_lock.
int own_thread_start(pthread_t *thread, void *(*run)(void *subject), void *subject);

// The thread's last act: it gives up the engine's lock.
void own_thread_end(void);
