// Threads that the library starts. They block the program's signals, and deadlock proofs count them.
#pragma once

#include "base/status.h"

#include <pthread.h>

// Makes the locks real. Returns pthread_create's result. `run` begins with engine_enter(MAIN_WORKER).
int own_thread_start(pthread_t *thread, void *(*run)(void *subject), void *subject);

// The thread's last act: it gives up the main worker.
void own_thread_end(void);

// The progress thread serves other ranks' packets while the program computes. It runs while anything retains
// it.
status progress_thread_retain(void);
void progress_thread_release(void);
