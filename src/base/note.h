// A note is one message between two processes of a host, over a socket that keeps messages apart.
#pragma once

#include "base/compiler.h"

// Each protocol numbers its own kinds from 0. These two are common to all protocols: see supervisor.h.
enum {
    NOTE_ABORT = -1, // value: the exit status; text: why
    NOTE_END = -2,   // value: the status to exit with
};

enum { NOTE_BYTES_MAX = 128 * 1024, NOTE_FILES_MAX = 3 };

struct note {
    int32_t kind, value;
    const void *data; // when received, a zero byte follows it
    size_t bytes;
    int file_count;
    int files[NOTE_FILES_MAX];
};

// Longer data is cut to NOTE_BYTES_MAX.
bool note_send(int socket, const struct note *note);

enum note_outcome { RECEIVED, NOTHING_YET, PEER_GONE };

// Never blocks. The data lasts until the next call.
enum note_outcome note_receive(int socket, struct note *note);

// Sleeps until a note comes. False if the peer has gone.
bool note_await(int socket, struct note *note);
