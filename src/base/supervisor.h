// The process that reports this one's failure, such as a rank's daemon. Without one, messages go to stderr.
#pragma once

#include "base/note.h"

struct supervisor {
    int socket;        // for notes, or -1
    bool must_wait;    // after a failure, this process stays until it gets NOTE_END
    char speaker[320]; // starts a message on stderr, such as "rank 3 on node2: "
};
INTERNAL struct supervisor supervisor;

// Flushes stdout, so that the program's output comes first, and then sends or prints the text.
void supervisor_tell(int32_t kind, int value, const char *text);

// Returns the value of NOTE_END, or 0 if the supervisor exits without sending one.
int supervisor_await_end(void);

_Noreturn void supervisor_abort(int exit_status, const char *message);

// Flushes stdout unless another thread holds its lock, which that thread may never release.
void stdout_try_flush(void);
