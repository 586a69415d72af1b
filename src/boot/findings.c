#include "boot/findings.h"

#include "boot/daemon.h"

#include <string.h>

void boot_report_finding(uint64_t key, bool is_error, const char *message)
{
    int value = (int)(key << FINDING_KEY_SHIFT & INT32_MAX) | FINDING_KEYED | (is_error ? FINDING_ERROR : 0);
    if (boot_descriptor() >= 0)
        daemon_tell(NOTE_WARN, value, message, strlen(message));
    else
        boot_warn(message);
}
