// One call that reads or writes, from its checked arguments to its status.
#pragma once

#include "io/file.h"

struct file_access {
    struct file *file;
    bool writing, collective;
    // Why the call cannot go ahead. It then has no data, but a collective one still tells the other ranks.
    status error;
    void *base;
    struct datatype *type, *stored_type;
    int64_t offset, bytes; // in the view
    int64_t moved;         // bytes of the view
};

// Sets the data, and holds the type until the access is run or started.
status file_access_set_data(struct file_access *access, const void *base, int64_t count,
                            struct datatype *type);

// `message_status` may be NULL.
status file_access_run(struct file_access *access, struct message_status *message_status);

// Fails only with the access's own error, and then gives no request.
// `may_wait` says that the call may wait for other ranks, as the beginning of a split collective may.
status file_access_start(struct file_access *access, bool may_wait, struct request **request);
