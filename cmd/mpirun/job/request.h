// What a rank may ask of mpirun: the other side of boot/request.h.
#pragma once

#include "mpirun/tree/packet.h"
#include "mpirun/words.h"

struct asker {
    int host, rank, serial;
};

// False if the packet is malformed.
bool request_take(const struct packet *request);

// Each request gets one of these.
void request_grant(const struct asker *asker, const char *text);
PRINTF_LIKE(2) void request_deny(const struct asker *asker, const char *format, ...);
