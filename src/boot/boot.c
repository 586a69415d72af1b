#include "boot/boot.h"

#include "base/memory.h"
#include "boot/dynamic.h"
#include "boot/protocol.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

struct job job;

static int daemon_socket = -1;
static struct host_file *host_file; // NULL with no daemon
static bool in_barrier;
static const char *cards;
static size_t card_distance;

static void tell_daemon(enum note_kind kind, int value, const void *data, size_t bytes)
{
    // If the daemon is gone, the next boot_poll finds out.
    note_send(daemon_socket, &(struct note){.kind = kind, .value = value, .data = data, .bytes = bytes});
}

static void wait_for_daemon(void)
{
    poll(&(struct pollfd){.fd = daemon_socket, .events = POLLIN}, 1, -1);
}

// Maps all of it and closes it. NULL if that fails.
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
    while (!alone.id)
        if (getentropy(&alone.id, sizeof alone.id) || getentropy(alone.secret, sizeof alone.secret))
            return fail(MPI_ERR_OTHER, "cannot get random bytes: %m");
    job = alone;
    return OK;
}

static status take_welcome(const struct note *welcome, int rank)
{
    if (welcome->file_count != 2)
        return fail(MPI_ERR_OTHER,
                    "cannot take the job's shared memory: too many open files; raise ulimit -n");
    host_file = map_file(welcome->files[0], PROT_READ | PROT_WRITE);
    if (!host_file)
        return fail(MPI_ERR_NO_MEM, "cannot map the job's description: %m");
    struct host_tables tables = host_file_tables(host_file);
    job = (struct job){.id = (uint32_t)welcome->value,
                       .rank = rank,
                       .size = host_file->size,
                       .host = host_file->host,
                       .host_count = host_file->host_count,
                       .local_rank = tables.local_rank_of[rank],
                       .local_size = host_file->local_size,
                       .app_number = tables.local_apps[tables.local_rank_of[rank]],
                       .universe_size = host_file->universe_size,
                       .host_of = tables.host_of,
                       .local_rank_of = tables.local_rank_of,
                       .local_ranks = tables.local_ranks,
                       .crowded = host_file->crowded,
                       .shared_file = welcome->files[1]};
    memcpy(job.secret, host_file->secret, sizeof job.secret);

    // Output goes to a pipe, and what stdio holds back would be lost if the job were ended.
    setvbuf(stdout, NULL, _IOLBF, 0);
    return OK;
}

static status join_job(int connection, int rank)
{
    daemon_socket = connection;
    tell_daemon(NOTE_HELLO, rank, DUNLIN_VERSION, strlen(DUNLIN_VERSION));
    struct note reply;
    enum receipt receipt;
    while ((receipt = note_receive(daemon_socket, &reply)) == NOTHING_YET)
        wait_for_daemon();
    if (receipt == RECEIVED && reply.kind == NOTE_WELCOME)
        return take_welcome(&reply, rank);

    close(daemon_socket);
    daemon_socket = -1;
    if (receipt == PEER_GONE)
        return fail(MPI_ERR_OTHER, "the launcher ended before this rank could join the job");
    return reply.kind == NOTE_ALONE ? start_alone() : fail(MPI_ERR_OTHER, "%s", (const char *)reply.data);
}

static status start(void)
{
    const char *socket_name = getenv(SOCKET_VARIABLE), *rank = getenv(RANK_VARIABLE);
    if (!socket_name || !rank)
        return start_alone();
    int connection = local_connect(socket_name);
    if (connection < 0)
        return fail(
            MPI_ERR_OTHER,
            "cannot reach the mpirun that started rank %s: %m. A rank must stay with mpirun's user and "
            "network namespace; to run outside the job, unset " SOCKET_VARIABLE,
            rank);
    return join_job(connection, (int)strtol(rank, NULL, 10));
}

static void abort_job(const char *message)
{
    boot_abort(1, message);
}

status boot_start(void)
{
    static bool tried;
    static status result;
    if (!tried) {
        tried = true;
        result = start();
        die_hook = abort_job;
    }
    return result;
}

const char *boot_host_name(int host)
{
    static char own_name[HOST_NAME_BYTES];
    if (host_file)
        return host_file_tables(host_file).names[host];
    if (!own_name[0])
        gethostname(own_name, sizeof own_name - 1);
    return own_name;
}

void *boot_board_slot(void)
{
    if (!host_file)
        return NULL;
    return (char *)host_file + host_file->board_offset + (int64_t)job.local_rank * BOARD_SLOT_BYTES;
}

const char *boot_parent_port(void)
{
    return host_file && host_file->parent_port[0] ? host_file->parent_port : NULL;
}

int boot_descriptor(void)
{
    return daemon_socket;
}

static void take_release(const struct note *release)
{
    if (release->value) {
        cards = release->file_count ? map_file(release->files[0], PROT_READ) : NULL;
        card_distance = (size_t)release->value;
    }
    in_barrier = false;
}

void boot_poll(void)
{
    if (daemon_socket < 0)
        return;
    struct note note;
    enum receipt receipt;
    while ((receipt = note_receive(daemon_socket, &note)) == RECEIVED)
        if (note.kind == NOTE_RELEASE)
            take_release(&note);
    // Whoever outlived the daemon reports it.
    if (receipt == PEER_GONE)
        _exit(1);
}

void boot_barrier_begin(void)
{
    in_barrier = job.size > 1;
    if (in_barrier)
        tell_daemon(NOTE_ARRIVE, 0, NULL, 0);
}

bool boot_barrier_is_done(void)
{
    return !in_barrier;
}

status boot_exchange_cards(const void *card, size_t bytes)
{
    if (job.size == 1) {
        struct card *own = allocate(card_size((int32_t)bytes));
        *own = (struct card){.bytes = (int32_t)bytes};
        memcpy(own->data, card, bytes);
        cards = (const char *)own;
        return OK;
    }
    in_barrier = true;
    tell_daemon(NOTE_ARRIVE, true, card, bytes);
    while (in_barrier) {
        wait_for_daemon();
        boot_poll();
    }
    return cards ? OK : fail(MPI_ERR_OTHER, "cannot map the other ranks' addresses; check ulimit -n and -v");
}

const void *boot_card(int rank, size_t *bytes)
{
    const struct card *card = (const void *)(cards + (size_t)rank * card_distance);
    *bytes = (size_t)card->bytes;
    return card->data;
}

void boot_set_in_use(bool in_use)
{
    if (daemon_socket >= 0)
        tell_daemon(NOTE_IN_USE, in_use, NULL, 0);
}

static void say(enum note_kind kind, int value, const char *message)
{
    boot_start();
    // Another thread may hold the stream for good, and the message matters more.
    if (ftrylockfile(stdout) == 0) {
        fflush(stdout);
        funlockfile(stdout);
    }
    const char *rank = getenv(RANK_VARIABLE);
    if (daemon_socket >= 0)
        tell_daemon(kind, value, message, strlen(message));
    else
        dprintf(STDERR_FILENO, "dunlin: rank %s on %s: %s\n", rank && !job.size ? rank : "0",
                boot_host_name(0), message);
}

void boot_warn(const char *message)
{
    say(NOTE_WARN, 0, message);
}

void boot_abort(int exit_status, const char *message)
{
    exit_status = exit_status & 0xff ? exit_status & 0xff : 1;
    say(NOTE_ABORT, exit_status, message);
    _exit(exit_status);
}

void boot_abort_after_loss(const char *message)
{
    say(NOTE_LOSS, 0, message);
    // Leaving now would make more ranks lose a peer. The daemon ends this one soon.
    while (daemon_socket >= 0 && poll(&(struct pollfd){.fd = daemon_socket, .events = POLLRDHUP}, 1, -1) < 0)
        continue;
    _exit(1);
}
