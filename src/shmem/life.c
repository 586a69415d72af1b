// Starting and ending OpenSHMEM, which counts as one MPI session.
#include "base/memory.h"
#include "boot/end_job.h"
#include "coll/coll.h"
#include "engine/backtrace.h"
#include "engine/job_barrier.h"
#include "p2p/p2p.h"
#include "profile/control.h"
#include "shmem/state.h"
#include "start/library.h"
#include "transport/fabric.h"

#include <ctype.h>
#include <unistd.h>

struct shmem_state shmem;
static int init_count;
static pid_t own_process;

// ---- Environment variables

// The standard's deprecated names start with SMA_.
static const char *variable(const char *name)
{
    SCOPED char *current = format_string("SHMEM_%s", name);
    SCOPED char *deprecated = format_string("SMA_%s", name);
    return getenv(current) ? getenv(current) : getenv(deprecated);
}

// A number that may have a fraction, and then perhaps a unit, such as "1.5G" or "20 kb".
static size_t heap_limit(void)
{
    static const char units[] = "bkmgt";
    const char *text = variable("SYMMETRIC_SIZE");
    text = text ? text : variable("SYMMETRIC_HEAP_SIZE"); // Open MPI's
    if (!text || !*text)
        return 0;
    char *end = NULL;
    double bytes = strtod(text, &end);
    const char *rest = end + strspn(end, " \t\r");
    const char *unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : units;
    if (end == text || !unit || !(bytes >= 0 && bytes < 1e18 / (double)(1L << 10 * (unit - units))))
        refuse("SHMEM_SYMMETRIC_SIZE is \"%.100s\", and should be a size such as 512M or 1.5G", text);
    return (size_t)(bytes * (double)(1L << 10 * (unit - units))) + 1;
}

static void print_wanted_information(size_t limit)
{
    if (job.rank == 0 && (variable("VERSION") || variable("INFO")))
        printf("%s %s, OpenSHMEM %d.%d\n", SHMEM_VENDOR_STRING, DUNLIN_VERSION, SHMEM_MAJOR_VERSION,
               SHMEM_MINOR_VERSION);
    if (job.rank == 0 && variable("INFO"))
        printf("SHMEM_VERSION         prints the version\n"
               "SHMEM_INFO            prints this list\n"
               "SHMEM_SYMMETRIC_SIZE  the heap's size, such as 512M; if 0 below, it grows as needed (%zu)\n"
               "SHMEM_DEBUG           has each PE print where its symmetric memory lies\n",
               limit ? limit - 1 : 0);
    for (int i = 0; variable("DEBUG") && i < shmem.segment_count; i++)
        fprintf(stderr, "PE %d: %zu symmetric bytes at %p, which %d of %d PEs map\n", job.rank,
                shmem.segments[i].bytes, (void *)shmem.segments[i].base, shmem.host->size, job.size);
}

// ---- Starting and ending

static void finalize(struct entry entry)
{
    ENTER(entry);
    engine_hold(EVERY_WORKER);
    scope_record_all(&scope, shmem.world, 0);
    complete_accesses();
    must(coll_barrier(shmem.world));
    shmem.quick_pes = 0;
    segments_close();
    heap_close();
    teams_close();
    // A PE keeps serving the others until all of them have sent everything.
    p2p_flush();
    boot_barrier_begin();
    job_barrier_wait("until every PE has called it");
    shmem.stage = SHMEM_FINALIZED;
    library_close(true);
}

// Programs from before OpenSHMEM 1.2 have no shmem_finalize, and Open MPI lets later ones omit it too.
static void finalize_at_exit(int exit_status, UNUSED void *unused)
{
    static const struct routine routine = {.name = "shmem_finalize"};
    if (exit_status != 0 || shmem.stage != SHMEM_RUNS || getpid() != own_process || !engine_lock_at_exit())
        return;
    engine_unlock();
    fflush(stdout);
    finalize((struct entry){&routine, NULL});
}

static void start(int level)
{
    must(library_open(level == SHMEM_THREAD_MULTIPLE ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE));
    boot_require_all_ranks();
    must(fabric_await_network());
    shmem.thread_level = level;
    size_t limit = heap_limit();
    teams_start();
    heap_open(limit);
    static_data_start();
    print_wanted_information(limit);
    own_process = getpid();
    on_exit(finalize_at_exit, NULL);
    shmem.stage = SHMEM_RUNS;
    shmem.quick_pes = job.profile ? 0 : (unsigned)job.size;
}

int dunlin_shmem_init(struct entry entry, int level, int *provided)
{
    scope_set_name(entry);
    engine_enter(EVERY_WORKER);
    if (level < SHMEM_THREAD_SINGLE || level > SHMEM_THREAD_MULTIPLE)
        refuse("%d is not a level of thread support", level);
    if (shmem.stage == SHMEM_FINALIZED)
        shmem_raise(fail(MPI_ERR_OTHER, "OpenSHMEM cannot start again after shmem_finalize"));
    if (init_count++ == 0)
        start(level);
    if (provided)
        *provided = shmem.thread_level;
    engine_unlock();
    return 0;
}

// A library and its program may each start and end OpenSHMEM.
void dunlin_shmem_finalize(struct entry entry)
{
    if (shmem.stage == SHMEM_UNUSED || (shmem.stage == SHMEM_RUNS && --init_count == 0))
        finalize(entry);
}

void dunlin_shmem_global_exit(struct entry entry, int exit_status)
{
    scope_set_name(entry);
    engine_enter(EVERY_WORKER);
    fflush(NULL);
    if (exit_status == 0)
        boot_end_job();
    boot_abort(exit_status, format_string("%s was called with status %d%s", entry.routine->name, exit_status,
                                          backtrace_call_line("called")));
}

void dunlin_shmem_query_thread(struct entry entry, int *provided)
{
    require_running(entry);
    *provided = shmem.thread_level;
}

void dunlin_shmem_get_version(UNUSED struct entry entry, int *major, int *minor)
{
    *major = SHMEM_MAJOR_VERSION;
    *minor = SHMEM_MINOR_VERSION;
}

void dunlin_shmem_get_name(UNUSED struct entry entry, char *name)
{
    memcpy(name, SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING);
}

void dunlin_shmem_pcontrol(UNUSED struct entry entry, int level)
{
    profile_control(level);
}
