// How every function in the library reports failure.
//
// A status is OK, or an error code together with a message, formatted where the error arose. The core uses
// the standard ABI's values for all MPI constants; the bindings translate for the other ABIs.
#pragma once

#include "base/compiler.h"
#include "base/constants.h"

// The low half is the code, so a bare error class is a status too. The high half identifies the message.
typedef int64_t status;
enum { OK = 0 };

// The message gives the cause and the values; whoever prints it adds the rank, host and call.
COLD PRINTF_LIKE(2) status fail(int code, const char *format, ...);

// For a call that must return `code` whatever went wrong. It keeps the message and the code of `cause`.
COLD status fail_because(int code, status cause);

// The code of what went wrong in the first place.
int status_cause(status result);

static inline int status_code(status result)
{
    return (int)(uint32_t)result;
}

// Empty for a bare class, and for a failure so old that later ones took its place. The text stays valid until
// this thread's eighth call after this one.
const char *status_message(status result);

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        status tried_ = (call);                                                                              \
        if (unlikely(tried_))                                                                                \
            return tried_;                                                                                   \
    } while (0)

// For work that must go on after a failure.
static inline void keep_first_error(status *kept, status error)
{
    if (!*kept)
        *kept = error;
}

// Ends the process, for what no caller could handle. Its supervisor then ends the whole job.
_Noreturn COLD PRINTF_LIKE(1) void die(const char *format, ...);

static inline void die_on_error(status result)
{
    if (result)
        die("%s", status_message(result));
}
