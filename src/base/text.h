// Reading what people type: files of lines, lists, numbers and misspelt names.
#pragma once

#include "base/status.h"

// A growing array of strings, which it does not own. Zeroed when empty, and otherwise NULL-terminated.
struct strings {
    char **items;
    int count;
};

void strings_add(struct strings *strings, char *item);

// Splits a copy of `text` at `separators`, trims the pieces and drops the empty ones. Free it with
// strings_free.
struct strings text_split(const char *text, const char *separators);
void strings_free(struct strings *strings);
#define SCOPED_STRINGS __attribute__((cleanup(strings_free))) struct strings

// Cuts the white space off both ends, in place.
char *text_trim(char *text);

// Returns what follows `prefix`, or NULL if `text` starts otherwise.
const char *text_after(const char *text, const char *prefix);

// Whether all of `text` is a decimal number from `low` to `high`.
bool text_to_int(const char *text, int low, int high, int *number);

// The same, with a failure that starts with `where`.
status text_parse_int(const char *text, int low, int high, int *number, const char *where);

// Whether `word` matches one of the shell patterns in `patterns`, which spaces separate.
bool text_is_among(const char *word, const char *patterns);

// A search for the candidate that is fewest edits from `name`. Start with the other members zeroed.
struct nearest {
    const char *name;
    char best[128];
    int distance;
};

// Spaces separate the candidates; patterns among them are passed over.
void nearest_consider(struct nearest *nearest, const char *candidates);

// Calls `handle` for each line that holds more than a comment, trimmed. `where` is "PATH, line N".
typedef status line_handler(void *context, char *line, const char *where);
status text_read_lines(const char *path, line_handler *handle, void *context);

// The same for a file that may also have C's two kinds of comment, as a hostfile may.
status text_read_lines_with_c_comments(const char *path, line_handler *handle, void *context);
