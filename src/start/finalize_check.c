#include "start/finalize_check.h"

#include "base/memory.h"
#include "boot/findings.h"
#include "p2p/explain.h"
#include "p2p/p2p.h"

enum { REQUESTS_SHOWN = 4 };

static void describe_request(const struct request *request, FILE *out)
{
    const struct request_type *type = request->type;
    bool receives = type->describe == p2p_describe_receive, sends = type->describe == p2p_describe_send;
    fputs(type->start        ? "MPI_Start "
          : receives         ? "MPI_Irecv "
          : sends            ? "a nonblocking send "
          : type->collective ? "a nonblocking collective "
                             : "a request ",
          out);
    // Only a send or a receive can still describe itself once it is done.
    if (receives || sends || !request->done)
        type->describe(request, out);
}

static void list_open_requests(FILE *out)
{
    int count = 0;
    for (uint32_t i = 0; i < slabs[OBJECT_REQUEST].count; i++) {
        const struct request *request = (const struct request *)slabs[OBJECT_REQUEST].objects[i];
        if (!request->object.handles || !request->active || request->status.cancelled ||
            request->type->completed_by_program || ++count > REQUESTS_SHOWN)
            continue;
        fputs("has not completed ", out);
        describe_request(request, out);
        fputc('\n', out);
    }
    if (count > REQUESTS_SHOWN)
        fprintf(out, "has not completed %d more\n", count - REQUESTS_SHOWN);
}

static void warn(const char *heading, void (*list)(FILE *out))
{
    char lines[2048] = "";
    FILE *out = fmemopen(lines, sizeof lines - 1, "w");
    if (!out)
        return;
    list(out);
    fclose(out);
    if (!*lines)
        return;
    SCOPED char *text =
        format_string("warning: MPI_Finalize found %s; mpirun --check gives their lines", heading);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n")) && *line;) {
        SCOPED char *before = text;
        text = format_string("%s\n  rank %d %s", before, job.rank, line);
    }
    boot_report_finding(hash_text(0, heading), false, text);
}

void finalize_check(void)
{
    warn("messages that were never received", p2p_list_unreceived);
    warn("requests that were never completed", list_open_requests);
}
