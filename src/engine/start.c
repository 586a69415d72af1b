#include "boot/boot.h"
#include "engine/blocked.h"
#include "engine/crash.h"
#include "engine/internal.h"
#include "engine/spin.h"

#include <sys/epoll.h>

static void on_launcher(UNUSED struct watch *watch, UNUSED uint32_t events)
{
    boot_poll();
}

status engine_start(void)
{
    static bool started;
    static struct watch launcher = {-1, on_launcher};
    if (!started) {
        TRY(watches_start());
        TRY(sleepers_start());
        bias_claim();
        blocked_start();
        crash_start();
        spin_calibrate();
        started = true;
    } else if (launcher.descriptor < 0 && boot_wait_entry()) {
        // See boot/late.h.
        blocked_start();
        crash_find_record();
    }
    if (launcher.descriptor != boot_descriptor()) {
        launcher.descriptor = boot_descriptor();
        engine_watch(&launcher, EPOLLIN);
    }
    return OK;
}
