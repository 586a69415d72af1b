#include "boot/end_job.h"

#include "boot/boot.h"
#include "boot/daemon.h"

#include <poll.h>
#include <unistd.h>

// Leaving at once would make other ranks report a lost peer, so the rank waits for its daemon to end it.
void boot_end_job(void)
{
    if (boot_descriptor() < 0)
        _exit(0);
    daemon_tell(NOTE_ABORT, ENDS_WITHOUT_FAILURE, "", 0);
    for (;;) {
        poll(&(struct pollfd){.fd = boot_descriptor(), .events = POLLIN}, 1, -1);
        boot_poll();
    }
}
