#include "mpirun/job/request.h"

#include "base/memory.h"
#include "mpirun/job/names.h"
#include "mpirun/job/spawn.h"
#include "mpirun/tree/tree.h"

#include <string.h>

static void reply(const struct asker *asker, enum packet_kind kind, const char *text)
{
    tree_send(&(struct packet){.kind = kind,
                               .host = asker->host,
                               .rank = asker->rank,
                               .value = asker->serial,
                               .data = text,
                               .bytes = (uint32_t)strlen(text)});
}

void request_grant(const struct asker *asker, const char *text)
{
    reply(asker, PACKET_GRANTED, text);
}

void request_deny(const struct asker *asker, const char *format, ...)
{
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    reply(asker, PACKET_DENIED, text);
}

bool request_take(const struct packet *request)
{
    struct asker asker = {request->host, request->rank, request->value};
    SCOPED_STRINGS words = words_split(request->data, request->bytes);
    if (words.count < 3)
        return false;
    const char *verb = words.items[0];
    if (strcmp(verb, "publish") == 0)
        names_publish(&asker, words.items[1], words.items[2]);
    else if (strcmp(verb, "unpublish") == 0)
        names_unpublish(&asker, words.items[1], words.items[2]);
    else if (strcmp(verb, "lookup") == 0)
        names_look_up(&asker, words.items[1]);
    else if (strcmp(verb, "connection") == 0)
        spawn_note_connection(&asker, (uint32_t)strtoul(words.items[1], NULL, 10),
                              strcmp(words.items[2], "open") == 0);
    else
        return strcmp(verb, "spawn") == 0 && spawn_start(&asker, &words);
    return true;
}
