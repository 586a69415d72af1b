#include "mpirun/job/spawn.h"

#include "base/install.h"
#include "base/list.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "boot/protocol.h"
#include "mpirun/codec.h"
#include "mpirun/job/children.h"
#include "mpirun/job/ending.h"
#include "mpirun/job/output.h"
#include "mpirun/job/spawned.h"
#include "mpirun/job/survivors.h"
#include "mpirun/loop.h"
#include "mpirun/process.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

struct spawned_job {
    struct child child;
    struct requester requester;
    bool answered, granted;
    int ranks;
    uint32_t job_id;
    struct map connected_ranks; // of this job, which share a communicator with the spawned one
    bool has_disconnected;      // some rank has disconnected, or none will ever connect
    struct trigger readable;
};

static const struct launch_plan *plan;

void spawn_inherit(const struct launch_plan *job_plan)
{
    plan = job_plan;
}

// `cause` is empty if it has been printed.
static void take_failure(const struct spawned_job *spawn, int exit_status, const char *cause)
{
    bool is_connected = !spawn->has_disconnected || spawn->connected_ranks.count > 0;
    if (is_connected && *cause)
        ending_fail(exit_status, "in a spawned job: %s", cause);
    else if (is_connected)
        ending_begin(exit_status);
    else if (*cause && !ending_has_begun())
        output_say("in a spawned job, which is disconnected from its parent: %s", cause);
}

static void take_note(struct spawned_job *spawn, const struct note *note)
{
    if (note->kind == NOTE_DEATHS) {
        survivors_spread(note->data, note->bytes, spawn->child.socket);
        return;
    }
    if (spawn->granted) {
        take_failure(spawn, note->value, note->data);
    } else if (!spawn->answered && note->kind == NOTE_GRANTED) {
        spawn->granted = true;
        spawn->job_id = (uint32_t)note->value;
        SCOPED char *job_id = format_string("%u", spawn->job_id);
        reply_grant(&spawn->requester, job_id);
    } else if (!spawn->answered) {
        reply_deny(&spawn->requester, "%s", (const char *)note->data);
    }
    spawn->answered = true;
}

static void listen_to(struct trigger *trigger)
{
    struct spawned_job *spawn = container_of(trigger, struct spawned_job, readable);
    struct note note;
    enum note_outcome outcome;
    while ((outcome = note_receive(spawn->child.socket, &note)) == RECEIVED)
        take_note(spawn, &note);
    if (outcome == PEER_GONE)
        trigger_cancel(trigger);
}

static void on_end(struct process *process, int wait_status)
{
    struct spawned_job *spawn = container_of(process, struct spawned_job, child.mpirun);
    SCOPED char *cause = format_string("its mpirun %s", describe_end(wait_status));
    listen_to(&spawn->readable);
    if (!spawn->answered)
        reply_deny(&spawn->requester, "the new processes ended without calling MPI_Init");
    else if (spawn->granted && WIFSIGNALED(wait_status))
        take_failure(spawn, 1, cause);
    if (spawn->granted)
        ending_keep_status(exit_status_of(wait_status));
    trigger_cancel(&spawn->readable);
    close(spawn->child.socket);
    list_remove(&spawn->child.link);
    map_clear(&spawn->connected_ranks);
    free(spawn);
    ending_check();
}

static void add_host(struct strings *list, const struct plan_host *host, int slots)
{
    if (slots > 0)
        strings_add(list, plan_host_format(host, slots));
}

// New ranks take the slots after those of this job and its other spawns, or share all if too few are left.
static char *choose_hosts(int ranks)
{
    int taken = 0, vacancies = 0;
    list_each(link, &children)
        taken += container_of(link, struct spawned_job, child.link)->ranks;
    SCOPED_STRINGS all = {0};
    SCOPED_STRINGS vacant = {0};
    for (const struct plan_host *host = plan->hosts; host < plan->hosts + plan->host_count; host++) {
        int slots = host->slots ? host->slots : (int)larger(host->shape.count[LEVEL_CORE], 1);
        int spare = (int)larger(slots - host->rank_count, 0), used = (int)smaller(spare, taken);
        taken -= used;
        vacancies += spare - used;
        add_host(&all, host, slots);
        add_host(&vacant, host, spare - used);
    }
    return words_join(vacancies < ranks ? &all : &vacant, ',');
}

static void add_inherited_options(struct strings *words, int ranks, bool anywhere)
{
    words_add_all(words, (char *[]){"--stdin", "none", "--bind-to", "none", "--subjob", NULL});
    if (!plan)
        return;
    if (plan->options.prefix)
        words_add_all(words, (char *[]){"--prefix", plan->options.prefix, NULL});
    if (plan->options.tag_output)
        words_add(words, "--tag-output");
    if (plan->options.line_pattern)
        words_add_all(words, (char *[]){"--prepend-pattern", plan->options.line_pattern, NULL});
    if (plan->options.timestamp_output)
        words_add(words, "--timestamp-output");
    if (plan->options.merge_stderr)
        words_add(words, "--merge-stderr-to-stdout");
    if (anywhere && (plan->host_count > 1 || !plan->hosts->is_local)) {
        SCOPED char *hosts = choose_hosts(ranks);
        words_add_all(words, (char *[]){"--host", hosts, NULL});
    }
}

// The port and the arguments go through the socket, where no other user can read them. They go as a file,
// since the inherited options can make them too long for a note.
static bool send_order(int socket, const struct strings *order)
{
    uint32_t bytes;
    SCOPED char *packed = codec_pack(code_strings, order, &bytes);
    int file = memfd_create("dunlin", MFD_CLOEXEC);
    if (file < 0)
        return false;
    bool sent = pwrite(file, packed, bytes, 0) == (ssize_t)bytes &&
                note_send(socket, &(struct note){.kind = NOTE_REQUEST, .file_count = 1, .files = {file}});
    close(file);
    return sent;
}

static bool start_mpirun(struct spawned_job *spawn, const struct strings *order)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return false;
    SCOPED char *program = format_string("%s/bin/mpirun", install_prefix());
    SCOPED_STRINGS environment = {0};
    words_add_all(&environment, environ);
    if (plan) {
        environment_put_all(&environment, plan->apps->environment);
        // This job has already chosen the hosts, so the spawned one must not read Hydra's hostfile.
        for (char *const *name = hydras_hostfile_variables; *name; name++)
            if (environment_get(&environment, *name))
                environment_put(&environment, "%s=", *name);
    }
    bool started = send_order(ends[0], order) &&
                   process_start(&spawn->child.mpirun,
                                 &(struct recipe){.program = program,
                                                  .argv = (char *[]){program, SPAWNED_OPTION, NULL},
                                                  .environment = environment.items,
                                                  .streams = {ends[1], STDOUT_FILENO, STDERR_FILENO},
                                                  .own_group = true});
    close(ends[1]);
    if (!started)
        close(ends[0]);
    spawn->child.socket = ends[0];
    return started;
}

bool spawn_start(const struct requester *requester, const struct strings *request)
{
    int ranks;
    if (request->count <= SPAWN_COMMAND_LINE ||
        !text_to_int(request->items[SPAWN_RANKS], 1, INT32_MAX, &ranks))
        return false;
    if (ending_has_begun())
        return true;
    SCOPED_STRINGS order = {0};
    words_add(&order, "%s", request->items[SPAWN_PORT]);
    add_inherited_options(&order, ranks, strcmp(request->items[SPAWN_WHERE], "anywhere") == 0);
    words_add_all(&order, request->items + SPAWN_COMMAND_LINE);

    struct spawned_job *spawn = allocate(sizeof *spawn);
    *spawn = (struct spawned_job){.requester = *requester,
                                  .ranks = ranks,
                                  .has_disconnected = strcmp(request->items[SPAWN_PORT], NO_PARENT_PORT) == 0,
                                  .child.mpirun.ended = on_end,
                                  .readable.run = listen_to};
    if (start_mpirun(spawn, &order)) {
        list_append(&children, &spawn->child.link);
        survivors_brief(spawn->child.socket);
        trigger_when_readable(&spawn->readable, spawn->child.socket);
    } else {
        reply_deny(requester, "cannot start an mpirun for the new job: %s", describe_errno());
        free(spawn);
    }
    return true;
}

void spawn_note_connection(const struct requester *requester, uint32_t job_id, bool is_open)
{
    list_each(link, &children) {
        struct spawned_job *spawn = container_of(link, struct spawned_job, child.link);
        if (spawn->job_id != job_id)
            continue;
        if (is_open)
            map_put(&spawn->connected_ranks, (uint64_t)requester->rank, spawn);
        else
            map_remove(&spawn->connected_ranks, (uint64_t)requester->rank);
        spawn->has_disconnected |= !is_open;
    }
    reply_grant(requester, "");
}
