// Answers to what a rank has asked of mpirun. Each request gets exactly one.
#pragma once

#include "base/compiler.h"

struct requester {
    int host, rank, serial;
};

void reply_grant(const struct requester *requester, const char *text);
PRINTF_LIKE(2) void reply_deny(const struct requester *requester, const char *format, ...);
