#include "boot/request.h"

#include "base/memory.h"
#include "boot/daemon.h"
#include "boot/foreign.h"

#include <stdio.h>
#include <string.h>

static struct list unanswered = EMPTY_LIST(unanswered);

status boot_request_send(struct boot_request *request, const char *const *words)
{
    static uint32_t sent;
    size_t bytes = 0;
    for (const char *const *word = words; *word; word++)
        bytes += strlen(*word) + 1;
    if (bytes > NOTE_BYTES_MAX)
        return fail(MPI_ERR_ARG, "the call's strings have %zu bytes, and the limit is %d", bytes,
                    NOTE_BYTES_MAX);
    if (boot_descriptor() < 0)
        TRY(foreign_adopt_singleton());
    SCOPED char *joined = allocate(bytes);
    for (char *end = joined; *words; words++)
        end = stpcpy(end, *words) + 1;
    *request = (struct boot_request){.serial = (int32_t)sent++};
    list_append(&unanswered, &request->link);
    daemon_tell(NOTE_REQUEST, request->serial, joined, bytes);
    return OK;
}

void request_take_answer(const struct note *note)
{
    list_each(link, &unanswered) {
        struct boot_request *request = container_of(link, struct boot_request, link);
        if (request->serial != note->value)
            continue;
        list_remove(link);
        snprintf(request->answer, sizeof request->answer, "%s", (const char *)note->data);
        request->is_granted = note->kind == NOTE_GRANTED;
        request->is_answered = true;
        return;
    }
}
