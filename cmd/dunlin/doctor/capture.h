// What a child prints. It comes through a pipe, since ulimit -f would cut a file short.
#pragma once

#include "base/text.h"

struct capture {
    int pipe; // to poll; -1 once every writer has closed it
    char *text;
    size_t bytes;
};

// Returns the child's end, which the caller closes.
int capture_open(struct capture *capture);

// Reads what the child has printed so far, without waiting.
void capture_read(struct capture *capture);

// Returns all the lines that were captured.
struct strings capture_close(struct capture *capture);
