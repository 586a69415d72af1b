#include "check/findings.h"

#include "base/map.h"
#include "base/memory.h"
#include "boot/findings.h"
#include "boot/protocol.h"
#include "engine/backtrace.h"
#include "engine/worker.h"

enum { CALLERS_SHOWN = 2 };

static struct call_site *find_site(uint64_t key, bool with_callers)
{
    static struct map sites;
    struct call_site *site = map_get(&sites, key);
    if (likely(site))
        return site;
    struct backtrace trace;
    backtrace_record_caller(&trace);
    if (!with_callers)
        trace.count = (uint32_t)smaller(trace.count, 1);
    SCOPED char *where = source_of_call(&trace, CALLERS_SHOWN);
    site = allocate_zeroed(1, sizeof *site);
    site->is_scripted = *trace.script_line;
    snprintf(site->caller.text, sizeof site->caller.text, "%s%s%s", current_call.name, *where ? " at " : "",
             where);
    site->caller.rank = job.rank;
    site->caller.key = hash_text(0, site->caller.text);
    map_put(&sites, key, site);
    return site;
}

struct call_site *call_site_now(const struct caller **caller)
{
    uint64_t key = hash_mix((uintptr_t)current_call.return_address, (uintptr_t)current_call.name);
    struct call_site *site = find_site(key, false), *detailed = site;
    if (site->is_scripted || site->calls < FIRST_CALLS)
        detailed = find_site(hash_mix(key, backtrace_hash()), true);
    if (site->is_scripted)
        site = detailed;
    detailed->caller.key = site->caller.key;
    site->calls++;
    *caller = &detailed->caller;
    return site;
}

// glibc lets an exit handler call exit: the remaining handlers run, and the last status counts.
static void fail_at_exit(int exit_status, UNUSED void *subject)
{
    if (exit_status == 0)
        exit(1);
}

static char *line_for(const struct caller *caller)
{
    return caller ? format_string("\n  rank %d: %.*s", caller->rank, (int)sizeof caller->text, caller->text)
                  : duplicate_string("");
}

void report_mistake(enum severity severity, const struct caller *first, const struct caller *second,
                    const char *format, ...)
{
    static struct map reported;
    static bool will_fail;
    uint64_t key = hash_text(first->key + (second ? second->key : 0) + severity, format);
    if (map_put(&reported, key, &reported))
        return;
    SCOPED char *text = NULL;
    FORMAT_ARGUMENTS(text, format);
    SCOPED char *first_line = line_for(first);
    SCOPED char *second_line = line_for(second);
    SCOPED char *message =
        format_string("%s: %s%s%s", severity == ERROR ? "error" : "note", text, first_line, second_line);
    boot_report_finding(key, severity == ERROR, message);
    // Without mpirun, only the rank's own exit status can show the error.
    if (severity == ERROR && !will_fail && !getenv(SOCKET_VARIABLE))
        will_fail = on_exit(fail_at_exit, NULL) == 0;
}
