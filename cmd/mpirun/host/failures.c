#include "mpirun/host/failures.h"

#include "base/memory.h"
#include "base/settings.h"
#include "engine/wait_table.h"
#include "mpirun/hangs/hangs.h"
#include "mpirun/host/deaths.h"
#include "mpirun/host/shared.h"
#include "mpirun/host/streams.h"

#include <signal.h>
#include <sys/wait.h>

// How long to wait for the exit status once an MPI program's connection has closed. A wrapper script may exit
// at once or never. If the program was the rank's own process, the status comes soon, unless it has called
// exec.
static const double SECONDS_FOR_WRAPPER = 0.3, SECONDS_FOR_OWN_PROCESS = 3;

// The backtrace can take seconds, so the crash is announced first. Otherwise mpirun would report its
// consequences on other hosts as the cause.
static void report_crash(const struct rank *rank, enum tree_packet_kind kind, int signal_number)
{
    SCOPED char *heading = format_string("rank %d on %s was killed by %s", rank->number, host.name,
                                         describe_signal(signal_number));
    if (kind != PACKET_DEATH_REPORT)
        host_report(PACKET_CRASH, 128 + signal_number, "%s", heading);
    SCOPED char *backtrace = hangs_explain_crash(wait_entry(rank));
    host_report(kind == PACKET_DEATH_REPORT ? kind : PACKET_FAILURE, 128 + signal_number, "%s\n%s", heading,
                backtrace ? backtrace : "");
}

static void report_failure(struct rank *rank, enum tree_packet_kind kind, int exit_status, const char *what,
                           const char *when)
{
    if (rank->reported || host.ending)
        return;
    if (kind == PACKET_FAILURE && settings.fault_tolerance && rank->was_in_use) {
        // A program that has outlived its script must be gone before the others are told so.
        if (rank->client && !host.adopts && !rank->vanished.event && kill(rank->program, SIGKILL) == 0) {
            failures_lose_program(rank, rank->program);
            return;
        }
        kind = PACKET_DEATH_REPORT;
        deaths_announce(rank);
    }
    rank->reported = true;
    host.failed |= kind == PACKET_FAILURE;
    streams_drain(rank);
    // The library records a crash in shared memory, so this works even if the daemon is not its parent.
    int crash = ((const struct wait_entry *)wait_entry(rank))->crash.signal;
    if (crash > 0 && crash < NSIG)
        report_crash(rank, kind, crash);
    else
        host_report(kind, exit_status ? exit_status : 1, "rank %d on %s %s%s", rank->number, host.name, what,
                    when);
}

static void report_vanished(struct trigger *trigger)
{
    report_failure(container_of(trigger, struct rank, vanished), PACKET_FAILURE, 1, "ended",
                   " without calling MPI_Finalize");
}

void failures_lose_program(struct rank *rank, pid_t program)
{
    rank->vanished.run = report_vanished;
    trigger_after(&rank->vanished,
                  program == rank->process.id ? SECONDS_FOR_OWN_PROCESS : SECONDS_FOR_WRAPPER);
}

// mpirun needs only the exited rank that ran the fewest MPI programs, to tell whether others would wait for
// it in MPI_Init.
static void report_exit(const struct rank *rank)
{
    static int fewest = INT32_MAX;
    if (rank->programs < fewest) {
        fewest = rank->programs;
        host_send((struct tree_packet){.kind = PACKET_EXITED, .rank = rank->number, .value = fewest});
    }
}

void failures_check_exit(struct rank *rank, int wait_status)
{
    int exit_status = exit_status_of(wait_status);
    if (WIFSIGNALED(wait_status))
        report_failure(rank, PACKET_FAILURE, exit_status, describe_end(wait_status), "");
    else if (rank->in_use)
        report_failure(rank, PACKET_FAILURE, exit_status, describe_end(wait_status),
                       " without calling MPI_Finalize");
    else if (exit_status && !settings.abort_on_nonzero && !host.ending)
        host_report(PACKET_WARNING, false, "rank %d on %s %s", rank->number, host.name,
                    describe_end(wait_status));
    else if (exit_status)
        report_failure(rank, rank->programs ? PACKET_LATE_FAILURE : PACKET_FAILURE, exit_status,
                       describe_end(wait_status), "");
    if (!host.ending)
        report_exit(rank);
}

void failures_check_adopted(struct rank *rank, bool called_exit)
{
    if (rank->in_use)
        report_failure(rank, PACKET_FAILURE, 1, called_exit ? "exited" : "died",
                       " without calling MPI_Finalize");
}
