// What error codes mean. The library's own codes are plain classes; the program adds more above
// MPI_ERR_LASTCODE.
#pragma once

#include "base/callback.h"

// -1 for a number that is not an error code.
int error_class_of(int code);

// Writes the class's name, and the failure's cause or else what the class means.
void error_describe(status error, char *text, size_t room);

// Notes an error that the program is about to get, so that error_string can give its cause.
void error_remember(status error);

// As MPI_Error_string: with the cause of this thread's latest error of that class, if there was one lately.
void error_string(int code, char text[MPI_MAX_ERROR_STRING]);

// MPI_LASTUSEDCODE.
INTERNAL struct attribute_value last_used_code;

int error_add_class(void);
status error_add_code(int class, int *code);
status error_remove(int code, bool is_class);

// NULL removes the string.
status error_set_string(int code, const char *string);
