#include "dynamic/spawn.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/protocol.h"
#include "comm/hints.h"
#include "dynamic/construct.h"
#include "dynamic/launcher.h"
#include "dynamic/port.h"

#include <unistd.h>

// The info keys of the standard, of MPICH and of Open MPI 4 and 5. Spaces separate the spellings of one key.
#define HOST_KEYS "host hosts add-host PMIX_HOST PMIX_ADD_HOST"
#define HOSTFILE_KEYS "hostfile add-hostfile PMIX_HOSTFILE PMIX_ADD_HOSTFILE"
static const struct {
    const char *keys, *option, *value_prefix;
} options[] = {
    {HOST_KEYS, "--host", ""},
    {HOSTFILE_KEYS, "--hostfile", ""},
    {"path", "--path", ""},
    {"map_by PMIX_MAPBY", "--map-by", ""},
    {"rank_by PMIX_RANKBY", "--rank-by", ""},
    {"bind_to PMIX_BINDTO", "--bind-to", ""},
    {"npernode", "--npernode", ""},
    {"ppr", "--ppr", ""},
    {"ompi_prefix PMIX_PREFIX", "--prefix", ""},
    {"mpi_initial_errhandler", "-env", "DUNLIN_INITIAL_ERRHANDLER="},
    {MEMORY_KINDS_KEY, "-env", "DUNLIN_MEMORY_ALLOC_KINDS="},
};

static const char *hint_among(const struct info *info, const char *keys)
{
    for (int i = 0; info && i < info->count; i++)
        if (text_is_among(info->entries[i].key, keys))
            return info->entries[i].value;
    return NULL;
}

static const struct info *hints_of(const struct spawn *spawn, int program)
{
    return spawn->hints ? spawn->hints[program] : NULL;
}

#define ADD_WORD(words, ...) strings_add(words, format_string(__VA_ARGS__))

static void add_option(struct strings *words, const char *option, const char *value_prefix, const char *value)
{
    if (value) {
        ADD_WORD(words, "%s", option);
        ADD_WORD(words, "%s%s", value_prefix, value);
    }
}

static void add_directory(struct strings *words, const char *directory)
{
    SCOPED char *here = getcwd(NULL, 0);
    SCOPED char *prefix = format_string("%s/", here ? here : ".");
    add_option(words, "--wdir", directory && *directory != '/' ? prefix : "", directory ? directory : here);
}

static void add_variables(struct strings *words, const char *lines)
{
    SCOPED_STRINGS entries = text_split(lines ? lines : "", "\n");
    for (int i = 0; i < entries.count; i++)
        if (strchr(entries.items[i], '='))
            add_option(words, "-env", "", entries.items[i]);
}

static void add_program(struct strings *words, const struct spawn *spawn, int program)
{
    const struct info *info = hints_of(spawn, program);
    ADD_WORD(words, "-n");
    ADD_WORD(words, "%d", spawn->sizes[program]);
    add_directory(words, hint_among(info, "wdir PMIX_WDIR"));
    add_variables(words, hint_among(info, "env PMIX_ENVAR"));
    add_variables(words, info_get(info, "ompi_param"));
    for (size_t i = 0; i < LENGTH(options); i++)
        add_option(words, options[i].option, options[i].value_prefix, hint_among(info, options[i].keys));
    if (info_get_bool(info, "pernode", false))
        ADD_WORD(words, "--pernode");
    if (info_get_bool(info, "display_map", false))
        ADD_WORD(words, "--display-map");
    ADD_WORD(words, PROGRAM_WORD_MARK "%s", spawn->commands[program]);
    for (char **argument = spawn->arguments ? spawn->arguments[program] : NULL; argument && *argument;
         argument++)
        ADD_WORD(words, PROGRAM_WORD_MARK "%s", *argument);
}

static status launch(const struct spawn *spawn, const char *port, char job_id[MPI_MAX_PORT_NAME])
{
    SCOPED_STRINGS words = {0};
    ADD_WORD(&words, "spawn");
    ADD_WORD(&words, "%s", port);
    ADD_WORD(&words, "%d", spawn->total);
    ADD_WORD(&words, "%s",
             hint_among(hints_of(spawn, 0), HOST_KEYS " " HOSTFILE_KEYS) ? "placed" : "anywhere");
    for (int program = 0; program < spawn->count; program++) {
        if (spawn->sizes[program] > 0 && words.count > SPAWN_COMMAND_LINE)
            ADD_WORD(&words, ":");
        if (spawn->sizes[program] > 0)
            add_program(&words, spawn, program);
    }
    return launcher_request((const char *const *)words.items, MPI_ERR_SPAWN, job_id);
}

// Leaves `port` empty for programs that do not use MPI.
static status start_children(const struct spawn *spawn, char port[MPI_MAX_PORT_NAME],
                             char job_id[MPI_MAX_PORT_NAME])
{
    int without_mpi = 0;
    for (int program = 0; program < spawn->count; program++)
        without_mpi += info_get_bool(hints_of(spawn, program), "ompi_non_mpi", false);
    if (without_mpi == spawn->count)
        return launch(spawn, NO_PARENT_PORT, job_id);
    if (without_mpi > 0)
        return fail(MPI_ERR_INFO, "ompi_non_mpi must be true for all of the programs or for none");
    TRY(port_open(port));
    return launch(spawn, port, job_id);
}

status spawn_job(struct spawn *spawn, status error, int root, struct comm *comm, struct comm **inter)
{
    enum { TOTAL, CONNECTS, OUTCOMES };
    char port[MPI_MAX_PORT_NAME] = "", job_id[MPI_MAX_PORT_NAME] = "";
    bool is_root = comm->rank == root;
    if (is_root && !error && !comm->failure)
        error = start_children(spawn, port, job_id);
    int64_t outcome[OUTCOMES] = {[TOTAL] = is_root ? spawn->total : 0, [CONNECTS] = *port != '\0'};
    error = oob_max_over(comm, is_root ? error : OK, outcome, OUTCOMES);
    spawn->total = (int)outcome[TOTAL];
    if (!error && outcome[CONNECTS])
        error = port_accept(port, process_in_job((uint32_t)strtoul(job_id, NULL, 10), 0), root, comm, inter);
    if (*port)
        port_close(port);
    return error;
}

status spawn_connect_to_parent(struct comm **parent)
{
    if (!boot_parent_port())
        return OK;
    status error = port_connect(boot_parent_port(), 0, 0, &comm_world, parent);
    // An error in MPI_Init would end the parents too, whereas they can survive this process's death.
    if (error && settings.fault_tolerance) {
        SCOPED char *message = format_string("cannot join its parents: %s", status_message(error));
        boot_warn_once(WARNING_NO_PARENTS, message);
        _exit(1);
    }
    TRY(error);
    // The launcher counted this job's slots alone.
    job.universe_size = (int)larger(job.universe_size, job.size + (*parent)->peer_count);
    return OK;
}
