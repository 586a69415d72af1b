#include "mpirun/job/reply.h"

#include "base/memory.h"
#include "mpirun/tree/tree.h"

#include <string.h>

static void reply(const struct requester *requester, enum tree_packet_kind kind, const char *text)
{
    tree_send(&(struct tree_packet){.kind = kind,
                                    .host = requester->host,
                                    .rank = requester->rank,
                                    .value = requester->serial,
                                    .data = text,
                                    .bytes = (uint32_t)strlen(text)});
}

void reply_grant(const struct requester *requester, const char *text)
{
    reply(requester, PACKET_GRANTED, text);
}

void reply_deny(const struct requester *requester, const char *format, ...)
{
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    reply(requester, PACKET_DENIED, text);
}
