// Making text, for reports and profiles.
#pragma once

#include "base/status.h"

#include <jansson.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>

// A string of any length, which one thread writes with stdio.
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

// How many bytes the character at `text` has, or 0 if they are not UTF-8.
static inline size_t character_bytes(const char *text)
{
    for (size_t bytes = 1; bytes <= 4 && text[bytes - 1]; bytes++) {
        json_auto_t *character = json_stringn(text, bytes);
        if (character)
            return bytes;
    }
    return 0;
}

// Changes `text` in place. Names come from the program, so they may hold control characters or broken UTF-8.
static inline char *make_printable(char *text, bool has_lines)
{
    for (char *at = text; *at;) {
        unsigned char first = (unsigned char)*at;
        bool is_control = (first < ' ' && !(has_lines && first == '\n')) || first == 127;
        size_t bytes = is_control ? 0 : first < 127 ? 1 : character_bytes(at);
        if (bytes == 0)
            *at++ = '?';
        at += bytes;
    }
    return text;
}

// Frees `text`.
static inline json_t *json_printable(char *text, bool has_lines)
{
    json_t *string = json_string(make_printable(text, has_lines));
    free(text);
    return string;
}
