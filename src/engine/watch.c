// The one epoll set.
#include "base/clock.h"
#include "engine/internal.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

enum { BATCH = 32 };

static struct {
    int epoll;
    struct epoll_event batch[BATCH];
    int batch_size;
} watches = {.epoll = -1};

status watches_start(void)
{
    watches.epoll = epoll_create1(EPOLL_CLOEXEC);
    if (watches.epoll < 0)
        return fail(MPI_ERR_OTHER, "cannot make an epoll set: %s; see ulimit -n", strerror(errno));
    return OK;
}

void engine_watch(struct watch *watch, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    if (epoll_ctl(watches.epoll, EPOLL_CTL_MOD, watch->descriptor, &event) != 0 &&
        epoll_ctl(watches.epoll, EPOLL_CTL_ADD, watch->descriptor, &event) != 0)
        die("cannot watch descriptor %d: %s", watch->descriptor, strerror(errno));
}

void engine_unwatch(struct watch *watch)
{
    epoll_ctl(watches.epoll, EPOLL_CTL_DEL, watch->descriptor, NULL);
    for (int i = 0; i < watches.batch_size; i++)
        if (watches.batch[i].data.ptr == watch)
            watches.batch[i].data.ptr = NULL;
}

bool engine_poll_watches(void)
{
    int count = watches.batch_size = epoll_wait(watches.epoll, watches.batch, BATCH, 0);
    for (int i = 0; i < count; i++) {
        struct watch *watch = watches.batch[i].data.ptr;
        if (watch)
            watch->ready(watch, watches.batch[i].events);
    }
    watches.batch_size = 0;
    main_worker->activity += count > 0;
    return count > 0;
}

void watches_sleep(int64_t nanoseconds)
{
    struct epoll_event ignored;
    epoll_wait(watches.epoll, &ignored, 1, (int)(round_up(nanoseconds, MILLISECOND) / MILLISECOND));
}
