// The daemon's child that runs the PMIx library's server, and the notes (base/note.h) that the two
// exchange.
#pragma once

#include "base/compiler.h"
#include "base/dependencies.h"

#if HAVE_PMIX
#include <pmix_version.h>
#endif

#define PMIX_DAEMONS "dunlin-daemons" // the servers' namespace, in which a host's number is its rank

enum pmix_note_kind {
    // From the server, besides NOTE_ABORT
    PMIX_NOTE_READY,     // value: its loopback port
    PMIX_NOTE_FINALIZED, // value, here and in the next two: the rank
    PMIX_NOTE_ABORT,     // data: the code, as an int
    PMIX_NOTE_UNSERVED,  // text: the request
    PMIX_NOTE_FENCE,     // value: a serial number; data: struct pmix_fence; file: this host's data

    // From the daemon
    PMIX_NOTE_FENCED, // value: that serial number; file: the data of all hosts
};

struct pmix_fence {
    int32_t tag, host_count;
};

// Call it after fork. It removes the ranks' temporary files and exits when the daemon closes the socket.
_Noreturn void pmix_server_run(int socket);
