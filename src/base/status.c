#include "base/status.h"

#include "base/supervisor.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { KEPT_MESSAGES = 128, COPIES_PER_THREAD = 8, MESSAGE_BYTES = 1024, LAST_SERIAL = 0x3fffffff };

static struct kept_message {
    uint32_t serial;
    int cause;
    char text[MESSAGE_BYTES];
} kept[KEPT_MESSAGES];

// Threads fail under different locks, or none, and a status may be read by another thread than made it.
static struct {
    pthread_mutex_t lock;
    uint32_t count;
    pthread_key_t copies_key;
    pthread_once_t once;
} messages = {.lock = PTHREAD_MUTEX_INITIALIZER, .once = PTHREAD_ONCE_INIT};

static status keep(int code, int cause, const char *text)
{
    pthread_mutex_lock(&messages.lock);
    uint32_t serial = (messages.count++ & LAST_SERIAL) + 1;
    struct kept_message *message = &kept[serial % KEPT_MESSAGES];
    message->serial = serial;
    message->cause = cause;
    snprintf(message->text, sizeof message->text, "%s", text);
    pthread_mutex_unlock(&messages.lock);
    return (status)serial << 32 | (uint32_t)code;
}

// Call with `messages.lock`. NULL for a bare class, and for a message that later ones have replaced.
static const struct kept_message *find(status result)
{
    uint32_t serial = (uint32_t)(result >> 32);
    return serial && kept[serial % KEPT_MESSAGES].serial == serial ? &kept[serial % KEPT_MESSAGES] : NULL;
}

static void copy_text(status result, char text[MESSAGE_BYTES])
{
    pthread_mutex_lock(&messages.lock);
    const struct kept_message *message = find(result);
    snprintf(text, MESSAGE_BYTES, "%s", message ? message->text : "");
    pthread_mutex_unlock(&messages.lock);
}

status fail(int code, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return keep(code, code, text);
}

status fail_because(int code, status cause)
{
    char text[MESSAGE_BYTES];
    copy_text(cause, text);
    return keep(code, status_cause(cause), text);
}

int status_cause(status result)
{
    pthread_mutex_lock(&messages.lock);
    const struct kept_message *message = find(result);
    int cause = message ? message->cause : status_code(result);
    pthread_mutex_unlock(&messages.lock);
    return cause;
}

// A thread's copies are on the heap, since dlopen has little room for a library's thread-local data.
static void make_copies_key(void)
{
    pthread_key_create(&messages.copies_key, free);
}

const char *status_message(status result)
{
    static THREAD_LOCAL unsigned reads;
    pthread_once(&messages.once, make_copies_key);
    char(*copies)[MESSAGE_BYTES] = pthread_getspecific(messages.copies_key);
    if (!copies)
        pthread_setspecific(messages.copies_key, copies = malloc(COPIES_PER_THREAD * sizeof *copies));
    if (!copies)
        return "";
    char *copy = copies[reads++ % COPIES_PER_THREAD];
    copy_text(result, copy);
    return copy;
}

void die(const char *format, ...)
{
    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    supervisor_abort(1, message);
}
