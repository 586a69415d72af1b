// Making text, for reports, profiles and orders.
#pragma once

#include "base/status.h"

#include <jansson.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>

// Of any length, written with stdio by one thread.
struct text {
    char *characters; // complete once the stream is closed; the caller frees them
    size_t bytes;
};

static inline FILE *text_open(struct text *text)
{
    FILE *out = open_memstream(&text->characters, &text->bytes);
    if (!out)
        die("out of memory");
    __fsetlocking(out, FSETLOCKING_BYCALLER);
    return out;
}

// Takes over `text`. Names come from the program, so they may hold anything, and JSON holds only UTF-8.
static inline json_t *json_printable(char *text, bool has_lines)
{
    json_t *as_it_is = json_string(text);
    for (unsigned char *at = (unsigned char *)text; *at; at++)
        if ((*at < ' ' && !(has_lines && *at == '\n')) || *at == 127 || (*at > 127 && !as_it_is))
            *at = '?';
    json_decref(as_it_is);
    json_t *string = json_string(text);
    free(text);
    return string;
}
