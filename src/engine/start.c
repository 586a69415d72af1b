#include "boot/boot.h"
#include "engine/blocked.h"
#include "engine/crash.h"
#include "engine/internal.h"

#include <sys/epoll.h>

THREAD_LOCAL struct call current_call;

static void on_launcher(UNUSED struct watch *watch, UNUSED uint32_t events)
{
    boot_poll();
}

status engine_start(void)
{
    static struct watch launcher;
    if (launcher.ready)
        return OK;
    TRY(watches_start());
    launcher = (struct watch){boot_descriptor(), on_launcher};
    if (launcher.descriptor >= 0)
        engine_watch(&launcher, EPOLLIN);
    blocked_start();
    crash_start();
    return OK;
}
