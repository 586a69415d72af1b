#include "mpirun/job/spawned.h"

#include "base/memory.h"
#include "base/supervisor.h"
#include "base/text.h"
#include "boot/protocol.h"
#include "mpirun/codec.h"
#include "mpirun/host/shared.h"

#include <string.h>
#include <unistd.h>

static struct strings order; // the parent's port, in the place of the command's name, and then the arguments

char *spawned_parent_port(void)
{
    return order.count ? order.items[0] : "";
}

bool spawned_report_failure(int exit_status, const char *cause)
{
    struct note note = {.kind = NOTE_ABORT, .value = exit_status, .data = cause, .bytes = strlen(cause)};
    return order.count && note_send(STDIN_FILENO, &note);
}

void spawned_report_start(uint32_t job_id)
{
    if (order.count)
        note_send(STDIN_FILENO, &(struct note){.kind = NOTE_GRANTED, .value = (int32_t)job_id});
}

status spawned_read_plan(struct launch_plan *plan)
{
    static void *storage;
    struct note note;
    size_t bytes;
    bool has_order = note_receive(STDIN_FILENO, &note) == RECEIVED && note.file_count == 1;
    SCOPED char *packed = has_order ? shared_file_read(note.files[0], &bytes) : NULL;
    if (!packed || !codec_unpack(code_strings, &order, &storage, packed, bytes) || order.count == 0)
        return fail(MPI_ERR_ARG, SPAWNED_OPTION " is only for mpirun's own use");
    supervisor.socket = STDIN_FILENO;
    TRY(plan_read(plan, order.items));
    for (int i = 0; i < plan->app_count; i++)
        for (char **word = plan->apps[i].argv; *word; word++)
            *word += strlen(PROGRAM_WORD_MARK);
    return OK;
}
