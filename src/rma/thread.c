#include "rma/thread.h"

#include "comm/own_thread.h"
#include "engine/engine.h"

#include <string.h>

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
    own_thread_end();
    return NULL;
}

status thread_retain(void)
{
    if (!running) {
        pthread_t thread;
        int error = own_thread_start(&thread, serve, NULL);
        if (error)
            return fail(MPI_ERR_OTHER, "cannot start the thread that serves windows: %s; see ulimit -u",
                        strerror(error));
        pthread_detach(thread);
        running = true;
    }
    users++;
    return OK;
}

void thread_release(void)
{
    users--;
}
