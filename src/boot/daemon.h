// What the files of this folder share: the connection to the host's daemon.
#pragma once

#include "boot/protocol.h"

// Sends NOTE_HELLO, and waits until the reply can be read. It changes no state. `job_id`, unless 0, is the id
// that this rank may already be using.
void daemon_greet(int connection, int rank, uint32_t job_id);

// Reads and applies the reply to daemon_greet. `adopted`: the daemon is not this rank's parent.
status daemon_join(int connection, int rank, bool adopted);

void daemon_tell(int32_t kind, int value, const void *data, size_t bytes);

// In request.c
void request_take_answer(const struct note *note);

// Sends NOTE_ARRIVE.
void daemon_enter_barrier(int32_t kind, const void *address, size_t bytes);

// Sleeps until the daemon sends a note, and handles it. False if none can come any more.
bool daemon_await_note(void);

// Handles NOTE_RELEASE and NOTE_ADDRESS.
void addresses_take_note(const struct note *note);
