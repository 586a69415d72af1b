// The two ways to move bytes between memory and a view: each rank by itself, or all through aggregators.
#pragma once

#include "io/file.h"

// Bytes that need no conversion. `moved` grows as they go, and stops short at the end of the file.
struct portion {
    struct file *file;
    bool writing;
    struct buffer data;
    int64_t offset, moved;
};

status portion_move_alone(struct portion *portion);

// Collective. A rank that has failed still takes part, with its error and no data.
status portion_move_together(struct portion *portion, status error);
