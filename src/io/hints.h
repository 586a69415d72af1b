// What the program may tune through a file's info.
#pragma once

#include "comm/comm.h"
#include "comm/info.h"

// If ranks differ, the last in this order wins.
enum preference { AUTOMATIC, ENABLED, DISABLED };

struct file_hints {
    int64_t aggregators, domain_bytes;
    int64_t sieve_bytes[2]; // for reading and for writing
    enum preference collective_read, collective_write, sieve_read, sieve_write;
    bool collective_buffering, sync_on_close;
    int permissions;
    struct info *in_use; // for MPI_File_get_info
};

// `hints` starts zeroed. A hint that is missing or malformed keeps its value.
void file_hints_update(struct file_hints *hints, const struct info *given, const struct comm *comm,
                       int host_count);
