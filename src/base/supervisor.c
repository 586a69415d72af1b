#include "base/supervisor.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct supervisor supervisor = {.socket = -1};

void stdout_try_flush(void)
{
    if (ftrylockfile(stdout) == 0) {
        fflush(stdout);
        funlockfile(stdout);
    }
}

void supervisor_tell(int32_t kind, int value, const char *text)
{
    stdout_try_flush();
    struct note note = {.kind = kind, .value = value, .data = text, .bytes = strlen(text)};
    if (supervisor.socket < 0 || !note_send(supervisor.socket, &note))
        dprintf(STDERR_FILENO, "dunlin: %s%s\n", supervisor.speaker, text);
}

int supervisor_await_end(void)
{
    for (struct note note; supervisor.socket >= 0 && note_await(supervisor.socket, &note);)
        if (note.kind == NOTE_END)
            return note.value;
    return 0;
}

void supervisor_abort(int exit_status, const char *message)
{
    supervisor_tell(NOTE_ABORT, exit_status, message);
    if (supervisor.must_wait)
        supervisor_await_end();
    _exit(exit_status);
}
