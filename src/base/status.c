#include "base/status.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { KEPT_MESSAGES = 128, MESSAGE_BYTES = 1024, LAST_SERIAL = 0x3fffffff };

static struct kept_message {
    uint32_t serial;
    int cause;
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
    message->cause = code;
    return (status)serial << 32 | (uint32_t)code;
}

static struct kept_message *message_of(status result)
{
    uint32_t serial = (uint32_t)(result >> 32);
    struct kept_message *message = &kept[serial % KEPT_MESSAGES];
    return serial && message->serial == serial ? message : NULL;
}

const char *status_message(status result)
{
    const struct kept_message *message = message_of(result);
    return message ? message->text : "";
}

int status_cause(status result)
{
    const struct kept_message *message = message_of(result);
    return message ? message->cause : status_code(result);
}

status fail_because(int code, status cause)
{
    int first_code = status_cause(cause);
    status result = fail(code, "%s", status_message(cause));
    struct kept_message *message = message_of(result);
    if (message)
        message->cause = first_code;
    return result;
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
