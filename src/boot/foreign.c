#include "boot/foreign.h"

#include "base/clock.h"
#include "base/install.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/thread.h"
#include "boot/ancestors.h"
#include "boot/daemon.h"
#include "boot/late.h"
#include "boot/liveness.h"
#include "boot/local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sodium/randombytes.h>
#include <sodium/utils.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NAME_DIGITS = 16, CONNECT_TRIES = 1000, SECONDS_BEFORE_LATE = 1 };

// The contact string is these three fields, one after another.
struct contact {
    char name[NAME_DIGITS], token[TOKEN_DIGITS];
    char address[CONTACT_BYTES - NAME_DIGITS - TOKEN_DIGITS];
};

int number_in_variable(const char *name, int otherwise)
{
    const char *text = getenv(name);
    int number;
    return text && text_to_int(text, 0, INT32_MAX, &number) ? number : otherwise;
}

int foreign_rank(void)
{
    static const char *const variables[] = {RANK_VARIABLE, "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
    int rank = -1;
    for (size_t i = 0; rank < 0 && i < LENGTH(variables); i++)
        rank = number_in_variable(variables[i], -1);
    return (int)larger(rank, 0);
}

void await_other_ranks(int descriptor, int rank)
{
    // Ranks 0 and 1 both warn, since either may be the one that is missing.
    if (!liveness_await(descriptor, clock_now() + settings.join_timeout * SECOND) && rank < 2)
        dprintf(STDERR_FILENO,
                "dunlin: rank %d on %s: has waited %d s in MPI_Init for ranks that have not called it\n",
                rank, boot_host_name(0), (int)settings.join_timeout);
    liveness_await(descriptor, INT64_MAX);
}

// ---- Starting mpirun

static int spawn_mpirun(char *const *argv, int channel, int listener)
{
    SCOPED_STRINGS environment = settings_export();
    for (char **entry = environ; entry && *entry; entry++)
        strings_add(&environment, duplicate_string(*entry));

    // Both are first copied to higher numbers, so that one dup2 cannot overwrite the other's source.
    int copies[] = {fcntl(channel, F_DUPFD_CLOEXEC, PASSED_DESCRIPTOR + 1),
                    fcntl(listener, F_DUPFD_CLOEXEC, PASSED_DESCRIPTOR + 1)};
    posix_spawnattr_t unblocked;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&unblocked);
    posix_spawnattr_setsigmask(&unblocked, &none);
    posix_spawnattr_setflags(&unblocked, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, copies[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, copies[1], PASSED_DESCRIPTOR);
    pid_t child;
    int error = copies[0] < 0 || copies[1] < 0
                    ? EMFILE
                    : posix_spawn(&child, argv[0], &actions, &unblocked, argv, environment.items);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&unblocked);
    close(copies[0]);
    close(copies[1]);
    // mpirun forks and its first process exits, so the program is left with no child that it did not start.
    if (!error)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return error;
}

// Rank 0's mpirun is the root of the tree, and fills in the contact's address. The others are proxies.
static status start_mpirun(const struct foreign_task *task, struct contact *contact, int listener)
{
    SCOPED char *program = format_string("%s/bin/mpirun", install_prefix());
    SCOPED char *rank = format_string("%d", task->rank), *size = format_string("%d", task->size);
    char *address = task->rank ? contact->address : task->local_size == task->size ? NO_CONTACT : "";
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return fail(MPI_ERR_OTHER, "cannot start %s: %m", program);
    send(ends[0], contact->token, TOKEN_DIGITS, MSG_NOSIGNAL);
    int error = spawn_mpirun((char *[]){program, ADOPT_OPTION, DUNLIN_VERSION, rank, address, size, NULL},
                             ends[1], listener);
    close(ends[1]);
    ssize_t got = 1;
    if (!error && task->rank == 0)
        got = TEMP_FAILURE_RETRY(recv(ends[0], contact->address, sizeof contact->address - 1, MSG_WAITALL));
    close(ends[0]);
    if (error || got <= 0)
        return fail(MPI_ERR_OTHER, "cannot start %s: %s", program, error ? strerror(error) : "it failed");
    return OK;
}

// ---- Joining

// The first rank of a host to bind the socket's name starts the host's daemon, and hands the socket to it.
static status reach_daemon(const struct foreign_task *task, struct contact *contact, int *connection)
{
    SCOPED char *name = format_string("dunlin-%.*s", NAME_DIGITS, contact->name);
    int listener = local_listen(name);
    if (listener >= 0) {
        status result = start_mpirun(task, contact, listener);
        close(listener);
        TRY(result);
    }
    // The rank that bound the name may not be listening yet.
    for (int tries = 0; (*connection = local_connect(name)) < 0; tries++) {
        if (errno != ECONNREFUSED || tries == CONNECT_TRIES)
            return fail(MPI_ERR_OTHER, "cannot reach the job's daemon on this host: %m");
        usleep(1000);
    }
    return OK;
}

static status start_root(const struct foreign_task *task, struct contact *contact, int *connection)
{
    uint8_t random[(NAME_DIGITS + TOKEN_DIGITS) / 2];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex((char *)contact, sizeof *contact, random, sizeof random);
    return reach_daemon(task, contact, connection);
}

// The state of the contact exchange. That may run on its own thread (late.h), so it does not touch `job`.
static struct {
    const struct foreign_launcher *launcher;
    struct foreign_task task;
    uint32_t job_id; // 0 leaves it to mpirun
    int connection;
    status result;
    pthread_t thread;
    bool is_late;
} meeting = {.connection = -1};

static status exchange_contact(const struct foreign_task *task)
{
    struct contact contact = {0};
    if (task->size == 1)
        return meeting.launcher->share(task, (char *)&contact);
    // If rank 0 fails, it still shares a contact, with no address, or srun would leave the others waiting.
    status started = task->rank == 0 ? start_root(task, &contact, &meeting.connection) : OK;
    if (started)
        contact = (struct contact){.name = "none"};
    status shared = meeting.launcher->share(task, (char *)&contact);
    TRY(started ? started : shared);
    if (!contact.address[0])
        return fail(MPI_ERR_OTHER, "rank 0 could not start the job, and says why");
    if (task->rank != 0)
        TRY(reach_daemon(task, &contact, &meeting.connection));
    daemon_greet(meeting.connection, task->rank, meeting.job_id);
    return OK;
}

static void *meet(UNUSED void *subject)
{
    meeting.result = exchange_contact(&meeting.task);
    if (meeting.launcher->joined)
        meeting.launcher->joined(&meeting.task);
    return NULL;
}

status boot_finish_start(void)
{
    meeting.is_late = false;
    if (meeting.result || meeting.task.size == 1)
        return meeting.result;
    TRY(daemon_join(meeting.connection, meeting.task.rank, true));
    job.app_number = meeting.task.app_number;
    return OK;
}

static void start_provisionally(const struct foreign_task *task)
{
    static int32_t *host_of; // it also serves as local_rank_of
    host_of = allocate((size_t)task->size * sizeof *host_of);
    for (int rank = 0; rank < task->size; rank++)
        host_of[rank] = rank != task->rank;
    job = (struct job){.id = meeting.job_id,
                       .rank = task->rank,
                       .size = task->size,
                       .host_count = 2,
                       .local_size = (int)larger(task->local_size, 1),
                       .app_number = task->app_number,
                       .universe_size = task->size,
                       .host_of = host_of,
                       .local_rank_of = host_of,
                       .local_ranks = &task->rank,
                       .shared_file = -1};
    meeting.is_late = true;
}

static status meet_without_waiting(void)
{
    meeting.job_id = (uint32_t)(meeting.task.job_name % INT32_MAX) + 1;
    int error = thread_start(&meeting.thread, meet, NULL);
    if (error)
        return fail(MPI_ERR_OTHER, "cannot start a thread: %s; see ulimit -u", strerror(error));
    struct timespec limit;
    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec += SECONDS_BEFORE_LATE;
    if (pthread_timedjoin_np(meeting.thread, NULL, &limit) == 0)
        return boot_finish_start();
    start_provisionally(&meeting.task);
    return OK;
}

bool boot_is_provisional(void)
{
    return meeting.is_late;
}

void boot_await_late_ranks(void)
{
    pthread_join(meeting.thread, NULL);
}

status foreign_adopt_singleton(void)
{
    struct contact contact = {0};
    int connection = -1;
    TRY(start_root(&(struct foreign_task){.size = 1, .local_size = 1}, &contact, &connection));
    daemon_greet(connection, 0, 0);
    return daemon_join(connection, 0, true);
}

static bool has_pmi_socket(void)
{
    struct stat facts;
    return fstat(number_in_variable("PMI_FD", -1), &facts) == 0 && S_ISSOCK(facts.st_mode);
}

// Under a launcher that cannot be reached, each process would run as a singleton and seem to succeed.
static status refuse_other_launchers(void)
{
    static const char *const sizes[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE",
                                        "PMI_PORT"};
    for (size_t i = 0; i < LENGTH(sizes); i++)
        if (getenv(sizes[i]) && number_in_variable(sizes[i], 2) > 1)
            return fail(
                MPI_ERR_OTHER,
                "%s shows that a launcher started this process, but neither PMIx nor PMI_FD reaches it. "
                "Use Dunlin's mpirun, " RUN_ALONE_ADVICE,
                sizes[i]);
    ancestors_ask();
    return OK;
}

void foreign_hide_own_servers(void)
{
    static const char *const variables[] = {"PMI_PORT",
                                            "PMI_ID",
                                            "PMIX_NAMESPACE",
                                            "PMIX_RANK",
                                            "PMIX_SERVER_URI21",
                                            "PMIX_SERVER_URI3",
                                            "PMIX_SERVER_URI4",
                                            "PMIX_SERVER_URI41",
                                            "OMPI_MCA_orte_local_daemon_uri"};
    const char *name = getenv("PMIX_NAMESPACE");
    if (name && text_after(name, OWN_NAMESPACE_PREFIX))
        for (size_t i = 0; i < LENGTH(variables); i++)
            unsetenv(variables[i]);
}

status foreign_join(bool locally)
{
    TRY(settings_load());
    if (settings.run_alone)
        return OK;
    const struct foreign_launcher *launcher = NULL;
    if (has_pmi_socket())
        launcher = &pmi1_launcher;
    else if (getenv("PMIX_RANK"))
        launcher = &pmix_launcher;
    else if (number_in_variable("SLURM_STEP_NUM_TASKS", 1) > 1)
        launcher = &slurm_launcher;
    else
        return refuse_other_launchers();

    struct foreign_task *task = &meeting.task;
    TRY(launcher->open(task));
    if (task->rank < 0 || task->rank >= task->size)
        return fail(MPI_ERR_OTHER, "the launcher made this process rank %d of %d", task->rank, task->size);
    meeting.launcher = launcher;
    liveness_begin(task);
    // Programs that this one starts are singletons.
    SCOPED char *launchers = launchers_describe(environ);
    setenv(LAUNCHERS_VARIABLE, launchers, true);
    unsetenv(SOCKET_VARIABLE);
    // A profile's memory comes from the daemon, and is needed from the first call on.
    if (locally && task->size > 1 && !*settings.profile && !*settings.trace)
        return meet_without_waiting();
    meet(NULL);
    return boot_finish_start();
}
