#include "boot/boot.h"

#include "base/install.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/supervisor.h"
#include "boot/cache_size.h"
#include "boot/daemon.h"
#include "boot/deaths.h"
#include "boot/foreign.h"
#include "boot/late.h"
#include "boot/liveness.h"
#include "boot/local_socket.h"

#include <errno.h>
#include <poll.h>
#include <sodium/randombytes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FOR_EVER = -1 };

struct job job;

static struct {
    struct host_file *host_file; // NULL with no daemon
    pid_t adopted_process;       // this process's pid if it is adopted; a forked child's differs
    bool is_in_use, needs_all_ranks, in_barrier;
    atomic_bool is_leaving; // other threads must then leave the daemon's last notes unread
    bool has_tried;
    status start_result;
    char own_name[HOST_NAME_BYTES];
} boot;

void daemon_tell(int32_t kind, int value, const void *data, size_t bytes)
{
    // If the daemon is gone, the next boot_poll finds out.
    note_send(supervisor.socket, &(struct note){.kind = kind, .value = value, .data = data, .bytes = bytes});
}

static void wait_for_daemon(int milliseconds)
{
    poll(&(struct pollfd){.fd = supervisor.socket, .events = POLLIN}, 1, milliseconds);
}

// Maps the whole file, and closes its descriptor. NULL if that fails.
static void *map_file(int file, int protection)
{
    struct stat facts;
    void *memory =
        fstat(file, &facts) ? MAP_FAILED : mmap(NULL, (size_t)facts.st_size, protection, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

static status start_alone(void)
{
    static const int32_t zero = 0;
    struct job alone = {.size = 1,
                        .host_count = 1,
                        .local_size = 1,
                        .universe_size = 1,
                        .host_of = &zero,
                        .local_rank_of = &zero,
                        .local_ranks = &zero,
                        .shared_file = memfd_create("dunlin", MFD_CLOEXEC)};
    if (alone.shared_file < 0)
        return fail(MPI_ERR_OTHER, "cannot create shared memory: %m");
    alone.id = randombytes_uniform(UINT32_MAX) + 1;
    randombytes_buf(alone.secret, sizeof alone.secret);
    job = alone;
    return OK;
}

static status take_welcome(const struct note *welcome, int rank)
{
    if (welcome->file_count < 2)
        return fail(MPI_ERR_OTHER,
                    "cannot take the job's shared memory: too many open files; raise ulimit -n");
    boot.host_file = map_file(welcome->files[0], PROT_READ | PROT_WRITE);
    if (!boot.host_file)
        return fail(MPI_ERR_NO_MEM, "cannot map the job's description: %m");
    struct host_tables tables = host_file_tables(boot.host_file);
    job = (struct job){.id = (uint32_t)welcome->value,
                       .rank = rank,
                       .size = boot.host_file->size,
                       .host = boot.host_file->host,
                       .host_count = boot.host_file->host_count,
                       .local_rank = tables.local_rank_of[rank],
                       .local_size = boot.host_file->local_size,
                       .app_number = tables.local_apps[tables.local_rank_of[rank]],
                       .universe_size = boot.host_file->universe_size,
                       .host_of = tables.host_of,
                       .local_rank_of = tables.local_rank_of,
                       .local_ranks = tables.local_ranks,
                       .local_places = tables.local_places,
                       .oversubscribed = boot.host_file->oversubscribed,
                       .shared_file = welcome->files[1]};
    memcpy(job.secret, boot.host_file->secret, sizeof job.secret);
    if (welcome->file_count > 2 && !(job.profile = map_file(welcome->files[2], PROT_READ | PROT_WRITE)))
        return fail(MPI_ERR_NO_MEM, "cannot map the memory for the profile: %m");

    // stdout is a pipe, so stdio would buffer it fully and lose it if the job were killed. A buffer of one
    // byte means that the program has asked for no buffering.
    static const int modes[] = {_IONBF, _IOLBF, _IOFBF};
    if (__fbufsize(stdout) != 1 && settings_load() == OK)
        setvbuf(stdout, NULL, modes[settings.stream_buffering], 0);
    return OK;
}

// A singleton has been running without a daemon, and needs this one only for its requests.
static status keep_own_job(const struct note *welcome)
{
    for (int i = 0; i < welcome->file_count; i++)
        close(welcome->files[i]);
    return OK;
}

void daemon_greet(int connection, int rank, uint32_t job_id)
{
    struct rank_hello hello = {DUNLIN_VERSION, job_id};
    note_send(connection,
              &(struct note){.kind = NOTE_HELLO, .value = rank, .data = &hello, .bytes = sizeof hello});
    liveness_await(connection, INT64_MAX);
}

status daemon_join(int connection, int rank, bool adopted)
{
    supervisor.socket = connection;
    struct note reply;
    enum note_outcome outcome;
    while ((outcome = note_receive(supervisor.socket, &reply)) == NOTHING_YET)
        liveness_await(supervisor.socket, INT64_MAX);
    if (outcome == RECEIVED && reply.kind == NOTE_WELCOME) {
        boot.adopted_process = adopted ? getpid() : 0;
        supervisor.must_wait = adopted;
        if (boot.is_in_use)
            boot_set_in_use(true);
        if (boot.needs_all_ranks)
            boot_require_all_ranks();
        return job.size == 1 ? keep_own_job(&reply) : take_welcome(&reply, rank);
    }
    close(supervisor.socket);
    supervisor.socket = -1;
    if (outcome == PEER_GONE)
        return fail(MPI_ERR_OTHER, "the launcher ended before this rank could join the job");
    if (reply.kind == NOTE_END)
        return fail(MPI_ERR_OTHER, "the job ended before this rank could join it");
    return reply.kind == NOTE_ALONE ? OK : fail(MPI_ERR_OTHER, "%s", (const char *)reply.data);
}

static status join_mpirun(const char *socket_name)
{
    int connection = local_connect(socket_name);
    if (connection < 0)
        return fail(MPI_ERR_OTHER,
                    "cannot reach the mpirun that started this rank: %m. A rank must stay with mpirun's user "
                    "and network namespace; to run outside the job, unset " SOCKET_VARIABLE);
    int rank = number_in_variable(RANK_VARIABLE, -1);
    daemon_greet(connection, rank, 0);
    return daemon_join(connection, rank, false);
}

static status start(bool locally)
{
    foreign_hide_own_servers();
    const char *socket_name = getenv(SOCKET_VARIABLE);
    if (launchers_have_new_one() || !(socket_name || getenv(LAUNCHERS_VARIABLE)))
        TRY(foreign_join(locally));
    else if (socket_name)
        TRY(join_mpirun(socket_name));
    return job.size ? OK : start_alone();
}

static void name_speaker(void)
{
    snprintf(supervisor.speaker, sizeof supervisor.speaker,
             "rank %d on %s: ", job.size ? job.rank : foreign_rank(), boot_host_name(job.host));
}

static status start_once(bool locally)
{
    if (!boot.has_tried) {
        boot.has_tried = true;
        install_make_symbols_global();
        name_speaker();
        boot.start_result = start(locally);
        name_speaker();
    }
    return boot.start_result;
}

status boot_start(void)
{
    return start_once(false);
}

status boot_start_locally(void)
{
    return start_once(true);
}

const char *boot_host_name(int host)
{
    if (boot.host_file)
        return host_file_tables(boot.host_file).names[host];
    if (!boot.own_name[0])
        gethostname(boot.own_name, sizeof boot.own_name - 1);
    return boot.own_name;
}

void *boot_wait_entry(void)
{
    if (!boot.host_file)
        return NULL;
    return (char *)boot.host_file + boot.host_file->wait_table_offset +
           (int64_t)job.local_rank * WAIT_ENTRY_BYTES;
}

int64_t boot_cache_bytes(void)
{
    if (!boot.host_file)
        return INT64_MAX;
    int64_t bytes = boot.host_file->cache_bytes;
    if (bytes == 0 && atomic_compare_exchange_strong(&boot.host_file->cache_bytes, &bytes, INT64_MAX))
        daemon_tell(NOTE_WANT_CACHE_SIZE, 0, NULL, 0);
    return bytes ? bytes : INT64_MAX;
}

const char *boot_parent_port(void)
{
    const char *port = boot.host_file ? boot.host_file->parent_port : "";
    return *port && strcmp(port, NO_PARENT_PORT) != 0 ? port : NULL;
}

int boot_descriptor(void)
{
    return supervisor.socket;
}

static void take_note(const struct note *note)
{
    if (note->kind == NOTE_RELEASE || note->kind == NOTE_ADDRESS) {
        boot.in_barrier &= note->kind != NOTE_RELEASE;
        addresses_take_note(note);
    } else if (note->kind == NOTE_DEATHS) {
        if (note->file_count)
            death_log = map_file(note->files[0], PROT_READ);
        if (note->file_count && death_log == NULL)
            die("cannot map the log of failed ranks: %m");
    } else if (note->kind == NOTE_END) {
        stdout_try_flush();
        _exit(note->value);
    } else {
        request_take_answer(note);
    }
}

void boot_poll(void)
{
    if (supervisor.socket < 0 || boot.is_leaving)
        return;
    struct note note;
    enum note_outcome outcome;
    while ((outcome = note_receive(supervisor.socket, &note)) == RECEIVED)
        take_note(&note);
    // mpirun or this host's proxy reports the daemon's death.
    if (outcome == PEER_GONE)
        _exit(1);
}

// Adopted ranks wait for each other at exit, because their launcher kills a host's daemon as soon as that
// host's ranks are gone. A singleton waits too, so that its mpirun does not outlive it. This runs after the
// program's own exit handlers and destructors, and after TCP has stopped, for which peers may be waiting.
__attribute__((destructor(102))) static void leave_together(void)
{
    if (!boot.adopted_process || boot.adopted_process != getpid())
        return;
    stdout_try_flush();
    boot.is_leaving = true;
    daemon_tell(NOTE_LEAVING, 0, NULL, 0);
    int exit_status = supervisor_await_end();
    if (exit_status || boot.is_in_use) {
        fflush(NULL);
        _exit(exit_status ? exit_status : 1);
    }
}

void boot_require_all_ranks(void)
{
    boot.needs_all_ranks = true; // a rank that starts late has no daemon to tell yet
    if (job.size > 1)
        daemon_tell(NOTE_NEEDS_ALL, 0, NULL, 0);
}

void daemon_enter_barrier(int32_t kind, const void *address, size_t bytes)
{
    boot.in_barrier = true;
    daemon_tell(NOTE_ARRIVE, kind, address, bytes);
}

void boot_barrier_begin(void)
{
    if (job.size > 1)
        daemon_enter_barrier(0, NULL, 0);
}

bool boot_barrier_poll(int milliseconds)
{
    if (boot.in_barrier && milliseconds)
        wait_for_daemon(milliseconds);
    // The engine polls its descriptors only once a millisecond, which is much of a short job. So poll here.
    if (boot.in_barrier)
        boot_poll();
    return !boot.in_barrier;
}

bool daemon_await_note(void)
{
    if (supervisor.socket < 0 || boot.is_leaving)
        return false;
    wait_for_daemon(FOR_EVER);
    boot_poll();
    return true;
}

bool boot_is_in_use(void)
{
    return boot.is_in_use;
}

void boot_set_in_use(bool in_use)
{
    boot.is_in_use = in_use;
    if (supervisor.socket >= 0)
        daemon_tell(NOTE_IN_USE, in_use, NULL, 0);
}

static void say(int32_t kind, int value, const char *message)
{
    boot_start();
    supervisor_tell(kind, value, message);
}

void boot_warn(const char *message)
{
    say(NOTE_WARN, 0, message);
}

void boot_warn_once(enum warning_group group, const char *message)
{
    say(NOTE_WARN, group, message);
}

void boot_abort(int exit_status, const char *message)
{
    boot_start();
    supervisor_abort(exit_status & 0xff ? exit_status & 0xff : 1, message);
}

void boot_abort_after_loss(const char *message)
{
    say(NOTE_LOSS, 0, message);
    // Leaving now would make more ranks lose a peer. The daemon ends this one soon.
    int exit_status = supervisor_await_end();
    _exit(exit_status ? exit_status : 1);
}
