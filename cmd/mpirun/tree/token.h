// The launch token's way to a proxy, as text: on its standard input, or in a private file where the batch
// system passes no input on.
#pragma once

#include "base/status.h"

const char *token_text(void);

// From standard input if `file` is NULL. Dies if it cannot.
void token_read(const char *file);

// `host` is this one's name. token_file is NULL until this has been called.
status token_write_file(const char *host);
const char *token_file(void);
void token_remove_file(void);
