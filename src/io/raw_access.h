// The two ways to move bytes between memory and a view: independent I/O, and two-phase collective I/O.
#pragma once

#include "io/file.h"

// An access that needs no conversion. `moved` counts the bytes done, and stops short at the end of the file.
struct raw_access {
    struct file *file;
    bool writing;
    struct buffer data;
    int64_t offset, moved;
};

status independent_io(struct raw_access *access);

// Collective. A rank that has failed still takes part, with its error and no data.
status collective_io(struct raw_access *access, status error);
