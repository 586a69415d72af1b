// Text of any length, written with stdio.
#pragma once

#include "base/status.h"

#include <stdio.h>

struct text {
    char *characters; // complete once the stream is closed; the caller frees them
    size_t bytes;
};

static inline FILE *text_open(struct text *text)
{
    FILE *out = open_memstream(&text->characters, &text->bytes);
    if (!out)
        die("out of memory for a report");
    return out;
}
