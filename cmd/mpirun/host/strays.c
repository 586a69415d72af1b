#include "mpirun/host/strays.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/ancestors.h"
#include "boot/local_socket.h"
#include "mpirun/host/command.h"
#include "mpirun/host/descendants.h"
#include "mpirun/host/host.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// The pause between scans starts short, since a program on another MPI can start and end in some tens of
// milliseconds. It grows with the job's age.
static const double SHORTEST_PAUSE = 0.01, LONGEST_PAUSE = 1, PAUSE_PER_SECOND = 0.01;

// A process with one of these variables is no stray: it has a launcher, ours or one that the rank started, or
// it may run alone.
static const char LAUNCHER_VARIABLES[] = "PMI_PORT=* PMI_FD=* PMIX_NAMESPACE=* DUNLIN_RUN_ALONE=*";

static int listener;
static int64_t started;

// A rank that has joined the job may start other MPI programs, which are then singletons.
static bool is_watched(const struct rank *rank)
{
    return rank->process.id && !rank->programs && !rank->reported;
}

// A process whose parent has exited, such as a Podman container or a child of setsid, becomes the daemon's
// child. Nothing then shows which rank started it, so orphans count as strays only while no rank has joined.
static bool are_orphans_watched(void)
{
    for (const struct rank *rank = host.ranks; rank < host.ranks + host.rank_count; rank++)
        if (rank->programs || rank->reported)
            return false;
    return true;
}

// NULL for an orphan.
static struct rank *owner_of(pid_t process)
{
    for (; process > 1 && process != getpid(); process = ancestors_parent_of(process))
        for (struct rank *rank = host.ranks; rank < host.ranks + host.rank_count; rank++)
            if (rank->process.id == process)
                return rank;
    return NULL;
}

static bool uses_dunlin(pid_t process)
{
    return process_has_loaded(process, "/libdunlin_") || process_has_loaded(process, "/libmpi_abi.so");
}

// /proc shows no environment during exec, and rubbish once a program has set its title. Neither is a stray.
static bool lacks_job_variables(pid_t process)
{
    size_t bytes;
    SCOPED char *entries = process_read(process, "environ", &bytes);
    bool has_dunlins = false;
    for (const char *entry = entries; entries && entry < entries + bytes; entry += strlen(entry) + 1) {
        if (!strchr(entry, '=') || text_is_among(entry, LAUNCHER_VARIABLES))
            return false;
        has_dunlins |= text_is_among(entry, "DUNLIN_JOB_*");
    }
    return entries && !(has_dunlins && uses_dunlin(process));
}

// From another network namespace the PMIx server is unreachable, and Open MPI 5 then runs as a singleton.
static bool has_own_network(pid_t process)
{
    SCOPED char *path = format_string("/proc/%d/ns/net", process);
    struct stat own, theirs;
    return stat(path, &theirs) == 0 && stat("/proc/self/ns/net", &own) == 0 && own.st_ino != theirs.st_ino;
}

static bool is_cut_off(pid_t process)
{
    return lacks_job_variables(process) || has_own_network(process);
}

static const char *missing_docker_options(pid_t process)
{
    SCOPED_STRINGS words = process_arguments(process);
    return words.count ? command_missing_docker_options(words.items) : NULL;
}

// is_cut_off is asked twice, because a process shows no environment while it is in exec.
static bool is_stray(pid_t process)
{
    return process != getpid() && ((is_cut_off(process) && process_has_mpi(process) && is_cut_off(process)) ||
                                   process_has_mpi_as_other_user(process) || missing_docker_options(process));
}

static char *describe(pid_t stray)
{
    const char *options = missing_docker_options(stray);
    if (options)
        return format_string("a Docker container without %s, so an MPI program in it", options);
    SCOPED_STRINGS words = process_arguments(stray);
    SCOPED char *program = process_program(stray);
    const char *cause = process_has_mpi_as_other_user(stray) ? "as another user"
                        : has_own_network(stray)
                            ? "in another network namespace, where it cannot reach mpirun"
                            : "without the variables that mpirun set (env -i, --cleanenv)";
    return format_string("the MPI program %s %s, so it", *program || !words.count ? program : words.items[0],
                         cause);
}

static void report(pid_t stray)
{
    struct rank *rank = owner_of(stray);
    SCOPED char *culprit = rank ? format_string("rank %d", rank->number) : duplicate_string("a rank");
    SCOPED char *what = describe(stray);
    // Docker's client passes SIGTERM on to the container, which SIGKILL would leave running.
    kill(stray, missing_docker_options(stray) ? SIGTERM : SIGKILL);
    (rank ? rank : host.ranks)->reported = true;
    host_report(PACKET_FAILURE, 1,
                "%s on %s started %s would run as a job of one rank. If that is "
                "meant, set DUNLIN_RUN_ALONE=1 for mpirun",
                culprit, host.name, what);
}

// Each scan covers one rank's descendants, so that its cost does not grow with the ranks, which mostly run
// the same script. The first rank's turn covers all of the daemon's descendants, to find orphans.
static void look(struct trigger *trigger)
{
    static int turn;
    for (int tries = 0; tries < host.rank_count; tries++) {
        struct rank *rank = &host.ranks[turn = (turn + 1) % host.rank_count];
        if (!is_watched(rank))
            continue;
        pid_t stray =
            descendants_find(turn == 0 && are_orphans_watched() ? getpid() : rank->process.id, is_stray);
        if (stray)
            report(stray);
        double pause = SHORTEST_PAUSE + (double)(clock_now() - started) / SECOND * PAUSE_PER_SECOND;
        trigger_after(trigger, stray ? 0 : pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE);
        return;
    }
}

static bool is_below_daemon(pid_t process)
{
    while (process > 1 && process != getpid())
        process = ancestors_parent_of(process);
    return process == getpid();
}

static void take_question(UNUSED struct trigger *trigger)
{
    pid_t asker;
    int connection = local_accept(listener, &asker);
    if (connection < 0)
        return;
    const struct rank *rank = owner_of(asker);
    if (rank ? !rank->programs : are_orphans_watched() && is_below_daemon(asker))
        report(asker);
    close(connection);
}

void strays_watch(void)
{
    static struct trigger next_look = {.run = look}, asked = {.run = take_question};
    if (host.launch.facts.rank_count == 1 || settings.run_alone)
        return;
    started = clock_now();
    trigger_after(&next_look, SHORTEST_PAUSE);
    SCOPED char *name = ancestors_socket_name(getpid());
    listener = local_listen(name);
    if (listener >= 0)
        trigger_when_readable(&asked, listener);
}
