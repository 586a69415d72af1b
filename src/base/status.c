#include "base/status.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { KEPT_MESSAGES = 128, MESSAGE_BYTES = 1024, LAST_SERIAL = 0x3fffffff };

static struct kept_message {
    uint32_t serial;
    char text[MESSAGE_BYTES];
} kept[KEPT_MESSAGES];

static atomic_uint failures;
void (*die_hook)(const char *message);

status fail(int code, const char *format, ...)
{
    uint32_t serial = (atomic_fetch_add(&failures, 1) & LAST_SERIAL) + 1;
    struct kept_message *message = &kept[serial % KEPT_MESSAGES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message->text, sizeof message->text, format, arguments);
    va_end(arguments);
    message->serial = serial;
    return (status)serial << 32 | (uint32_t)code;
}

const char *status_message(status result)
{
    uint32_t serial = (uint32_t)(result >> 32);
    const struct kept_message *message = &kept[serial % KEPT_MESSAGES];
    return serial && message->serial == serial ? message->text : "";
}

void die(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (die_hook)
        die_hook(message);
    fflush(stdout);
    fprintf(stderr, "dunlin: %s\n", message);
    _exit(1);
}
