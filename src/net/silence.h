// Detects that the host at the other end of a TCP connection has stopped answering.
//
// It reads the kernel's TCP state. The peer's kernel acknowledges data, window probes and keepalives, so a
// process that computes, is stopped or does not read is never silent. A permanent TCP_USER_TIMEOUT would not
// do, because it also ends a connection whose peer does not read.
#pragma once

#include "base/compiler.h"

enum { SILENCE_WARNING_SECONDS = 25 };

// One for each socket, zeroed at first.
struct silence {
    int64_t since;                  // when a packet went unanswered, by clock_now; 0 while the host answers
    int first_tries, tries_in_time; // retransmissions and probes by then, and by silence_timeout
    bool warned, retried_late, retries_often;
};

enum silence_event {
    SILENCE_NO_CHANGE,
    SILENCE_WARNING, // it has lasted SILENCE_WARNING_SECONDS
    SILENCE_OVER,    // after a warning
    SILENCE_LOST,    // it has outlasted silence_timeout
};

// Sets keepalives. They fail an idle socket that nobody checks with ETIMEDOUT, just after silence_timeout.
void silence_prepare(int socket);

// Call it about once a second.
enum silence_event silence_check(struct silence *silence, int socket);

// True once the silence has lasted 3 s. A new socket may find another rail, and is not held back by the old
// one's long gaps between retries.
bool silence_calls_for_new_socket(const struct silence *silence);
