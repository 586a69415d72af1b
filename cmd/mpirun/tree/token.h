// Passes the launch token to a proxy, as text: on its standard input, or in a private file where the batch
// system passes no input on.
#pragma once

#include "base/status.h"

const char *token_text(void);

// Reads the token from `file`, or from standard input if that is NULL. Dies if it cannot.
void token_read(const char *file);

// `host` is this host's name. token_file is NULL until this has been called.
status token_write_file(const char *host);
const char *token_file(void);
void token_remove_file(void);
