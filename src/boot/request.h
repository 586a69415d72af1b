// Requests to the launcher, which protocol.h lists. A singleton's first request starts a launcher, and
// boot_descriptor then changes from -1 to its socket.
#pragma once

#include "base/list.h"
#include "base/status.h"

// The caller keeps this in place until boot_poll has set `is_answered`.
struct boot_request {
    bool is_answered, is_granted;
    char answer[MPI_MAX_PORT_NAME]; // or why it was denied
    struct list link;
    int32_t serial;
};

// NULL ends `words`.
status boot_request_send(struct boot_request *request, const char *const *words);
