#include "mpirun/job/request.h"

#include "mpirun/job/names.h"
#include "mpirun/job/spawn.h"

#include <string.h>

bool request_take(const struct tree_packet *request)
{
    struct requester requester = {request->host, request->rank, request->value};
    SCOPED_STRINGS words = words_split(request->data, request->bytes);
    if (words.count < 3)
        return false;
    const char *verb = words.items[0];
    if (strcmp(verb, "publish") == 0)
        names_publish(&requester, words.items[1], words.items[2]);
    else if (strcmp(verb, "unpublish") == 0)
        names_unpublish(&requester, words.items[1], words.items[2]);
    else if (strcmp(verb, "lookup") == 0)
        names_look_up(&requester, words.items[1]);
    else if (strcmp(verb, "connection") == 0)
        spawn_note_connection(&requester, (uint32_t)strtoul(words.items[1], NULL, 10),
                              strcmp(words.items[2], "open") == 0);
    else
        return strcmp(verb, "spawn") == 0 && spawn_start(&requester, &words);
    return true;
}
