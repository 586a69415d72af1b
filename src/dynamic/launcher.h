// Asking something of the launcher. boot/protocol.h lists the requests.
#pragma once

#include "base/status.h"

// Makes progress until the answer has come. NULL ends `words`. Any failure has `error_class`. `answer` may be
// NULL.
status launcher_request(const char *const *words, int error_class, char answer[MPI_MAX_PORT_NAME]);
