// Threads that the library starts. They block the program's signals, and deadlock proofs count them.
#pragma once

#include "engine/request.h"

#include <pthread.h>

// Returns pthread_create's result. `run` begins with engine_enter(MAIN_WORKER).
int own_thread_start(pthread_t *thread, void *(*run)(void *subject), void *subject);

// Call last in the thread. Unlocks the main worker.
void own_thread_end(void);

// The host's cores divided among its ranks, but no more than the calling thread is bound to.
int64_t cores_of_this_rank(void);

// The progress thread works while the program is away from MPI. It serves other ranks' accesses to windows
// for as long as anything retains it.
status progress_thread_retain(void);
void progress_thread_release(void);

// The thread also moves the program's long nonblocking operations, if progress_thread_overlaps() is true.
enum { OVERLAP_BYTES_MIN = (64 << 10) + 1 };
bool progress_thread_overlaps(void);
void progress_thread_take_on(struct request *request);

// The same for packets that have yet to leave, though their sends are complete. It holds on an
// oversubscribed host too.
void progress_thread_add_work(struct worker *worker);
static inline void progress_thread_remove_work(struct worker *worker)
{
    worker->overlapped--;
}
